"""MUST on a simulated study: what can reach a prediction, and how training and sweeps run."""

import math
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from support.networks import randomize_parameters
from support.studies import load_recording, make_study
from takeover import workflows
from takeover.experiment.design.schedule import Trial
from takeover.experiment.virtual.participant_model import ParticipantModel
from takeover.models.data import builder
from takeover.models.data.dataset import Dataset, select_rows
from takeover.models.data.splits import Split, split_by_participant, split_by_scenario
from takeover.models.data.takeover_dataset import build_takeover_dataset
from takeover.models.evaluation.metrics import compute_scores
from takeover.models.evaluation.results import CrossValidationResult
from takeover.models.networks.must import Must
from takeover.models.registry import get_preset
from takeover.models.training import job_runner, loop
from takeover.models.training.config import TrainingConfig
from takeover.models.training.fold import FoldJob, run_fold
from takeover.workflows.context import open_study

pytestmark = pytest.mark.slow

TINY = get_preset("must", "short").with_overrides(epochs=2, warmup_epochs=2, joint_epochs=1)
MUST_CONFIG = TrainingConfig(learner="must", hyperparameters=TINY)
PLUGIN_SOURCE = """
from dataclasses import replace
from takeover.models.registry import MUST

LAB_MUST = replace(MUST, name="lab_must")
"""


@pytest.fixture(scope="module")
def context(tmp_path_factory):
    directory = make_study(
        tmp_path_factory.mktemp("models"),
        only_scenarios=["03_jaywalker", "07_accident", "11_red_light"],
        models={"preset": "short", "folds": 2},
    )
    workflows.simulate(directory, 5)
    return open_study(directory)


@pytest.fixture(scope="module")
def dataset(context):
    return build_dataset(context, context.load_cohort())


@pytest.fixture
def random_network(dataset):
    return randomize_parameters(Must(TINY, dataset.schema), sd=0.1)


def build_dataset(context, labels):
    return build_takeover_dataset(builder.DatasetRequest(context.study, labels, context.models, TINY))


def concatenate_predictions(predictions):
    return np.hstack(list(predictions.values()))


def test_prediction_does_not_depend_on_later_samples(context, dataset, random_network, monkeypatch):
    labels = context.load_cohort()
    labels = replace(labels, events=labels.events.query("participant == 'V01' and trial == 2"))
    event = labels.events.iloc[0]
    phase_ends_s = event["tor_time_s"] + np.cumsum([0, event["on_s"], event["after_s"]])

    def predict_with_noise_after(start_s):
        recording = load_recording(context.study.directory, "V01")
        for stream in recording.streams.values():
            if stream.spec.format != "string":
                is_later = stream.times_s > start_s
                stream.values[is_later] += np.random.default_rng(0).normal(size=stream.values[is_later].shape)
        monkeypatch.setattr(builder, "RunRecording", lambda _: recording)
        trial_dataset = build_dataset(context, labels)
        assert trial_dataset.index["moment"].tolist()[:3] == ["before", "on", "after"]
        assert trial_dataset.inputs["phase"].tolist()[:3] == [0, 1, 2]
        inputs = select_rows(dataset.inputs | trial_dataset.inputs, np.arange(3))
        return concatenate_predictions(loop.predict_arrays(random_network, inputs))

    expected = predict_with_noise_after(np.inf)
    for phase_index, end_s in enumerate(phase_ends_s):
        is_unchanged = (predict_with_noise_after(end_s) == expected).all(axis=1)
        assert is_unchanged.tolist() == [row <= phase_index for row in range(3)]
    assert (predict_with_noise_after(phase_ends_s[0] - 0.02)[0] != expected[0]).any()


@pytest.mark.parametrize(
    ("learner", "network_count"), [("must", 2), ("deeptake", 2), ("gradient_boosting", 0), ("scenario_mean", 0)]
)
def test_test_participant_affects_only_their_own_predictions(dataset, learner, network_count, monkeypatch):
    is_modified = dataset.participants == "V01"
    is_test = np.isin(dataset.participants, ["V01", "V02"])
    networks = []
    fit_network = loop.fit_network

    def record_network(network, *arguments):
        networks.append(network)
        return fit_network(network, *arguments)

    def modify_rows(arrays):
        modified = {name: values.copy() for name, values in arrays.items()}
        for values in modified.values():
            if values.ndim > 1:
                values[is_modified] = values[is_modified] * 3 + 1
        return modified

    monkeypatch.setattr(loop, "fit_network", record_network)
    split = Split(np.flatnonzero(~is_test), np.flatnonzero(is_test))
    job = FoldJob(TrainingConfig(learner=learner, hyperparameters=TINY), split)
    original = run_fold(dataset, job)
    modified = run_fold(replace(dataset, inputs=modify_rows(dataset.inputs), labels=modify_rows(dataset.labels)), job)

    assert len(networks) == network_count
    if networks:
        torch.testing.assert_close(networks[0].state_dict(), networks[1].state_dict(), rtol=0, atol=0)
    assert original.cutoffs
    np.testing.assert_equal([original.cutoffs, original.half_widths], [modified.cutoffs, modified.half_widths])
    differences = concatenate_predictions(original.predictions) != concatenate_predictions(modified.predictions)
    assert not differences[~is_modified[is_test]].any()
    assert differences.any() == (learner != "scenario_mean")


