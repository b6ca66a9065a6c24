"""Local search that keeps a schedule close to balance at every participant count, not only after a whole cycle.

Costs are integers and the search is not random, so the result is the same on every machine.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np
import scipy

# Relative to the predecessor table. Models adjust for scenario, but only for the linear part of an order effect.
SCENARIO_WEIGHT = 4
POSITION_WEIGHT = 32
FACTOR_WEIGHT = 16
FIRST_POSITION_WEIGHT = 96  # The first takeover differs most from the others.
STEP_WEIGHT = 10**6  # of unequal step counts, in the last pass only
MAX_FIRST_ROUND_SIZE = 6  # A larger round, or one with over a third of the orders, unbalances the positions.
MAX_CELL_COUNT = 48  # With more combinations of levels, only each factor's own tables are optimized.
MAX_SWAP_COUNT = 128  # per iteration
ITERATION_BUDGET = 30_000  # limits the iterations per descent times the trials of all participants
PASS_COUNT = 3


class RowSwap(NamedTuple):
    """Copies `columns` of a participant's level codes from the rows `sources` to the rows `targets`."""

    targets: list[int]
    sources: list[int]
    columns: list[int]


class TrialLayout(NamedTuple):
    """The trials that get levels. Arrays have the shape (participants, trials), in the order of presentation."""

    rows: np.ndarray  # each trial's row in the participant's level codes, which have the shape (trials, factors)
    scenarios: np.ndarray
    block_levels: np.ndarray  # 0 outside blocks
    section_starts: list[int]  # the first row of each drive or block


class _Table(NamedTuple):
    cells: np.ndarray  # shape (candidates, participants, observations)
    cell_count: int
    weight: int


class _Objective(NamedTuple):
    """The cost of some participants' feature counts, with those of all others fixed."""

    linear: np.ndarray
    quadratic: np.ndarray
    other_counts: np.ndarray
    equalize_steps: bool


