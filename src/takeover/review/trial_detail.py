"""What the experimenter's page plays and draws of one trial. Corrections do not change it."""

import math

import numpy as np
from pydantic import BaseModel

from takeover.labeling.display_layout import read_display
from takeover.labeling.measures.first_glances import list_target_ids
from takeover.labeling.measures.kinematics import analyze_kinematics
from takeover.labeling.measures.request import measure_request
from takeover.recording.markers import NdrtMarker, select_markers
from takeover.review.frame_renderer import can_render
from takeover.review.gaze_overlay import GazeOverlay, create_gaze_overlay, create_gaze_trace
from takeover.review.top_view import TopView, create_top_view
from takeover.review.trial_cache import Trial
from takeover.review.trial_signals import Interval, Trace, create_traces, round_times


class Instruction(BaseModel):
    time_s: float
    ndrt: str
    by: str


class TrialDetail(BaseModel):
    """All times are seconds from the TOR."""

    span_s: Interval
    video_spans_s: dict[str, Interval]  # by camera, for those that recorded
    can_render: bool  # whether a `FrameRenderer` can replace the view where it was not recorded
    frames_s: list[float]  # of the view's video, and of the ticks outside it
    traces: list[Trace]
    top_view: TopView
    gaze: GazeOverlay | None
    aspect_ratio: float  # of the driver's view
    event_times_s: dict[str, float]  # by label
    origin_label: str  # of the time 0, which is the first stage of the request
    instructions: list[Instruction]


def create_trial_detail(trial: Trial) -> TrialDetail:
    clip = trial.clip
    episode = trial.episode
    tor_s = episode.tor_s
    safety_frames = trial.load_attempt().compute_once(analyze_kinematics).frames
    origin_label = "Failure" if episode.kind == "no_alarm" else "TOR"
    event_times_s = {"failure" if episode.kind == "no_alarm" else "TOR": tor_s}
    if episode.monitoring_s:
        origin_label = "Monitoring"
        tor_label = "TOR" if episode.start.cue["modalities"] else "TOR due"
        event_times_s = {"monitoring request": tor_s, tor_label: tor_s + episode.monitoring_s}
    fallback_s = trial.load_attempt().compute_once(measure_request).get("fallback_s", math.nan)
    event_times_s["automation brakes"] = tor_s + fallback_s
    event_times_s["contact" if episode.collision else "end of on"] = episode.on_end_s
    gaze = create_gaze_overlay(clip, list_target_ids(trial.load_attempt()))
    display = read_display(trial.run)
    return TrialDetail(
        span_s=(clip.start_s - tor_s, clip.end_s - tor_s),
        video_spans_s={
            camera: (video.start_s - tor_s, video.end_s - tor_s) for camera, video in trial.video_clips.items()
        },
        can_render=can_render(clip),
        frames_s=round_times(_list_frame_times_s(trial) - tor_s),
        traces=[*create_traces(clip, safety_frames), *([create_gaze_trace(gaze)] if gaze else [])],
        gaze=gaze,
        aspect_ratio=display.width_px / display.height_px,
        top_view=create_top_view(clip, safety_frames),
        event_times_s={name: time_s - tor_s for name, time_s in event_times_s.items() if math.isfinite(time_s)},
        origin_label=origin_label,
        instructions=[
            Instruction(time_s=marker.time_s - tor_s, ndrt=marker.ndrt, by=marker.by)
            for marker in select_markers(clip.recording.markers, NdrtMarker)
            if episode.start.time_s <= marker.time_s <= clip.end_s
        ],
    )


def _list_frame_times_s(trial: Trial) -> np.ndarray:
    ticks_s = trial.recording.ego.select_interval(trial.clip.start_s, trial.clip.end_s).times_s
    video = trial.video_clips.get("view")
    if video is None:
        return ticks_s
    frames_s = video.get_frame_stream("view").select_interval(video.start_s, video.end_s).times_s
    return np.concatenate([ticks_s[ticks_s < video.start_s], frames_s, ticks_s[ticks_s > video.end_s]])
