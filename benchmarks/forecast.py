"""Scores the rolling forecast on the second half of a study's participants, after fitting it to the first half.

Usage: python -m benchmarks.forecast STUDY_DIRECTORY
"""

import sys

import numpy as np
import pandas as pd

from benchmarks.timers import CpuTimer
from takeover.labeling.run_recording import RunRecording
from takeover.models.forecast.dataset import build_forecast_dataset
from takeover.models.forecast.stored import has_forecast, load_forecast
from takeover.models.forecast.training import cross_validate_forecast, score_forecasts
from takeover.study.directory import Study
from takeover.workflows.context import open_study

SEED = 1


def print_latency(study: Study, index: pd.DataFrame) -> None:
    """Print the CPU time of one forecast, over the takeovers of the first participant's last run."""
    participant = index["participant"].iloc[0]
    recording = RunRecording(study.list_runs(participant)[-1].recording_path)
    forecast = load_forecast(study.models_directory / "forecast")
    times_s = index.loc[index["participant"] == participant, "time_s"]
    with CpuTimer() as timer:
        for time_s in times_s:
            forecast.predict_row(time_s, recording.markers, recording.ego, recording.actors)
    print(f"One forecast: {1000 * timer.duration_s / len(times_s):.1f} ms")


def main(study_directory: str) -> None:
    context = open_study(study_directory)
    dataset = build_forecast_dataset(context.study, context.load_cohort())
    names = np.unique(dataset.participants)
    is_test = np.isin(dataset.participants, names[len(names) // 2 :])
    scores = score_forecasts(dataset, cross_validate_forecast(dataset, [is_test], SEED), is_test.astype(int))
    print(scores.round(3).to_string(index=False))
    rmse_s = scores[scores["metric"] == "rmse"].set_index("model")["value"]
    print(f"RMSE is {1 - rmse_s['forecast'] / rmse_s.drop('forecast').min():.0%} under the best baseline's")
    if has_forecast(context.study):
        print_latency(context.study, dataset.index)


if __name__ == "__main__":
    main(sys.argv[1])