class LevelSearch:
    """Chooses each participant's level codes by coordinate descent.

    A feature f is one cell of a table of a factor's levels by position, scenario, predecessor or another factor. With
    c_f(n) its count among the first n of N participants, and w_f its weight, the cost is

        sum over n <= N of sum over f of w_f c_f(n)^2  +  N sum over f of w_f c_f(N)^2.

    A table's total is fixed, so its term is smallest if its counts are equal. The last term gives the complete table
    extra weight, because a cycle repeats it. The participants of the first round count as arriving together.
    """

    def __init__(self, sizes: list[int], layout: TrialLayout, swaps: Sequence[RowSwap]) -> None:
        self._sizes = sizes  # the level count of each factor
        self._layout = layout
        identity = np.arange(layout.rows.shape[1] * len(sizes)).reshape(-1, len(sizes))
        indices = np.tile(identity, (len(swaps), 1, 1))
        for swapped, (targets, sources, columns) in zip(indices, swaps, strict=True):
            swapped[np.ix_(targets, columns)] = identity[np.ix_(sources, columns)]
        self._swaps = indices[(indices != identity).any(axis=(1, 2))]  # as indices into flattened level codes
        tables = list(self._iter_tables(slice(1), np.zeros_like(identity)[None, None]))
        self._weights = np.concatenate([np.full(table.cell_count, table.weight) for table in tables])
        # Shifts preserve the step from one level to the next. Equal counts of the nonzero steps therefore give a
        # cycle exactly balanced predecessors. These are the pairs of features to compare; step tables come first.
        starts = np.cumsum([0, *sizes])
        pairs = [pair for start, end in pairwise(starts) for pair in combinations(range(start + 1, end), 2)]
        self._step_pairs = np.array(pairs, dtype=int).reshape(-1, 2)

    def optimize(self, initial: np.ndarray) -> np.ndarray:
        """Return improved level codes of shape (participants, trials, factors).

        `initial` is one base plus each shift in turn. If there are few shifts, the first participants keep a common
        base, so that each scenario meets each combination of levels once in that round.
        """
        codes = initial.copy()
        participant_count = len(codes)
        cell_count = math.prod(self._sizes)
        round_size = cell_count if cell_count <= min(participant_count // 3, MAX_FIRST_ROUND_SIZE) else 1
        units = [slice(0, round_size), *(slice(index, index + 1) for index in range(round_size, participant_count))]
        # The number of terms of the cost that include each unit. Two units are both in the smaller number.
        prefix_weights = np.array([2 * participant_count - members.start for members in units])
        counts = np.zeros((len(units), len(self._weights)), dtype=np.int64)  # Zeros make the first pass greedy.
        for pass_index in range(PASS_COUNT):
            is_last = pass_index == PASS_COUNT - 1  # It runs backwards: a late change affects the fewest prefixes.
            unit_indices = range(len(units))
            for index in reversed(unit_indices) if is_last else unit_indices:
                members = units[index]
                counts[index] = 0
                linear = 2 * self._weights * (np.minimum(prefix_weights, prefix_weights[index]) @ counts)
                objective = _Objective(linear, prefix_weights[index] * self._weights, counts.sum(axis=0), is_last)
                codes[members] = self._descend(members, codes[members], objective)
                counts[index] = self._count_features(members, codes[None, members])[0]
        return codes

    def order_shifts(self, codes: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        """Reorder `shifts`, of shape (cells, factors), so that each repetition of `codes` offsets the earlier ones."""
        if len(shifts) > MAX_CELL_COUNT:
            return shifts
        counts = self._count_features(slice(None), (codes + shifts[:, None, None]) % self._sizes)
        order = [0]
        remaining = list(range(1, len(shifts)))
        while remaining:
            costs = (counts[order].sum(axis=0) + counts[remaining]) ** 2 @ self._weights
            order.append(remaining.pop(np.argmin(costs)))
        return shifts[order]

    def _descend(self, members: slice, codes: np.ndarray, objective: _Objective) -> np.ndarray:
        """Return the level codes of `members` after a steepest descent on `objective`, within ITERATION_BUDGET."""
        base = codes[0]
        shifts = codes[:, :1] - base[0]
        stride = max(math.ceil(len(self._swaps) / MAX_SWAP_COUNT), 1)
        for iteration in range(math.ceil(ITERATION_BUDGET / self._layout.rows.size)):
            swapped = base.ravel()[self._swaps[iteration % stride :: stride]]
            bases = np.concatenate([[base, *self._iter_relabelings(base)], swapped])
            unevenness = self._compute_unevenness(bases)
            bases = bases[unevenness <= unevenness[0]]
            candidates = (bases[:, None] + shifts) % self._sizes
            counts = self._count_features(members, candidates)
            costs = counts @ objective.linear + counts**2 @ objective.quadratic
            if objective.equalize_steps:
                steps = (counts + objective.other_counts)[:, self._step_pairs]
                costs += STEP_WEIGHT * (np.diff(steps) ** 2).sum(axis=(1, 2))
            best = np.argmin(costs)
            base = bases[best]
            if best == 0:
                break
        return np.mod(base + shifts, self._sizes)

    def _compute_unevenness(self, bases: np.ndarray) -> np.ndarray:
        """Return each candidate's sum of squared level counts within sections."""
        counts = np.add.reduceat(
            bases[..., None] == np.arange(max(self._sizes)), self._layout.section_starts, axis=1, dtype=int
        )
        return np.asarray((counts**2).sum(axis=(1, 2, 3)))

    def _iter_relabelings(self, base: np.ndarray) -> Iterator[np.ndarray]:
        for column, size in enumerate(self._sizes):
            for labels in _iter_transpositions(np.arange(size)):
                relabeled = base.copy()
                relabeled[:, column] = labels[base[:, column]]
                yield relabeled

    def _iter_tables(self, members: slice, candidates: np.ndarray) -> Iterator[_Table]:
        presented = np.take_along_axis(candidates, self._layout.rows[None, members, :, None], axis=2)
        factors = list(zip(np.moveaxis(presented, -1, 0), self._sizes, strict=True))
        positions = np.arange(presented.shape[2])
        strata = [(self._layout.scenarios, SCENARIO_WEIGHT), (self._layout.block_levels, FACTOR_WEIGHT)]
        for levels, size in factors:
            yield _Table(np.diff(levels) % size, size, 0)
        for levels, size in factors:
            if size > 1:
                yield _Table(positions * size + levels, len(positions) * size, POSITION_WEIGHT)
                yield _Table(levels[..., :1], size, FIRST_POSITION_WEIGHT - POSITION_WEIGHT)
                for stratum, weight in strata:
                    yield _Table(stratum[members] * size + levels, int(stratum.max() + 1) * size, weight)
                yield _Table(levels[..., :-1] * size + levels[..., 1:], size**2, 1)
        for (first, first_size), (second, second_size) in combinations(factors, 2):
            if first_size > 1 and second_size > 1:
                yield _Table(first * second_size + second, first_size * second_size, FACTOR_WEIGHT)
        cell_count = math.prod(self._sizes)
        if max(self._sizes) < cell_count <= MAX_CELL_COUNT:
            cells = np.ravel_multi_index([levels for levels, _ in factors], self._sizes)
            yield _Table(positions * cell_count + cells, len(positions) * cell_count, 1)

    def _count_features(self, members: slice, candidates: np.ndarray) -> np.ndarray:
        """Return the counts of all tables side by side, shape (candidates, features)."""
        features = []
        feature_count = 0
        for table in self._iter_tables(members, candidates):
            features.append(feature_count + table.cells)
            feature_count += table.cell_count
        flat = np.concatenate(features, axis=2) + feature_count * np.arange(len(candidates))[:, None, None]
        return np.bincount(flat.ravel(), minlength=feature_count * len(candidates)).reshape(len(candidates), -1)


def count_transitions(levels: np.ndarray, level_count: int) -> np.ndarray:
    """Return counts by (predecessor, level) over all shifts of `levels`, which has the shape (participants, trials)."""
    step_counts = np.bincount((np.diff(levels) % level_count).ravel(), minlength=level_count)
    return scipy.linalg.circulant(step_counts).T


def balance_labels(transitions: np.ndarray) -> Iterator[np.ndarray]:
    """Yield a permutation of the levels for each cycle after the first, which evens out the total of `transitions`."""
    total = transitions.copy()
    labels = np.arange(len(transitions))

    def compute_overlap(candidate: np.ndarray) -> int:
        return int((total[np.ix_(candidate, candidate)] * transitions).sum())

    while True:
        best = min([labels, *_iter_transpositions(labels)], key=compute_overlap)
        if best is labels:  # a local minimum
            total[np.ix_(labels, labels)] += transitions
            yield labels
        labels = best


def _iter_transpositions(labels: np.ndarray) -> Iterator[np.ndarray]:
    for first, second in combinations(range(len(labels)), 2):
        swapped = labels.copy()
        swapped[[first, second]] = labels[[second, first]]
        yield swapped
