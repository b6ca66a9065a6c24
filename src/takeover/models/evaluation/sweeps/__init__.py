"""Runs and stores a sweep: a comparison of a model's variants."""

import json

import pandas as pd

from takeover.common.atomic_files import write_atomically
from takeover.common.errors import TakeoverError
from takeover.models.inference.staleness import compute_channel_digest, get_stream_roles
from takeover.models.registry import check_choice, get_model_spec
from takeover.models.training.context import TrainingContext
from takeover.study.table_writer import write_table

MAX_SEED_COUNT = 100


def check_sweep(model: str, kind: str, seed_count: int, split: str) -> None:
    """Raise TakeoverError if an argument of `takeover sweep` is invalid."""
    spec = get_model_spec(model)
    if not spec.sweeps:
        raise TakeoverError(f"The model {model} has no sweeps. Add `sweeps` to its ModelSpec.")
    check_choice(f"sweep of {model}", kind, list(spec.sweeps))
    check_choice(f"split of {model}", split, list(spec.dataset.splits))
    if not 1 <= seed_count <= MAX_SEED_COUNT:
        raise TakeoverError(f"seeds must be between 1 and {MAX_SEED_COUNT}, got {seed_count}.")


def run_sweep(context: TrainingContext, kind: str, seed_count: int) -> pd.DataFrame:
    """Write and return one row per variant, task and metric. `difference` and `p` compare with a reference variant."""
    table = context.spec.sweeps[kind].run(context, seed_count)
    if table.empty:
        raise TakeoverError(f"{context.study.raw_directory} has no labels or signals for the sweep {kind}.")
    table = table.rename(columns={"model": "variant"}).round(6).assign(synthetic=context.is_synthetic)
    metadata = {
        "kind": kind,
        "split": context.split,
        "seeds": seed_count,
        "seed": context.study.seed,
        "participants": context.participants,
        "label_digests": context.labels.column_digests,
        "settings": context.settings.model_dump(mode="json"),
        "stream_roles": get_stream_roles(context.study),
        "channel_digest": compute_channel_digest(context.study),
        "plugin_digest": context.plugin_digest,
    }
    stem = kind if context.split == "participants" else f"{kind}-{context.split}"
    metadata_path = context.model_directory / "sweeps" / f"{stem}.json"
    metadata_path.unlink(missing_ok=True)  # An interruption must not leave the new table with the old metadata.
    write_table(table, metadata_path.with_suffix(".csv"))
    with write_atomically(metadata_path) as temporary_path:
        temporary_path.write_text(json.dumps(metadata), encoding="utf-8")
    return table
