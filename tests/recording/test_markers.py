"""The stored form of markers."""

import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from support.studies import extract_stored_study
from takeover.common.errors import TakeoverError
from takeover.recording.markers import (
    ClearedMarker,
    CollisionMarker,
    CueMarker,
    CustomMarker,
    EngageMarker,
    NdrtMarker,
    TaskItemMarker,
    parse_marker,
    read_markers,
    write_marker,
)
from takeover.recording.streams import MARKERS, Stream
from takeover.recording.xdf_reader import read_xdf


def create_stream(times_s, texts):
    return Stream(MARKERS, np.array(times_s), np.array(texts, object)[:, None])


@pytest.mark.parametrize(
    ("marker", "expected"),
    [
        (EngageMarker(), {"event": "engage"}),
        (
            CueMarker(drive="main", trial=2, modality="beep"),
            {"event": "cue", "drive": "main", "trial": 2, "attempt": 1, "modality": "beep"},
        ),
        (NdrtMarker(ndrt="phone", by="plan"), {"event": "ndrt", "ndrt": "phone", "by": "plan"}),
        (
            TaskItemMarker(word="7", expected=None, within_s=3.0),
            {"event": "task_item", "word": "7", "expected": None, "within_s": 3.0},
        ),
        (ClearedMarker(), {"event": "cleared"}),
        (CollisionMarker(actor=None), {"event": "collision", "actor": None}),
        (CustomMarker(name="grip", details={"force_n": 20}), {"event": "grip", "force_n": 20}),
    ],
)
def test_marker_round_trips_through_its_stored_json(marker, expected):
    samples = []
    write_marker(SimpleNamespace(write=lambda *sample: samples.append(sample)), 1.5, marker)
    [(stream, [time_s], [[text]])] = samples
    assert (stream, json.loads(text)) == (MARKERS, expected)
    assert parse_marker(text, time_s) == replace(marker, time_s=1.5)


def test_format_1_markers_parse_without_loss(tmp_path):
    paths = extract_stored_study(tmp_path, "study").glob("raw/*/*/recording.xdf")
    streams = [stream for path in paths for stream in read_xdf(path, lambda spec: spec.name == MARKERS.name)]
    texts = [text for stream in streams for [text] in stream.values]
    assert len(texts) > 50
    for text in texts:
        marker = parse_marker(text, 0.0)
        assert not isinstance(marker, CustomMarker)
        assert json.loads(json.dumps(marker.to_dict())) == json.loads(text)


def test_parse_marker_ignores_unknown_keys():
    assert parse_marker('{"event": "engage", "added_later": 1}', 2.0) == EngageMarker(time_s=2.0)


def test_custom_marker_rejects_builtin_event():
    with pytest.raises(ValueError, match="'takeover' is a built-in event"):
        CustomMarker(name="takeover")


def test_read_markers_sorts_by_time():
    stream = create_stream([2.0, 1.0], ['{"event": "engage"}', '{"event": "cleared"}'])
    assert read_markers(stream, "a.xdf") == [ClearedMarker(time_s=1.0), EngageMarker(time_s=2.0)]


@pytest.mark.parametrize(
    "text",
    [
        "{",
        "[]",
        '{"event": 3}',
        '{"event": "remove"}',
        '{"event": "remove", "actor": "first"}',
        '{"event": "trial_start", "drive": "main", "trial": 1, "scenario": "a", "ndrt": "none", "hazard": "", '
        '"hazard_type": "none", "cue": {}}',
    ],
)
def test_read_markers_names_source_of_invalid_marker(text):
    with pytest.raises(TakeoverError, match=r"a\.xdf: a marker is damaged"):
        read_markers(create_stream([1.0], [text]), "a.xdf")
