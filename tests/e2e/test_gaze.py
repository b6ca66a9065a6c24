"""Gaze from files: `takeover gaze`, `import` and `attach`."""

import numpy as np
import pandas as pd
import pytest
import yaml
from typer.testing import CliRunner

from support.device_files import EVENTS
from support.gaze_files import NEON_START_S, make_gaze_deg, write_neon_file, write_neon_surface_gaze
from support.paths import DATA_DIRECTORY
from support.studies import load_recording, make_study
from takeover import workflows
from takeover.cli import app
from takeover.common.errors import TakeoverError
from takeover.labeling.epochs import list_recorded_roles
from takeover.labeling.gaze_track import load_gaze_track
from takeover.models.data.preprocessing import get_filtered_window, read_recorded_signals
from takeover.recording.readers.loader import load_streams
from takeover.recording.roles import select_role_channels
from takeover.recording.streams import StreamSpec
from takeover.recording.xdf_writer import XdfWriter
from takeover.signals.gaze_geometry import ScreenGeometry
from takeover.study.directory import Study

EXPORTS_DIRECTORY = DATA_DIRECTORY / "gaze_exports"
SCREEN = ScreenGeometry.from_size(60, 34, 70)
SCREEN_OPTIONS = ("--screen-cm", 60, 34, "--distance-cm", 70)
ONSETS_S = [1.0, 2.0, 3.0]
TIMES_S = np.arange(800) / 200
RUN_TIMES_S = np.arange(70 * 200) / 200
GLANCE_S = 62.5


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).output


def detect_events(path, *options):
    invoke("gaze", path, "-o", path.with_name("events-out.csv"), *options)
    return pd.read_csv(path.with_name("events-out.csv"))


@pytest.mark.parametrize(
    ("headers", "scale", "options"),
    [
        (["Gaze X [deg]", "Gaze Y [deg]"], None, ()),
        (["x", "y"], (1920, 1080), (*SCREEN_OPTIONS, "--screen-px", 1920, 1080)),
        (["FPOGX", "FPOGY"], (1, 1), (*SCREEN_OPTIONS, "--x", "FPOGX", "--y", "FPOGY", "--unit", "normalized")),
    ],
)
def test_any_table_with_jitter_and_lost_rows_gives_the_same_events(tmp_path, headers, scale, options):
    gaze_deg = make_gaze_deg(TIMES_S, ONSETS_S)
    table = pd.DataFrame(gaze_deg if scale is None else SCREEN.convert_to_positions(gaze_deg) * scale, columns=headers)
    table["time_ms"] = 1000 * TIMES_S + np.random.default_rng(0).uniform(0, 3, len(TIMES_S))
    table.drop(range(280, 320)).to_csv(tmp_path / "gaze.csv", index=False, sep=";", decimal=",")
    events = detect_events(tmp_path / "gaze.csv", *options).set_index("kind")
    np.testing.assert_allclose(events.loc["saccade", "start_s"], ONSETS_S, atol=0.01)
    np.testing.assert_allclose(events.loc["saccade", "amplitude_deg"], 10, atol=0.3)
    np.testing.assert_allclose(events.loc["fixation", "x_deg"], [2, 12, 12, 2, 12], atol=0.01)
    assert events.loc["lost", ["start_s", "end_s"]].tolist() == pytest.approx([1.4, 1.6], abs=0.005)


def test_trials_are_separate_recordings_and_short_gaps_can_be_interpolated(tmp_path):
    table = pd.DataFrame(make_gaze_deg(TIMES_S, ONSETS_S), columns=["x_deg", "y_deg"])
    table.iloc[100:105] = np.nan
    pd.concat([table.assign(trial="a"), table.assign(trial="b")]).to_csv(tmp_path / "gaze.csv", index=False)
    events = detect_events(tmp_path / "gaze.csv", "--rate", 200, "--max-gap", 0.075)
    assert events.groupby("trial")["kind"].agg(list).tolist() == [["fixation", "saccade"] * 3 + ["fixation"]] * 2


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("time_s,a,b", (), "choose the gaze position with --x and --y"),
        ("time_s,x,y", (), "its unit is unknown"),
        ("time_s,x_px,y_px", (), "--screen-px W H, --screen-cm"),
        ("time_s,x,y", ("--unit", "deg"), "implausible in deg"),
        ("time_s,x,y", ("--unit", "normalized", *SCREEN_OPTIONS), "implausible in normalized"),
        ("time_s,x,y", ("--unit", "inch"), "'inch' is invalid"),
        ("index,x_deg,y_deg", (), "no column of times"),
    ],
)
def test_ambiguous_table_is_rejected(tmp_path, text, options, message):
    (tmp_path / "gaze.csv").write_text(f"{text}\n0,500,400\n0.01,501,400\n0.02,502,400\n")
    with pytest.raises(TakeoverError, match=message):
        detect_events(tmp_path / "gaze.csv", *options)