def test_ndrt_prediction_does_not_depend_on_scenario(dataset, random_network):
    inputs = select_rows(dataset.inputs, np.arange(8))
    first = loop.predict_arrays(random_network, inputs | {"scenario": np.full(8, 0)})
    second = loop.predict_arrays(random_network, inputs | {"scenario": np.full(8, 1)})
    np.testing.assert_array_equal(first["ndrt"], second["ndrt"])
    assert not np.array_equal(first["tot"], second["tot"])


@pytest.mark.parametrize("name", ["imu", "imu_at_tor", "ppg", "hrv", "vehicle"])
def test_predictions_are_finite_with_a_missing_input(dataset, random_network, name):
    inputs = select_rows(dataset.inputs, np.arange(8))
    predictions = loop.predict_arrays(random_network, inputs | {name: inputs[name] * np.nan})
    assert np.isfinite(concatenate_predictions(predictions)).all()


def test_scenario_split_tests_on_unseen_participants_and_scenarios(dataset):
    splits = split_by_scenario(dataset, 3, seed=0)
    assert sorted(np.concatenate([split.test_indices for split in splits])) == list(range(len(dataset.index)))
    for split in splits:
        for column in ("participant", "scenario"):
            values = dataset.index[column]
            assert set(values.iloc[split.train_indices]).isdisjoint(values.iloc[split.test_indices])


def test_variants_of_a_hazard_share_its_script(context):
    labels = context.load_cohort()
    events = labels.events.query("participant == 'V01'").assign(hazard=["cut_in-v1", "cut_in-v2", "door-v1"])
    index = build_dataset(context, replace(labels, events=events)).index.merge(events[["trial", "hazard"]])
    assert dict(zip(index["hazard"], index["script"], strict=True)) == {
        "cut_in-v1": "cut_in",
        "cut_in-v2": "cut_in",
        "door-v1": "door",
    }


@pytest.mark.parametrize("interrupted_fraction", [0.25, 0.5, 0.8])
def test_interrupted_training_resumes_to_the_same_result(dataset, tmp_path, monkeypatch, interrupted_fraction):
    job = FoldJob(MUST_CONFIG, split_by_participant(dataset, 5, seed=0)[0])
    compute_objective = Must.compute_objective

    def run_counting_steps(checkpoint_path=None, max_step_count=math.inf):
        step_count = 0

        def count_step(*arguments):
            nonlocal step_count
            if step_count >= max_step_count:
                raise KeyboardInterrupt
            step_count += 1
            return compute_objective(*arguments)

        monkeypatch.setattr(Must, "compute_objective", count_step)
        return run_fold(dataset, job, checkpoint_path), step_count

    monkeypatch.setattr(loop, "CHECKPOINT_INTERVAL_S", 0)
    expected, total_step_count = run_counting_steps()
    completed_step_count = round(interrupted_fraction * total_step_count)
    with pytest.raises(KeyboardInterrupt):
        run_counting_steps(tmp_path / "checkpoint", completed_step_count)
    resumed, resumed_step_count = run_counting_steps(tmp_path / "checkpoint")

    np.testing.assert_equal(vars(resumed), vars(expected))
    repeated_step_count = completed_step_count + resumed_step_count - total_step_count
    max_steps_per_epoch = math.ceil(len(job.split.train_indices) / TINY.batch)
    assert 0 <= repeated_step_count < max_steps_per_epoch


