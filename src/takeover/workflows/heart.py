"""Heart rate and HRV for any PPG file, and their agreement with a reference ECG."""

import logging
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from takeover.analysis.statistics.agreement import compute_heart_agreement
from takeover.common.errors import TakeoverError
from takeover.common.progress import show_elapsed_time
from takeover.recording.readers.heart_signals import HeartFile
from takeover.signals.variability import compute_ecg_hrv, hrv
from takeover.study.table_writer import write_table

DEFAULT_WINDOW_S = 60
DEFAULT_AGREEMENT_WINDOW_S = 120
OUTPUT_DECIMALS = 4

logger = logging.getLogger(__name__)


def hrv_file(
    file: str | Path,
    output: str | Path,
    *,
    rate_hz: float | None = None,
    column: str | None = None,
    accel: Sequence[str] = (),
    window_s: float | None = None,
    step_s: float | None = None,
    ecg: str | None = None,
    ecg_file: str | Path | None = None,
    ecg_rate_hz: float | None = None,
) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """Write the table of `takeover.signals.hrv` for a file's PPG, or for its ECG if it has no PPG.

    Args:
        file: A file in any format that `import_session` reads.
        output: The .csv or .parquet file to write.
        rate_hz: The sample rate of a table without a time column.
        column: The PPG's column, if it cannot be identified by name.
        accel: The accelerometer's three columns. The default is the one that a device's file declares.
        window_s: The window length. The default is 60 s, or 120 s with a reference ECG.
        step_s: The time between window starts. The default is `window_s`.
        ecg: The column of a reference ECG.
        ecg_file: The file of a reference ECG, if it is not `file`. Unless both are dated, they must start together.
        ecg_rate_hz: The ECG's sample rate, if its table has no time column.

    Returns:
        The table, a row per window, and the agreement with the reference ECG or None. With a reference, the table
        has its values as `ecg_*` columns, and the agreement is also written beside `output`, as NAME-agreement.
    """
    output = Path(output)
    has_reference = ecg is not None or ecg_file is not None
    input_paths = [Path(file), Path(ecg_file or file)]
    if output.exists() and any(path.exists() and output.samefile(path) for path in input_paths):
        raise TakeoverError(f"{output} is an input. Give the output another name.")
    window_s = window_s or (DEFAULT_AGREEMENT_WINDOW_S if has_reference else DEFAULT_WINDOW_S)

    with show_elapsed_time(f"Reading {Path(file).name}"):
        source = HeartFile(Path(file), "ppg", column, rate_hz)
    for warning in source.warnings:
        logger.warning("Warning: %s", warning)
    with show_elapsed_time("Detecting heartbeats"):
        if source.has_signal("ecg") and not source.has_signal("ppg") and not has_reference:
            signal = source.select_signal("ecg")
            table = compute_ecg_hrv(signal.values[:, 0], signal.rate_hz, window_s=window_s, step_s=step_s)
        else:
            signal = source.select_signal("ppg")
            acceleration = source.load_acceleration(accel, signal)
            table = hrv(signal.values, signal.rate_hz, accel=acceleration, window_s=window_s, step_s=step_s)
    if table.empty:
        raise TakeoverError(
            f"{file} lasts {len(signal.values) / signal.rate_hz:.1f} s, less than one window of {window_s:g} s. "
            "Check --rate, or shorten --window."
        )

    agreement = None
    if has_reference:
        with show_elapsed_time("Analysing the reference ECG"):
            ecg_source = HeartFile(Path(ecg_file or file), "ecg", ecg, ecg_rate_hz or (None if ecg_file else rate_hz))
            shares_clock = ecg_file is None or (source.is_dated and ecg_source.is_dated)
            ecg_values, sample_rate_hz = ecg_source.select_reference_ecg(signal if shares_clock else None)
            reference = compute_ecg_hrv(ecg_values, sample_rate_hz, window_s=window_s, step_s=step_s)
        agreement = compute_heart_agreement(table, reference)
        table = table.join(reference.drop(columns="start_s").add_prefix("ecg_"))
        write_table(agreement.round(OUTPUT_DECIMALS), output.with_stem(f"{output.stem}-agreement"))
    write_table(table.round(OUTPUT_DECIMALS), output)
    return table, agreement
