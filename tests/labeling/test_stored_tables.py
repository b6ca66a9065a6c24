import pandas as pd

from takeover.labeling.stored_tables import concatenate_tables, read_parquet_files
from takeover.study.table_writer import write_table


def test_files_with_other_dtypes_and_columns_are_joined_as_by_pandas(tmp_path):
    tables = [
        pd.DataFrame({"trial": [1, 2], "status": ["ok", "ok"]}),
        pd.DataFrame({"trial": [3], "status": ["skipped"]}),
        pd.DataFrame({"trial": pd.array([4, None], "Int64"), "status": ["ok", None]}),
        pd.DataFrame(columns=["trial", "status"]),
        pd.DataFrame({"trial": [5], "weather": ["fog"]}),
    ]
    paths = [tmp_path / f"{index}.parquet" for index in range(len(tables))]
    for table, path in zip(tables, paths, strict=True):
        write_table(table, path)
    expected = pd.concat([table for table in tables if len(table)], ignore_index=True)
    pd.testing.assert_frame_equal(concatenate_tables(read_parquet_files(paths)), expected)
