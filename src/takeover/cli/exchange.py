"""Commands that import, export and erase participants' data."""

from pathlib import Path
from typing import Annotated

import typer

from takeover.cli.options import Participant, SampleRate, StudyDirectory

app = typer.Typer()


@app.command("import")
def import_session(
    study_directory: StudyDirectory,
    participant: Participant,
    events: Annotated[Path, typer.Option(help="A table with a row per trial.")],
    files: Annotated[
        list[Path] | None, typer.Argument(help="Devices' files, directories or zip archives; XDF, EDF, BDF; or tables.")
    ] = None,
    pairs: Annotated[Path | None, typer.Option(help="A table of the car and other road users, for ACT.")] = None,
    lab: Annotated[str | None, typer.Option(help="The data set that this session belongs to.")] = None,
    rate: SampleRate = None,
    baseline: Annotated[
        tuple[float, float] | None, typer.Option(help="The start and end of the resting baseline, in seconds.")
    ] = None,
    timezone: Annotated[
        str | None, typer.Option(help="The IANA time zone of files with local times. Default: this computer's.")
    ] = None,
    time_zero: Annotated[
        str | None, typer.Option(help="When the events' clock read 0: Unix seconds or ISO 8601.")
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Supersede this participant's earlier import, which is kept.")
    ] = False,
) -> None:
    """Import a session that other software recorded."""
    from takeover import workflows

    run_directory = workflows.import_session(
        study_directory,
        participant,
        events,
        files or (),
        pairs=pairs,
        lab=lab,
        rate_hz=rate,
        baseline_s=baseline,
        timezone=timezone,
        time_zero=time_zero,
        replace=replace,
    )
    _print_import_summary(run_directory)


@app.command("import-advitam")
def import_advitam(
    study_directory: StudyDirectory, source: Annotated[Path, typer.Argument(help="The directory Exp2 or Exp4.")]
) -> None:
    """Import an experiment of the AdVitam data set."""
    from takeover import workflows

    participants, exclusion_reasons = workflows.import_advitam(study_directory, source)
    print(f"Imported {len(participants)} participant(s).")
    for reason in exclusion_reasons:
        print(f"Left out {reason}")


@app.command()
def export(
    study_directory: StudyDirectory,
    output_directory: Annotated[Path, typer.Argument(metavar="OUT", help="The directory to create.")],
    video: Annotated[bool, typer.Option("--video", help="Include the driver's view.")] = False,
    webcam: Annotated[bool, typer.Option("--webcam", help="Include the webcam, which shows faces.")] = False,
    free_text: Annotated[bool, typer.Option("--free-text", help="Include notes and written answers.")] = False,
) -> None:
    """Write the study as a BIDS data set."""
    from takeover import workflows

    workflows.export(study_directory, output_directory, video=video, webcam=webcam, free_text=free_text)
    print(f"Wrote {output_directory}")


@app.command()
def withdraw(
    study_directory: StudyDirectory,
    participant: Participant,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask for confirmation.")] = False,
) -> None:
    """Erase a participant everywhere in the study."""
    from takeover import workflows

    if not yes:
        confirmation = typer.prompt(f"This cannot be undone. Type {participant} to erase all their data")
        if confirmation != participant:
            raise typer.Abort
    erased_outputs = workflows.withdraw(study_directory, participant)
    print(f"Erased {participant}. Erase them from any export or backup too.")
    if erased_outputs:
        print(f"Generate these again: {', '.join(erased_outputs)}.")
    else:
        print("No model or report used their data.")


def _print_import_summary(run_directory: Path) -> None:
    from takeover.exchange.importers.summary import summarize_import

    signals, time_zero, warnings = summarize_import(run_directory)
    roles = ", ".join(sorted(filter(None, signals["role"]))) or "none"
    print(f"Imported into {run_directory}. Signals with a role: {roles}.")
    if time_zero:
        print(f"Time 0 is {time_zero.isoformat(' ', 'milliseconds')}.")
    if not signals.empty:
        formatters = {"valid_share": "{:.1%}".format}
        print(signals.to_string(index=False, na_rep="-", float_format="{:.2f}".format, formatters=formatters))
    for warning in warnings:
        typer.echo(f"Warning: {warning}", err=True)
