"""The commands that a participant takes part in: a visit, and the review on its own."""

from collections.abc import Callable
from pathlib import Path

from takeover.common.errors import TakeoverError
from takeover.workflows.context import open_study


def run(
    study_directory: str | Path,
    participant: str,
    *,
    simulator: str | None = None,
    virtual: bool = False,
    solo: bool = False,
    pilot: bool = False,
    replaces: str | None = None,
    tablet: bool = False,
    port: int = 0,
    on_ready: Callable[[str], None] = print,
) -> Path:
    """Run one visit in real time, or resume an unfinished one, and return the run's directory.

    This starts processes, so a script must call it under `if __name__ == "__main__":`.

    Args:
        simulator: Overrides `simulation.simulator` in study.yaml.
        virtual: A virtual participant drives, and no step waits for the experimenter.
        solo: Run only the practice and the drives, which the driver starts with the automation button.
        pilot: Exclude the visit from the analysis.
        replaces: A dropout, whose design index this participant takes.
        tablet: Serve the participant's page on the network, not only on loopback.
        port: The console's port; 0 selects that of the participant's previous run, or a free one.
        on_ready: Is called with the console's URL.
    """
    from takeover.common.links import LinkStore
    from takeover.common.web import list_origins
    from takeover.experiment.hmi.fonts import choose_font
    from takeover.experiment.realtime.launcher import run_in_real_time
    from takeover.experiment.realtime.run_config import RunConfig
    from takeover.experiment.rig.rig_config import require_audio_lag
    from takeover.experiment.visit.enrollment import reserve_visit_index
    from takeover.experiment.visit.visit import open_visit
    from takeover.review.participant_routes import add_participant_routes

    config = open_study(study_directory, simulator).session_config
    study = config.study
    links = LinkStore(study.directory, "run")
    with (
        study.lock_participant(participant),
        links.create_listener(participant, port, tablet=tablet) as listener,
        reserve_visit_index(study, participant, virtual, pilot=pilot, replaces=replaces) as design_index,
    ):
        visit = open_visit(config, participant, virtual, design_index, pilot=pilot, solo=solo)
        run_config = RunConfig(
            study_directory=study.directory,
            simulator=config.simulation.simulator,
            participant=participant,
            design_index=visit.design_index,
            virtual=virtual,
            font=choose_font(config),
            pilot=pilot,
            solo=solo,
            token=links.get_token(participant),
            replaces=replaces,
        )
        if config.has_audible_cue and not (visit.synthetic or visit.pilot):
            require_audio_lag()
        on_ready(list_origins(listener)[0])
        return run_in_real_time(config, run_config, listener, add_participant_routes)


def state_audio_lag(lag_ms: float) -> Path:
    """Store an audio lag that was measured without `calibrate_audio`, and return the path of the rig's file."""
    from takeover.experiment.rig import rig_config

    return rig_config.state_audio_lag(lag_ms)


def review(
    study_directory: str | Path,
    participant: str | None = None,
    *,
    tablet: bool = False,
    port: int = 0,
    on_ready: Callable[[list[str]], None] = print,
) -> None:
    """Serve the study's overview, each trial's page and each participant's rating page until interrupted.

    Args:
        participant: Selects the URLs for `on_ready`. The whole study is served either way.
        tablet: Serve the rating pages on the network, not only on loopback.
        port: 0 selects that of the study's previous review, or a free one.
        on_ready: Is called with the overview's URL. If `participant` is given, it is called with the URL of their
            first trial instead, followed by those of their rating page.
    """
    from takeover.common.links import LinkStore
    from takeover.common.web import create_web_server, list_origins
    from takeover.review.app import ReviewLinks, create_review_app
    from takeover.review.clips import list_clips
    from takeover.study.locks import hold_shared_lock

    config = open_study(study_directory).session_config
    study = config.study
    if participant is not None and not list_clips(study, participant):
        raise TakeoverError(
            f"{study.get_participant_directory(participant)} holds no takeover to rate. Check the participant's name."
        )
    with (
        hold_shared_lock(study.directory, "review"),  # excludes a withdrawal
        LinkStore(study.directory, "review").create_listener(None, port, tablet=tablet) as listener,
    ):
        links = ReviewLinks(study, list_origins(listener))
        server = create_web_server(create_review_app(config, links))
        if participant is None:
            on_ready([links.get_overview_url()])
        else:
            on_ready([links.get_trial_url(participant), *links.list_rating_urls(participant)])
        server.run([listener])