def make_ground_truth_dataset(dataset, has_effects):
    """Return TOTs and ratings of 29 virtual participants. `hrv` is their latent affect, and other inputs are noise."""
    participants = []
    tot_s = []
    arousal_classes = []
    affects = []
    for participant in range(29):
        model = ParticipantModel((3, participant), has_effects)
        for number in range(13):
            trial = Trial("main", number, "any", ("phone", "drink", "video")[number % 3])
            participants.append(participant)
            tot_s.append([model.sample_response(trial).tot_s or np.nan])
            arousal_classes.append([(model.sample_rating(trial, "vehicle", "before", False)[1] - 1) // 3])
            affects.append(model.compute_latent_affect(trial, "vehicle", "before", False))
    random_rows = np.random.default_rng(0).choice(len(dataset.index), len(participants))
    inputs = select_rows(dataset.inputs, random_rows) | {"hrv": np.float32(affects)}
    labels = {"tot": np.float32(tot_s), "tot_s": np.float32(tot_s), "arousal": np.float32(arousal_classes)}
    tasks = {name: dataset.tasks[name] for name in labels}
    return Dataset(pd.DataFrame({"participant": participants}), inputs, labels, tasks, dataset.scenarios)


@pytest.mark.parametrize("has_effects", [True, False])
def test_scores_exceed_chance_only_with_a_true_effect(dataset, has_effects):
    dataset = make_ground_truth_dataset(dataset, has_effects)
    splits = split_by_participant(dataset, 3, seed=0)
    result = CrossValidationResult(splits, [run_fold(dataset, FoldJob(MUST_CONFIG, split)) for split in splits])
    scores = {
        (name, score["metric"]): score
        for name, task in dataset.tasks.items()
        for score in compute_scores(task, [result.get_predictions(dataset, name)])
    }
    assert (scores["tot", "auc"]["ci_low"] > 0.5) == has_effects
    assert (scores["arousal", "auc"]["ci_low"] > 0.5) == has_effects
    assert scores["tot_s", "coverage"]["value"] == pytest.approx(0.9, abs=0.07)
    assert scores["arousal", "calibration_error"]["value"] < 0.12


@pytest.mark.parametrize(("label_sign", "expected_factor"), [(1, 0.9), (-1, 0.0)])
def test_shrink_heads_retains_only_a_head_that_reduces_validation_error(dataset, label_sign, expected_factor):
    torch.manual_seed(0)
    network = Must(get_preset("must", "short"), dataset.schema).eval().requires_grad_(False)
    inputs = {name: torch.tensor(values) for name, values in dataset.inputs.items()}
    network.fit_scales(inputs, {name: torch.tensor(values) for name, values in dataset.labels.items()})
    torch.nn.init.normal_(network.heads["tot_s"].weight, std=0.1)
    outputs = network(inputs)["tot_s"]
    labels = {name: torch.full(values.shape, torch.nan) for name, values in dataset.labels.items()}
    labels["tot_s"] = network.label_scales["tot_s"].restore_units(label_sign * outputs)
    network.shrink_heads_on_validation(inputs, labels)
    assert float(network(inputs)["tot_s"].norm() / outputs.norm()) == pytest.approx(expected_factor, abs=0.1)


def test_plugin_sweep_on_a_cluster_that_loses_a_worker_equals_a_local_one(context, tmp_path, monkeypatch):
    from distributed import LocalCluster

    directory = shutil.copytree(context.study.directory, tmp_path / "study")
    (directory / "lab_must.py").write_text(PLUGIN_SOURCE)
    with (directory / "study.yaml").open("a") as file:
        file.write("plugins: [lab_must.py]\n")
    write_result = job_runner.write_result
    killed_workers = []

    def run_sweep(**options):
        return workflows.sweep(directory, "personalisation", "lab_must", seeds=2, **options)

    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:

        def write_result_then_kill_worker(path, result):
            write_result(path, result)
            busy_addresses = [worker.address for worker in cluster.scheduler.workers.values() if worker.processing]
            if busy_addresses and not killed_workers:
                nanny = next(nanny for nanny in cluster.workers.values() if nanny.worker_address == busy_addresses[0])
                nanny.status = type(nanny.status).closing_gracefully  # Prevents a restart.
                nanny.process.process._process.kill()
                killed_workers.append(nanny)

        monkeypatch.setattr(job_runner, "write_result", write_result_then_kill_worker)
        remote_table = run_sweep(cluster=cluster.scheduler_address)
        assert (len(killed_workers), len(cluster.scheduler.workers)) == (1, 1)
    assert set(remote_table["variant"]) == {
        f"{learner} after {count}" for learner in ("lab_must", "scenario_mean") for count in (0, 1)
    }

    monkeypatch.setattr(job_runner, "run_in_parallel", None)  # Every result must come from the cache.
    pd.testing.assert_frame_equal(run_sweep(), remote_table)
    monkeypatch.undo()
    shutil.rmtree(directory / "derived" / "training")
    pd.testing.assert_frame_equal(run_sweep(), remote_table, check_exact=True)

    assert workflows.withdraw(directory, "V01") == ["the model lab_must"]
    assert not [*directory.glob("derived/training/**/*"), *directory.glob("models/lab_must/sweeps/*")]


@pytest.mark.parametrize(
    ("kind", "expected_variants"),
    [
        ("modalities", {"PPG", "IMU + vehicle + scenario"}),
        ("fusion", {"none", "film", "must"}),
        ("tot-schemes", {"median", "paper, majority"}),
    ],
)
def test_ablation_sweep_scores_each_variant(context, kind, expected_variants, monkeypatch):
    hyperparameters = TINY.with_overrides(epochs=1, warmup_epochs=1)
    monkeypatch.setattr("takeover.models.training.context.get_preset", lambda *_: hyperparameters)
    table = workflows.sweep(context.study.directory, kind, seeds=1)
    assert expected_variants <= set(table["variant"])
    assert table.query("metric == 'log_loss'")["value"].nunique() > 3
    assert table["p"].notna().any()
    assert table["p"].dropna().between(0, 1).all()
