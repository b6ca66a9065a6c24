"""The inputs of one size. Each is created when a row first needs it."""

import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from benchmarks.cohort import copy_cohort
from benchmarks.timers import Measurement, measure_command
from support.gaze_files import make_gaze_deg
from support.known_physiology import make_ecg, make_response
from support.paths import REPOSITORY_ROOT
from support.studies import make_study
from support.synthetic import PPG_RATE_HZ, make_synthetic_ppg
from support.virtual_gaze import make_gaze_study
from takeover import workflows

TYPICAL_PARTICIPANT_COUNT = 29
GAZE_ORIGINAL_COUNT = 2
SESSION_MINUTES_PER_PARTICIPANT = 2  # A typical size is then one session of an hour.
GAZE_RATE_HZ = 200
SACCADE_INTERVAL_S = 0.4
BEAT_INTERVAL_S = 0.8
BREATH_INTERVAL_S = 4.0
TOR_INTERVAL_S = 100
PLUGIN_PATH = REPOSITORY_ROOT / "docs/examples/linear_estimator.py"

type Row = Callable[[Workspace], Measurement]


@dataclass
class Workspace:
    """A study that `directory` already holds is used again.

    Attributes:
        cohort_directory: The study whose participants are copied. They are simulated if it does not exist.
    """

    directory: Path
    participant_count: int
    cohort_directory: Path

    @property
    def output_path(self) -> Path:
        return self.directory / "out.csv"

    @property
    def session_duration_s(self) -> int:
        return 60 * SESSION_MINUTES_PER_PARTICIPANT * self.participant_count

    def create_directory(self) -> Path:
        """Return a new, empty directory."""
        return Path(tempfile.mkdtemp(dir=self.directory))

    @cached_property
    def study_directory(self) -> Path:
        """A study of the default design, which trains the short preset in two folds and has an estimator plugin."""
        directory = self.directory / "study"
        if not self.cohort_directory.exists():
            workflows.simulate(make_study(self.cohort_directory), TYPICAL_PARTICIPANT_COUNT)
        if not directory.exists():
            copy_cohort(self.cohort_directory, directory, self.participant_count)
            shutil.copy(PLUGIN_PATH, directory)
            settings_path = directory / "study.yaml"
            settings = yaml.safe_load(settings_path.read_bytes())
            settings |= {"models": {"preset": "short", "folds": 2}, "plugins": [PLUGIN_PATH.name]}
            settings_path.write_text(yaml.safe_dump(settings, sort_keys=False))
        return directory

    @cached_property
    def labelled_directory(self) -> Path:
        measure_command("label", self.study_directory)
        return self.study_directory

    @cached_property
    def trained_directory(self) -> Path:
        if not (self.labelled_directory / "models/must").exists():
            measure_command("train", self.study_directory)
        return self.study_directory

    def create_gaze_study(self) -> Path:
        """Return a study of the default design with an eye tracker and a wheel sensor."""
        source_directory = self.directory.parent / "gaze-cohort"
        if not source_directory.exists():
            workflows.simulate(make_gaze_study(source_directory), GAZE_ORIGINAL_COUNT)
        directory = self.create_directory() / "study"
        copy_cohort(source_directory, directory, self.participant_count)
        return directory

    @cached_property
    def gaze_deg(self) -> np.ndarray:
        """One session's gaze at GAZE_RATE_HZ, shape (samples, 2), with a blink each minute."""
        minute_deg = make_gaze_deg(np.arange(60 * GAZE_RATE_HZ) / GAZE_RATE_HZ, np.arange(0.2, 60, SACCADE_INTERVAL_S))
        minute_deg[-GAZE_RATE_HZ // 10 :] = np.nan
        gaze_deg = np.tile(minute_deg, (self.session_duration_s // 60, 1))
        return gaze_deg + np.random.default_rng(0).normal(0, 0.03, gaze_deg.shape)

    @cached_property
    def biosignals(self) -> pd.DataFrame:
        """One session's `ppg`, `ecg`, `eda` and `resp` at PPG_RATE_HZ."""
        times_s = np.arange(self.session_duration_s * PPG_RATE_HZ) / PPG_RATE_HZ
        signals = pd.DataFrame(
            {
                "ecg": make_ecg(times_s, np.arange(1, self.session_duration_s, BEAT_INTERVAL_S)),
                "eda": 5 + make_response(times_s % 30, 5, 0.3),
                "resp": np.sin(2 * np.pi * times_s / BREATH_INTERVAL_S),
            }
        )
        signals += np.random.default_rng(0).normal(0, 0.002, signals.shape)
        return signals.assign(ppg=make_synthetic_ppg(self.session_duration_s / 60))

    @cached_property
    def session_paths(self) -> tuple[Path, Path]:
        """The files of `biosignals` and of their events, for `takeover import`."""
        signals_path, events_path = self.directory / "session.parquet", self.directory / "session-events.csv"
        self.biosignals.to_parquet(signals_path)
        tor_s = np.arange(TOR_INTERVAL_S, self.session_duration_s - 10, TOR_INTERVAL_S)
        events = pd.DataFrame({"scenario": "works", "tor_s": tor_s, "takeover_s": tor_s + 2, "reengage_s": tor_s + 10})
        events.to_csv(events_path, index=False)
        return signals_path, events_path

    def create_imported_study(self) -> Path:
        """Return a study whose only participant, P01, has the session of `session_paths`."""
        directory = make_study(self.create_directory())
        signals_path, events_path = self.session_paths
        measure_command("import", directory, "P01", signals_path, "--events", events_path, "--rate", PPG_RATE_HZ)
        return directory
