"""Synthetic tables and files as other labs' programs write them."""

import numpy as np
import pandas as pd

from support.studies import make_study
from takeover import workflows

EVENTS_CSV = "scenario,tor_s,takeover_s,reengage_s\nworks,70.5,71.75,80.25\n"
SIGNAL_RATE_HZ = 250
SIGNAL_TIMES_S = np.arange(100 * SIGNAL_RATE_HZ) / SIGNAL_RATE_HZ
BIOSIGNALS = {
    "EDA100C": 5 + SIGNAL_TIMES_S / 100,
    "ECG (.5 - 35 Hz)": np.exp(-(((SIGNAL_TIMES_S % 0.8 - 0.4) / 0.012) ** 2)),  # 75 bpm
    "Respiration": np.sin(SIGNAL_TIMES_S * 1.5),
}


def make_braking_pairs():
    """Return pairs at 10 Hz: the ego brakes from 14 m/s at 72 s, and stops 3.5 m from the hazard. minACT is 1 s."""
    times_s = np.arange(650, 820) / 10
    braking_s = np.clip(times_s - 72, 0, 2)
    box = {"x": 120.0, "y": 0.0, "vx": 0.0, "vy": 0.0, "hx": 1.0, "hy": 0.0, "length": 4.5, "width": 1.8}
    columns = {f"{name}_{suffix}": value for suffix in "ij" for name, value in box.items()}
    columns["x_i"] = 14 * (np.minimum(times_s, 74) - 65) - 3.5 * braking_s**2
    columns["vx_i"] = 14 - 7 * braking_s
    return pd.DataFrame({"time_s": times_s, "target": "hazard", **columns})


def import_tables(directory, events_csv=EVENTS_CSV, pairs=None, **options):
    """Import the tables as P01 of a new study in `directory`/study, and return its events."""
    study_directory = make_study(directory / "study")
    (directory / "events.csv").write_text(events_csv)
    if pairs is not None:
        options["pairs"] = directory / "pairs.csv"
        pairs.to_csv(options["pairs"], index=False)
    workflows.import_session(study_directory, "P01", directory / "events.csv", **options)
    return workflows.label(study_directory)


def write_biopac_text(path, decimal="."):
    """Write BIOSIGNALS as AcqKnowledge exports them."""
    header = ["session.acq", "4 msec/sample", "3 channels", *(line for name in BIOSIGNALS for line in (name, "µS"))]
    header += ["min\tCH1\tCH2\tCH3\t", "\t" + f"{len(SIGNAL_TIMES_S)}\t" * len(BIOSIGNALS)]
    rows = pd.DataFrame({"min": (SIGNAL_TIMES_S / 60).round(3)} | BIOSIGNALS).round(5).assign(end="")
    body = rows.to_csv(sep="\t", header=False, index=False, decimal=decimal)
    path.write_text("\n".join([*header, body]), encoding="latin-1")