def test_core_export_gives_screen_gaze_pupils_and_blinks(tmp_path):
    (tmp_path / "surfaces").mkdir()
    (tmp_path / "surfaces" / "gaze_positions_on_surface_screen.csv").write_text(
        "world_timestamp,world_index,gaze_timestamp,x_norm,y_norm,x_scaled,y_scaled,on_surf,confidence\n"
        "9,0,9.000,0.2,0.9,0,0,True,0.9\n9,0,9.004,0.2,-0.5,0,0,False,0.9\n9,0,9.005,0.2,0.9,0,0,True,0.1\n"
    )
    (tmp_path / "pupil_positions.csv").write_text(
        "pupil_timestamp,eye_id,confidence,method,diameter_3d\n9,0,1,2d c++,\n9,0,1,pye3d,3\n9.002,1,1,pye3d,4\n"
    )
    (tmp_path / "blinks.csv").write_text("id,start_timestamp,end_timestamp,filter_response\n1,9.5,9.7,0.5 0.6\n")
    streams = {stream.spec.roles[0][0]: stream for stream in load_streams(tmp_path)[0]}
    values = {role: select_role_channels(stream, role).values for role, stream in streams.items()}
    np.testing.assert_allclose(values["gaze"], [[0.2, 0.1], [0.2, 1.5], [np.nan, np.nan]])
    assert values["pupil"].tolist() == [[3.5]]
    assert (streams["blink"].times_s.tolist(), values["blink"].tolist()) == ([9.5, 9.7], [[1], [0]])


def test_neon_timeseries_gives_scene_gaze_and_eye_states(tmp_path):
    times_s = NEON_START_S + TIMES_S[:3]
    gaze = {
        "gaze x [px]": 800,
        "worn": [1, 0, 1],
        "azimuth [deg]": 5,
        "elevation [deg]": -2,
        "blink id": [None, None, 7],
    }
    write_neon_file(tmp_path / "gaze.csv", times_s, gaze)
    eyes = {f"{name} {side} [mm]": 4 for name in ("pupil diameter", "eyelid aperture") for side in ("left", "right")}
    write_neon_file(tmp_path / "3d_eye_states.csv", times_s, eyes | {"eyelid aperture left [mm]": 10})
    streams = {role: stream for stream in load_streams(tmp_path)[0] for role, _ in stream.spec.roles}
    values = {role: select_role_channels(stream, role).values[:, 0] for role, stream in streams.items()}
    expected = {"scene_gaze": [5, np.nan, np.nan], "blink": [0, 0, 1], "pupil": [4] * 3, "eyelid": [7] * 3}
    np.testing.assert_equal(values, expected)


@pytest.mark.real_data
def test_real_neon_export_keeps_gaze_beside_the_surface():
    path = EXPORTS_DIRECTORY / "neon_marker_mapper" / "gaze.csv"
    streams, warnings = load_streams(path)
    assert "3 recordings" in warnings[0]
    assert [stream.spec.rate_hz for stream in streams] == pytest.approx([200] * 3, rel=0.01)
    positions = np.concatenate([select_role_channels(stream, "gaze").values for stream in streams])
    is_on_screen = ((positions >= 0) & (positions <= 1)).all(axis=1)
    assert is_on_screen.tolist() == pd.read_csv(path)["gaze detected on surface"].tolist()


@pytest.mark.real_data
def test_real_core_export_agrees_with_its_own_fixations_and_blinks(tmp_path):
    invoke("gaze", EXPORTS_DIRECTORY / "pupil_core", "-o", tmp_path / "out.csv")
    events = pd.read_csv(tmp_path / "out.csv")

    def find_kinds(times_s):
        times_s = times_s[times_s.between(events["start_s"].min(), events["end_s"].max())]
        return events["kind"].iloc[np.searchsorted(events["end_s"], times_s)].tolist()

    fixations = pd.read_csv(EXPORTS_DIRECTORY / "pupil_core" / "fixations.csv")
    kinds = find_kinds(fixations["start_timestamp"] + fixations["duration"] / 2000)
    assert kinds.count("fixation") / len(kinds) > 0.8
    blinks = pd.read_csv(EXPORTS_DIRECTORY / "pupil_core" / "blinks.csv")
    assert set(find_kinds(blinks["start_timestamp"] + blinks["duration"] / 2)) == {"lost"}


def write_neon_project(path, offset_s=0.0):
    """Write the recording that belongs to the run, which has a blink at 30 s, after another from the day before."""
    positions = SCREEN.convert_to_positions(make_gaze_deg(RUN_TIMES_S, [GLANCE_S]))
    positions += np.random.default_rng(0).normal(0, 1e-4, positions.shape)
    times_s = NEON_START_S + np.concatenate([RUN_TIMES_S[:100] - 86400, RUN_TIMES_S + offset_s])
    blink_ids = np.where(np.isin(np.arange(len(times_s)), range(6100, 6130)), 1, np.nan)
    recording_ids = ["other"] * 100 + ["own"] * len(RUN_TIMES_S)
    return write_neon_surface_gaze(path, times_s, np.vstack([positions[:100], positions]), recording_ids, blink_ids)


def import_files(tmp_path, *paths, **overrides):
    study_directory = make_study(tmp_path / "study", **overrides)
    (tmp_path / "trials.csv").write_text(EVENTS)
    workflows.import_session(study_directory, "P01", tmp_path / "trials.csv", paths, time_zero=NEON_START_S)
    return study_directory


