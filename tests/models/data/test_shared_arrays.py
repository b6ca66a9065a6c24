import numpy as np
import psutil

from takeover.models.data.shared_arrays import (
    MIN_RELEASED_BYTES,
    create_shared_array,
    delete_orphaned_arrays,
    read_rows,
)


def test_file_exists_only_while_its_array_is_in_use(tmp_path):
    view = np.asarray(create_shared_array(tmp_path, (4, 2), np.dtype("float32")))[1:]
    orphan_path = tmp_path / "999999999-killed.array"
    orphan_path.touch()
    delete_orphaned_arrays(tmp_path)
    assert not orphan_path.exists()
    assert len(list(tmp_path.iterdir())) == 1
    del view
    assert not list(tmp_path.iterdir())


def test_reading_rows_keeps_the_values_and_leaves_no_page_resident(tmp_path):
    array = create_shared_array(tmp_path, (1024, MIN_RELEASED_BYTES // 1024), np.dtype("uint8"))
    view = np.asarray(array)[1:]
    view[:] = 7

    def get_resident_bytes():
        return sum(region.rss for region in psutil.Process().memory_maps() if region.path == str(array.filename))

    assert get_resident_bytes() >= view.nbytes
    assert (read_rows(view, [0, 1000]) == 7).all()
    assert get_resident_bytes() == 0
    assert (view == 7).all()


def test_reading_rows_keeps_the_changes_to_a_copy_on_write_map(tmp_path):
    np.zeros(MIN_RELEASED_BYTES, np.uint8).tofile(tmp_path / "windows")
    array = np.memmap(tmp_path / "windows", mode="c")
    array[0] = 7
    read_rows(array, [1])
    assert array[0] == 7
