"""Commands that compute measures and statistics for any table, without a study."""

import gc
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from takeover.cli.options import InputFile, SampleRate

MAX_INTERPRETED_BYTES = 500_000
PRINTED_TEST_COLUMN_COUNT = 6

OutputTable = Annotated[Path, typer.Option("--output", "-o", help="The .csv or .parquet file to write.")]

app = typer.Typer()


@app.command()
def act(file: InputFile, output: OutputTable) -> None:
    """Add distance, ACT and TTC to any table of pairs."""
    if file.is_file() and file.suffix.lower() == ".csv" and file.stat().st_size < MAX_INTERPRETED_BYTES:
        _minimize_start_up_time()
    from takeover.labeling import act_file

    row_count = act_file(file, output)
    print(f"Wrote {row_count:,} rows to {output}")


@app.command()
def hrv(
    file: InputFile,
    output: OutputTable,
    rate: SampleRate = None,
    column: Annotated[str | None, typer.Option(help="The PPG's column, if the file has several.")] = None,
    accel: Annotated[tuple[str, str, str] | None, typer.Option(help="The accelerometer's three columns.")] = None,
    window: Annotated[
        float | None, typer.Option(help="The window length in seconds. Default: 60, or 120 with a reference ECG.")
    ] = None,
    step: Annotated[float | None, typer.Option(help="Seconds between window starts. Default: the window.")] = None,
    ecg: Annotated[str | None, typer.Option(help="The column of a reference ECG that starts with the PPG.")] = None,
    ecg_file: Annotated[Path | None, typer.Option(help="The file of the reference ECG, if it is not FILE.")] = None,
    ecg_rate: Annotated[float | None, typer.Option(help="The ECG's sample rate in Hz, if it differs.")] = None,
) -> None:
    """Compute heart rate and HRV from a PPG or ECG file."""
    from takeover.workflows.heart import hrv_file

    table, agreement = hrv_file(
        file,
        output,
        rate_hz=rate,
        column=column,
        accel=accel or (),
        window_s=window,
        step_s=step,
        ecg=ecg,
        ecg_file=ecg_file,
        ecg_rate_hz=ecg_rate,
    )
    print(f"Wrote {len(table)} windows to {output}, {table['hr_bpm'].count()} of them with a heart rate")
    if agreement is not None:
        print(agreement.to_string(index=False, float_format="{:.3f}".format))


@app.command()
def stats(
    table: Annotated[Path, typer.Argument(metavar="TABLE", help="A table with a row per observation.")],
    outcome: Annotated[str, typer.Option(help="The dependent variable. TRUE/FALSE or 0/1 gets a binomial model.")],
    participant: Annotated[str, typer.Option(help="The column that identifies the participant.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The .csv or .parquet file for the coefficients.")],
    factor: Annotated[list[str] | None, typer.Option(help="A categorical column. May be repeated.")] = None,
    covariate: Annotated[list[str] | None, typer.Option(help="A numeric column. May be repeated.")] = None,
    random: Annotated[list[str] | None, typer.Option(help="Another random intercept, such as the scenario.")] = None,
    slope: Annotated[list[str] | None, typer.Option(help="A factor whose effect differs by participant.")] = None,
    interactions: Annotated[bool, typer.Option(help="Whether to fit the factors' interactions.")] = True,
    log: Annotated[bool, typer.Option("--log", help="Analyse the outcome's logarithm.")] = False,
    censored: Annotated[
        str | None, typer.Option(help="A column that is TRUE or 1 where the outcome is only a lower bound.")
    ] = None,
) -> None:
    """Fit a mixed model to any table."""
    if "pandas" not in sys.modules:
        _disable_garbage_collection()
    from takeover import workflows

    result = workflows.stats(
        table,
        output,
        outcome=outcome,
        participant=participant,
        factors=factor or (),
        covariates=covariate or (),
        random=random or (),
        slopes=slope or (),
        interactions=interactions,
        log=log,
        censored=censored,
    )
    print(result.summary)
    for result_table in (result.coefficients, result.tests.iloc[:, :PRINTED_TEST_COLUMN_COUNT], result.variation):
        if not result_table.empty:
            print(result_table.to_string(index=False, na_rep="-", float_format="{:.4g}".format), end="\n\n")
    print(f"Wrote {output}, and beside it the tests, contrasts and variation.")


def _minimize_start_up_time() -> None:
    """Disable numba's JIT and the garbage collector, unless the process has already imported numba.

    For a small input, interpreting the kernel is faster than loading its compiled form, even from numba's cache.
    """
    if "numba" in sys.modules:
        return
    os.environ.setdefault("NUMBA_DISABLE_JIT", "1")
    _disable_garbage_collection()


def _disable_garbage_collection() -> None:
    gc.disable()  # Imports are nearly all of the work, and leave nothing to collect.
