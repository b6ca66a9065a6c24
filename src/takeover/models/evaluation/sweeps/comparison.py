"""Runs variants of a model with several seeds, on the same folds."""

import pandas as pd

from takeover.models.evaluation.results import CrossValidationResult, build_score_table
from takeover.models.training.config import TrainingConfig
from takeover.models.training.context import TrainingContext


def run_variants(
    context: TrainingContext, variants: dict[str, TrainingConfig], seed_count: int
) -> dict[str, list[CrossValidationResult]]:
    """Return each variant's results, one per seed. `context` cannot build another dataset afterwards."""
    context.release_frames()
    plans = {
        (name, offset): (config.model_copy(update={"seed": config.seed + offset}), context.splits)
        for name, config in variants.items()
        for offset in range(seed_count)
    }
    results = context.run_plans(plans, f"Comparing {len(variants)} variants of {context.model}")
    return {name: [results[name, offset] for offset in range(seed_count)] for name in variants}


def compare_variants(context: TrainingContext, variants: dict[str, TrainingConfig], seed_count: int) -> pd.DataFrame:
    """Return the variants' scores, each tested against the first variant's."""
    reference = next(iter(variants), None)
    return build_score_table(context.dataset, run_variants(context, variants, seed_count), reference)
