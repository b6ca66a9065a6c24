"""The comparisons of the CogFormer and DrowsyDG-Phys papers."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import combinations

import pandas as pd

from takeover.models.data.corruption import Corruption
from takeover.models.evaluation.results import CrossValidationResult, build_score_table
from takeover.models.evaluation.sweeps.comparison import compare_variants, run_variants
from takeover.models.presets import PUBLISHED_TRAINING
from takeover.models.registry import CLASSICAL_BASELINES, GENERALIZATION_BASELINES, SEQUENCE_BASELINES
from takeover.models.training.context import TrainingContext

LOSS_HYPERPARAMETERS = {"GCE": "gce_q", "contrast": "contrast_weight", "centre": "centre_weight"}  # 0 disables each.
CORRUPTIONS = (
    *(Corruption("noise", relative_sd) for relative_sd in (0.1, 0.2, 0.3, 0.4, 0.5)),
    *(Corruption("missing", fraction) for fraction in (0.05, 0.1, 0.15, 0.2, 0.25)),
)


def sweep_baselines(context: TrainingContext, seed_count: int) -> pd.DataFrame:
    learners = (context.model, *CLASSICAL_BASELINES, *SEQUENCE_BASELINES, "majority_or_mean")
    return compare_variants(context, {learner: context.create_config(learner) for learner in learners}, seed_count)


def sweep_generalization(context: TrainingContext, seed_count: int) -> pd.DataFrame:
    """Each domain generalization method, on the same backbone."""
    variants = {"drowsydg": context.create_config("drowsydg"), "no method": context.create_config("cogformer")}
    variants |= {learner: context.create_config(learner) for learner in GENERALIZATION_BASELINES}
    return compare_variants(context, variants, seed_count)


def sweep_architecture(context: TrainingContext, seed_count: int) -> pd.DataFrame:
    """CogFormer's Table 2."""
    variants = {
        "whole": context.create_config(),
        "no aligned attention": context.create_config(aligned=False),
        "nor a stream for each signal": context.create_config(aligned=False, multi_stream=False),
    }
    return compare_variants(context, variants, seed_count)


def sweep_losses(context: TrainingContext, seed_count: int) -> pd.DataFrame:
    """DrowsyDG-Phys's Table 4."""
    variants = {}
    for enabled_losses in _iter_subsets(LOSS_HYPERPARAMETERS, min_size=0):
        overrides = {field: 0.0 for loss, field in LOSS_HYPERPARAMETERS.items() if loss not in enabled_losses}
        variants[" + ".join(enabled_losses) or "cross-entropy alone"] = context.create_config(**overrides)
    return compare_variants(context, variants, seed_count)


def sweep_signals(context: TrainingContext, seed_count: int) -> pd.DataFrame:
    """Every subset of the signals, without the `hrv` input."""
    variants = {
        " + ".join(signals).upper(): context.create_config().model_copy(update={"inputs": signals})
        for signals in _iter_subsets(context.dataset.schema.signals, min_size=1)
    }
    return compare_variants(context, variants, seed_count)


def sweep_windows(context: TrainingContext, seed_count: int, lengths_s: tuple[float, ...]) -> pd.DataFrame:
    """Windows of each length in `lengths_s`, which all end at the same times."""
    results: dict[str, list[CrossValidationResult]] = {}
    for window_s in lengths_s:
        variant = replace(context, window_s=window_s, spacing_s=max(lengths_s))
        results |= run_variants(variant, {f"{window_s:g} s": variant.create_config()}, seed_count)
    return build_score_table(variant.dataset, results, reference=next(iter(results)))


def sweep_robustness(context: TrainingContext, seed_count: int) -> pd.DataFrame:
    """Training with masking against training as published, on clean test windows and under each corruption."""
    configs = {
        "masked": context.create_config(masking=True),
        "as published": context.create_config(**PUBLISHED_TRAINING),
    }
    variants = {name: config.model_copy(update={"corruptions": CORRUPTIONS}) for name, config in configs.items()}
    clean_results = run_variants(context, variants, seed_count)

    def score_condition(
        results: dict[str, list[CrossValidationResult]], name: str, kind: str, amount: float
    ) -> pd.DataFrame:
        table = build_score_table(context.dataset, results, reference="masked")
        return table.assign(way=table["model"], model=table["model"] + f", {name}", distortion=kind, amount=amount)

    tables = [score_condition(clean_results, name="clean", kind="clean", amount=0.0)]
    for corruption in CORRUPTIONS:
        corrupted_results = {
            variant: [result.select_corruption(corruption.name) for result in results]
            for variant, results in clean_results.items()
        }
        tables.append(score_condition(corrupted_results, corruption.name, corruption.kind, corruption.amount))
    return pd.concat(tables, ignore_index=True)


def _iter_subsets(names: Collection[str], min_size: int) -> Iterator[tuple[str, ...]]:
    """Yield the subsets of `names`, largest first."""
    for size in range(len(names), min_size - 1, -1):
        yield from combinations(names, size)
