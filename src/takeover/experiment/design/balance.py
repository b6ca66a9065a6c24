"""Measures the balance that a trial table achieves, whether planned or recorded."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy


class Balance(NamedTuple):
    """The cross-tabulation of `factor` with `against`."""

    factor: str
    against: str  # position, predecessor, scenario, another factor, or "X order" for a between-participant factor
    spread: int  # largest count difference between two levels of factor, at one value of against; 0 is exact balance
    cramers_v: float  # 0 if independent, 1 if one determines the other
    confounded: bool  # some contrast of factor can only be estimated across different values of against


def compute_balance(trials: pd.DataFrame, factors: Sequence[str], participant: str = "participant") -> pd.DataFrame:
    """Return a `Balance` row for each comparison of `scenario` and `factors`. Constant columns are skipped.

    `trials` has one row per trial, with the columns `participant`, `trial` (the position), `scenario` and `factors`.
    """
    varying = [name for name in dict.fromkeys(["scenario", *factors]) if trials[name].nunique() > 1]
    table = trials[[participant, "trial", *varying]].reset_index(drop=True)
    table = table.astype(dict.fromkeys(varying, object))
    within = [name for name in varying if table.groupby(participant)[name].nunique().max() > 1]
    previous = table[[participant, "trial"]].merge(
        table.assign(trial=table["trial"] + 1).drop_duplicates([participant, "trial"]), how="left"
    )
    rows = []
    for name in varying:
        if table["trial"].nunique() > 1:
            rows.append(_compare(name, "position", table[name], [table["trial"]]))
        if name in within:
            rows.append(_compare_predecessors(name, table[name], previous[name]))
        else:
            rows += [_compare(name, f"{other} order", table[name], [table["trial"], table[other]]) for other in within]
    rows += [_compare(second, first, table[second], [table[first]]) for first, second in combinations(varying, 2)]
    rows.sort(key=lambda row: varying.index(row.factor))
    balance = pd.DataFrame(rows, columns=list(Balance._fields))
    return balance.astype({"spread": int, "cramers_v": float, "confounded": bool})


def describe_balance(balance: pd.DataFrame) -> str:
    """Summarize a `compute_balance` table in a few sentences."""
    if balance.empty:
        return "No factor varies."
    inexact = balance[balance["spread"] > 0]
    if inexact.empty:
        return "Exactly balanced: " + "; ".join(_list_comparisons(balance, "{factor} against {against}")) + "."
    sentences = []
    if confounded := _list_comparisons(inexact[inexact["confounded"]], "{factor} with {against}"):
        sentences.append(f"Confounded: {'; '.join(confounded)}.")
    for spread, rows in balance[~balance["confounded"]].groupby("spread"):
        label = f"Counts differ by up to {spread}" if spread else "Exactly balanced"
        sentences.append(f"{label}: {'; '.join(_list_comparisons(rows, '{factor} against {against}'))}.")
    return " ".join(sentences)


def _list_comparisons(balance: pd.DataFrame, template: str) -> list[str]:
    return [
        template.format(factor=factor, against=", ".join(rows["against"]))
        for factor, rows in balance.groupby("factor", sort=False)
    ]


def _count_pairs(levels: pd.Series, strata: list[pd.Series]) -> pd.DataFrame:
    """Return counts with a row per stratum and a column per level. Rows with a missing value are not counted."""
    return levels.groupby([*strata, levels]).size().unstack(fill_value=0)


def _compare(factor: str, against: str, levels: pd.Series, strata: list[pd.Series]) -> Balance:
    counts = _count_pairs(levels, strata).to_numpy()
    if counts.size == 0:
        return Balance(factor, against, 0, 0.0, False)
    component_count = scipy.sparse.csgraph.connected_components(counts.T @ counts, return_labels=False)
    return Balance(factor, against, int(np.ptp(counts, axis=1).max()), _compute_cramers_v(counts), component_count > 1)


def _compare_predecessors(factor: str, levels: pd.Series, predecessors: pd.Series) -> Balance:
    """Repeats of a level are compared only with each other: an order without repeats can still be balanced."""
    names = levels.dropna().unique()
    table = _count_pairs(levels, [predecessors])
    counts = table.reindex(index=names, columns=names, fill_value=0).to_numpy()
    spread = max(np.ptp(counts[~np.eye(len(names), dtype=bool)]), np.ptp(counts.diagonal()))
    confounded = bool(spread) and len(names) > 2 and np.count_nonzero(counts, axis=0).max() == 1
    return Balance(factor, "predecessor", int(spread), _compute_cramers_v(table.to_numpy()), bool(confounded))


def _compute_cramers_v(counts: np.ndarray) -> float:
    return float(scipy.stats.contingency.association(counts)) if min(counts.shape) > 1 else 0.0