def assert_gaze_is_on_the_run_clock(study_directory):
    recording = load_recording(study_directory, "P01")
    track = load_gaze_track(recording, SCREEN)
    assert track.times_s[np.argmax(track.angles_deg[:, 0] > 7)] == pytest.approx(GLANCE_S + 0.025, abs=0.005)
    assert track.times_s[track.is_blink][[0, -1]] == pytest.approx([30, 30.145], abs=0.006)
    assert not track.is_off_screen.any()
    assert min(stream.times_s.min() for stream in recording.streams.values()) > -100
    model_input = get_filtered_window("gaze", read_recorded_signals(recording), 65, 1)
    np.testing.assert_allclose(SCREEN.convert_to_angles_deg(model_input), [[12, 3]] * 100, atol=0.02)


def test_import_takes_the_recording_that_covers_the_trials(tmp_path):
    study_directory = import_files(tmp_path, write_neon_project(tmp_path / "gaze.csv"))
    assert_gaze_is_on_the_run_clock(study_directory)
    assert not list(study_directory.glob("raw/*/*/source-*gaze.csv"))  # It holds another participant's recording.


def test_options_in_study_yaml_correct_a_stored_run(tmp_path):
    table = pd.DataFrame({"time_s": RUN_TIMES_S, "a": 480 + np.sin(RUN_TIMES_S), "b": 270})
    table.to_csv(tmp_path / "eyes.csv", index=False)
    mapping = {"name": "eyes", "roles": {"gaze": ["a", "b"]}, "gaze": {"unit": "px", "size": [1920, 1080]}}
    study_directory = import_files(tmp_path, tmp_path / "eyes.csv", recording={"streams": [mapping]})
    settings = yaml.safe_load((study_directory / "study.yaml").read_text(encoding="utf-8"))
    corrected = mapping | {"gaze": mapping["gaze"] | {"origin": "bottom_left"}}
    for streams, expected in (([], [0.25, 0.25]), ([corrected], [0.25, 0.75])):
        settings["recording"]["streams"] = streams
        (study_directory / "study.yaml").write_text(yaml.safe_dump(settings), encoding="utf-8")
        assert load_recording(study_directory, "P01").get_role_stream("gaze").values[0].tolist() == expected


@pytest.fixture
def study_directory(tmp_path):
    """A run that recorded Neon's LSL events, while the phone's clock was 2.5 s fast."""
    with XdfWriter(tmp_path / "session.xdf") as writer:
        writer.write(StreamSpec("Phone_Neon Events", "Event", ("name",), format="string"), [0.0], [["recording.begin"]])
    write_neon_project(tmp_path / "gaze.csv", offset_s=2.5)
    events = {"name": "recording.begin", "type": "recording"}
    write_neon_file(tmp_path / "events.csv", [NEON_START_S - 86400, NEON_START_S + 2.5], events)
    return import_files(tmp_path, tmp_path / "session.xdf", write_neon_project(tmp_path / "unaligned.csv", 1.0))


def test_attachment_is_aligned_by_shared_events_and_overwrites_nothing(study_directory, tmp_path):
    contents = {path: path.read_bytes() for path in study_directory.glob("raw/**/*.*")}
    output = invoke("attach", study_directory, "P01", tmp_path / "gaze.csv", tmp_path / "events.csv")
    assert "Attached gaze to run-001" in output
    assert_gaze_is_on_the_run_clock(study_directory)
    assert all(path.read_bytes() == content for path, content in contents.items())
    assert set(list_recorded_roles(Study(study_directory), workflows.label(study_directory))) == {"gaze", "blink"}


def test_later_attachment_replaces_the_earlier_and_damage_is_reported(study_directory, tmp_path):
    invoke("attach", study_directory, "P01", tmp_path / "gaze.csv", "--wall-clock")
    invoke("attach", study_directory, "P01", tmp_path / "gaze.csv", "--sync", f"{NEON_START_S + 64.5}=62")
    (study_directory / "raw/P01/run-001/attached/001/streams.xdf").write_bytes(b"")
    assert_gaze_is_on_the_run_clock(study_directory)
    workflows.label(study_directory)
    assert pd.read_csv(study_directory / "derived/damage.csv")["file"].tolist() == ["raw/P01/run-001/attached/001"]
    timeline = pd.read_parquet(study_directory / "derived/timelines/P01/run-001.parquet")
    assert timeline["gaze_valid"].mean() > 0.9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ((), "share no event"),
        (("--sync", "5=5"), "run-001 lasts from"),
        (("--sync", "0=0", "--sync", "200=201"), "leaves an error"),
        (("--sync", "12:30"), "two times in seconds"),
        (("--run", 2), "no such run"),
    ],
)
def test_attachment_that_cannot_be_aligned_stores_nothing(study_directory, tmp_path, options, message):
    with pytest.raises(TakeoverError, match=message):
        invoke("attach", study_directory, "P01", tmp_path / "gaze.csv", *options)
    assert not list(study_directory.rglob("attached"))
