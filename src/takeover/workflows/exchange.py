"""Importing, exporting and replaying recordings."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from takeover.common.progress import show_elapsed_time
from takeover.workflows.context import open_study

if TYPE_CHECKING:
    from takeover.exchange.importers.attachment import AttachedSignal
    from takeover.recording.readers.gaze_table import GazeColumns
    from takeover.recording.role_options import GazeOptions

MARKER_LEAD_IN_S = 3.0  # Each marker is sent only once, so receivers need time to connect first.

logger = logging.getLogger(__name__)


def import_session(
    study_directory: str | Path,
    participant: str,
    events: str | Path,
    files: Sequence[str | Path] = (),
    *,
    pairs: str | Path | None = None,
    lab: str | None = None,
    rate_hz: float | None = None,
    baseline_s: tuple[float, float] | None = None,
    timezone: str | None = None,
    time_zero: str | float | None = None,
    replace: bool = False,
) -> Path:
    """Import a session that other software recorded, and return the new run's directory.

    Args:
        events: A table with a row per trial.
        files: The signals: devices' files, directories or zip archives, XDF, EDF or BDF files, or tables.
        pairs: A table of the ego vehicle and other road users, for ACT.
        lab: The name of the data set that the session belongs to.
        rate_hz: The sample rate of any table without a time column.
        baseline_s: The start and end of the resting baseline, on the clock of `events`.
        timezone: The IANA time zone of files that give local times. The default is this computer's.
        time_zero: When the clock of `events` read 0, in Unix seconds or ISO 8601.
        replace: Supersede an earlier import of the participant, which is kept but no longer analysed.
    """
    from takeover.exchange.importers.session import import_run

    with show_elapsed_time(f"Importing {participant}"):
        return import_run(
            open_study(study_directory).session_config,
            participant,
            Path(events),
            [Path(file) for file in files],
            Path(pairs) if pairs else None,
            lab,
            rate_hz,
            baseline_s,
            timezone=timezone,
            time_zero=time_zero,
            replace=replace,
        )


def attach(
    study_directory: str | Path,
    participant: str,
    files: Sequence[str | Path],
    *,
    run: int | None = None,
    sync: Sequence[tuple[float, float]] = (),
    wall_clock: bool = False,
    columns: GazeColumns | None = None,
    options: GazeOptions | None = None,
) -> list[AttachedSignal]:
    """Add an eye tracker's own recording to each of the participant's stored runs that it overlaps.

    Without `sync` or `wall_clock`, the clocks are aligned by the events that both the files and the run hold.

    Args:
        files: The export: files, directories or zip archives in any format that `import_session` reads.
        run: The number of the only run to attach to.
        sync: Pairs of one instant on the files' clock and on the run's. Two or more also correct the drift.
        wall_clock: Trust that the device's clock and the rig's showed the same time.
        columns: The columns that cannot be recognised by their names.
        options: The unit, origin and confidence of the gaze, as for a stream in study.yaml.
    """
    from takeover.exchange.importers.attachment import attach_files

    study = open_study(study_directory).study
    with show_elapsed_time(f"Attaching to {participant}"):
        return attach_files(study, participant, list(map(Path, files)), run, sync, wall_clock, columns, options)


def import_advitam(study_directory: str | Path, source_directory: str | Path) -> tuple[list[str], list[str]]:
    """Import an experiment of the AdVitam data set from `source_directory`, its Exp2 or Exp4.

    Returns:
        The names of the imported participants, and a reason for each one that was left out.
    """
    from takeover.exchange.importers import advitam

    return advitam.import_advitam(open_study(study_directory).session_config, Path(source_directory))


def export(
    study_directory: str | Path,
    output_directory: str | Path,
    *,
    video: bool = False,
    webcam: bool = False,
    free_text: bool = False,
) -> Path:
    """Write the analysed participants as a BIDS data set, and return `output_directory`, which must not exist yet.

    Args:
        video: Include the videos of the driver's view.
        webcam: Include the webcam's videos, which show faces.
        free_text: Include the experimenter's notes and the written answers.
    """
    from takeover.exchange.bids import export_bids

    cameras = [name for name, is_included in (("view", video), ("webcam", webcam)) if is_included]
    context = open_study(study_directory)
    simulator = context.session_config.simulation.simulator
    return export_bids(
        context.study, context.labeling, simulator, Path(output_directory), cameras=cameras, free_text=free_text
    )


def replay(
    file: str | Path,
    *,
    name: str | None = None,
    columns: Sequence[str] = (),
    rate_hz: float | None = None,
    loop: bool = False,
    lsl: bool = False,
) -> None:
    """Play a recording as live streams, in real time.

    A session's recording, or any file in a study's raw/, stays on this computer unless `lsl` is set. Any other file
    simulates a device, and is published over LSL.

    Args:
        file: A file in any format that `import_session` reads, or .npz.
        name: The name of the stream. For an XDF file, the only stream to play.
        columns: The columns or arrays to send. The default is all.
        rate_hz: The sample rate, if the file has no time column.
        loop: Restart at the end, until interrupted.
        lsl: Publish a participant's data over LSL too, where other computers can read it.
    """
    from takeover.recording.readers.loader import load_streams
    from takeover.recording.replay import is_participant_data, play_streams

    streams, warnings = load_streams(file, name=name, columns=columns, rate_hz=rate_hz)
    for warning in warnings:
        logger.warning("Warning: %s", warning)
    over_lsl = lsl or not is_participant_data(Path(file))
    has_markers = any(stream.spec.format == "string" for stream in streams)
    play_streams(streams, over_lsl=over_lsl, loop=loop, lead_in_s=MARKER_LEAD_IN_S if has_markers else 0.0)
