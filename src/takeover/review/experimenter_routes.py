"""The routes of the experimenter's trial page, which plays a trial and stores corrections of it."""

from functools import lru_cache
from http import HTTPStatus
from pathlib import Path
from typing import Annotated

from fastapi import Depends, FastAPI, HTTPException, Response
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, FiniteFloat

from takeover.common.errors import TakeoverError
from takeover.labeling.corrections import Correction, HistoryEntry, append_correction
from takeover.review.clips import create_video_response
from takeover.review.frame_renderer import FrameRenderer, can_render
from takeover.review.trial_cache import ParticipantTrials, Trial, TrialCache
from takeover.review.trial_detail import create_trial_detail
from takeover.review.trial_state import (
    TrialList,
    TrialState,
    compute_run_digest,
    create_trial_entry,
    create_trial_state,
)
from takeover.study.directory import Study

PAGE_PATH = "/trial"
PARTICIPANT_PATH = f"{PAGE_PATH}/api/participants/{{participant}}"
ATTEMPT_PATH = f"{PARTICIPANT_PATH}/runs/{{run}}/trials/{{trial}}/attempts/{{attempt}}"
CACHED_DETAIL_COUNT = 4  # Each keeps its recording in memory.


class CorrectionRequest(BaseModel):
    request_id: str
    run_digest: str  # of the run that the page shows
    correction: Correction


class CorrectionResponse(BaseModel):
    entry: HistoryEntry
    state: TrialState
    trial_list: TrialList


def add_experimenter_routes(app: FastAPI, study: Study) -> None:
    """Serve the page at /trial/?participant=P&trial=N, and its API below it. Call this before mounting /."""
    cache = TrialCache(study)
    renderer = FrameRenderer()

    def load_participant(participant: str) -> ParticipantTrials:
        if trials := cache.load_trials(participant):
            return trials
        raise HTTPException(HTTPStatus.NOT_FOUND, f"The study has no recording of {participant}.")

    LoadedParticipant = Annotated[ParticipantTrials, Depends(load_participant)]  # noqa: N806

    def find_trial(participant: str, run: str, trial: int, attempt: int, loaded: LoadedParticipant) -> Trial:
        found = loaded.trials.get(trial)
        if found is None or not found.episode.reached_tor:
            raise HTTPException(HTTPStatus.NOT_FOUND, f"{participant} has no trial {trial} that reached its TOR.")
        if (found.run.path.name, found.episode.attempt) != (run, attempt):
            raise TakeoverError(
                f"Trial {trial} of {participant} is analysed from attempt {found.episode.attempt} in "
                f"{found.run.path.name}, not from attempt {attempt} in {run}. Reload the page."
            )
        return found

    FoundTrial = Annotated[Trial, Depends(find_trial)]  # noqa: N806

    @lru_cache(CACHED_DETAIL_COUNT)
    def create_detail_json(trial: Trial) -> str:
        return create_trial_detail(trial).model_dump_json()

    @app.get(PARTICIPANT_PATH)
    def list_trials(participant: str, loaded: LoadedParticipant) -> TrialList:
        previous_participant, next_participant = cache.find_neighbours(participant)
        return TrialList(
            participant=participant,
            synthetic=loaded.is_synthetic,
            previous_participant=previous_participant,
            next_participant=next_participant,
            trials=[create_trial_entry(trial) for trial in loaded.trials.values()],
        )

    @app.get(ATTEMPT_PATH)
    def get_detail(found: FoundTrial) -> Response:
        return Response(create_detail_json(found), media_type="application/json")

    @app.get(f"{ATTEMPT_PATH}/state")
    def get_state(found: FoundTrial, loaded: LoadedParticipant) -> TrialState:
        return create_trial_state(found, loaded)

    @app.get(f"{ATTEMPT_PATH}/videos/{{camera}}")
    def get_video(found: FoundTrial, camera: str) -> Response:
        if camera not in found.video_clips:
            raise HTTPException(HTTPStatus.NOT_FOUND, f"The trial has no video of camera {camera!r}.")
        return create_video_response(found.video_clips[camera], camera)

    @app.get(f"{ATTEMPT_PATH}/frame")
    def get_frame(found: FoundTrial, from_tor_s: FiniteFloat) -> Response:
        if not can_render(found.clip):
            raise HTTPException(HTTPStatus.NOT_FOUND, "The run has no map or no telemetry to render a frame from.")
        return Response(renderer.render_jpeg(found.clip, from_tor_s), media_type="image/jpeg")

    @app.post(f"{ATTEMPT_PATH}/corrections")
    def save_correction(
        participant: str, request: CorrectionRequest, found: FoundTrial, loaded: LoadedParticipant
    ) -> CorrectionResponse:
        if request.run_digest != compute_run_digest(found.run):
            raise TakeoverError(
                f"{found.run.path.name} of {participant} is not the recording that the page shows. Reload the page."
            )
        entry = append_correction(study, found.load_attempt(), request.correction, request.request_id)
        return CorrectionResponse(
            entry=entry, state=create_trial_state(found, loaded), trial_list=list_trials(participant, loaded)
        )

    app.mount(PAGE_PATH, StaticFiles(directory=Path(__file__).parent / "static" / "experimenter", html=True))
