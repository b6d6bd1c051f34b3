"""How well Θ fits the optimality conditions under each convention, on its non-zero blocks alone.

At a solution ⟨Θ_i, X_iᵀR⟩ = dλ·w_i‖Θ_i‖, which gives λ, and no ‖X_iᵀR‖_* exceeds dλ·w_i.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from blockcvx._utils.arrays import Floats, Indices
from blockcvx.core.partition import Partition
from blockcvx.core.preprocessing import preprocess
from blockcvx.penalties import Penalty

from .conventions import Changes, Preprocessing, penalties, preprocessings, weightings
from .evaluation import Evaluation

MOST_BLOCKS = 24


class Hypothesis(NamedTuple):
    """A problem that Θ may solve.

    Attributes:
        changes: how it differs from the problem as given, λ aside.
        lam: the λ that fits Θ best.
        kkt_residual: the share by which the largest dual norm exceeds that λ.
    """

    preprocessing: Preprocessing
    penalty: Penalty
    weights: Floats
    changes: Changes
    lam: float
    kkt_residual: float


def hypotheses(answer: Evaluation) -> Iterator[Hypothesis]:
    """One for each combination of conventions. The first is the problem as it was given."""
    problem = answer.problem
    rows = np.sort(problem.blocks.row_axis.members(np.flatnonzero(answer.support.any(axis=1))))
    X = problem.X[:, rows]
    theta = answer.theta[rows]
    penalised = (problem.weights > 0) & np.isfinite(problem.weights)
    effects = np.where(answer.support & penalised, answer.effects, 0)
    largest = _LargestBlocks(problem.blocks, effects, rows)
    all_penalties = list(penalties(problem))
    all_weightings = list(weightings(problem))
    for preprocessing, data_changes in preprocessings(problem):
        design = preprocess(
            X,
            problem.Y,
            fit_intercept=preprocessing.fit_intercept,
            standardize=preprocessing.standardize,
            sample_weight=preprocessing.sample_weight,
            constant_columns=problem.constant_columns[rows],
            precision=problem.precision[rows],
        )
        scaled = theta if preprocessing.theta_is_scaled else design.from_user_units(theta)
        blocks = largest.stacks(scaled)
        correlations = largest.stacks(design.correlate(design.residual(scaled)) / design.n_samples)
        inner_product = sum(map(np.vdot, blocks, correlations))
        for penalty, penalty_changes in all_penalties:
            norms = np.concatenate([penalty.value(stack) for stack in blocks])
            dual_norms = np.concatenate([penalty.dual_norm(stack) for stack in correlations])
            for weights, weight_changes in all_weightings:
                block_weights = weights[largest.places]
                lam = float(inner_product / (block_weights @ norms))
                excess = float((dual_norms / block_weights).max() / lam - 1) if lam > 0 else np.inf
                yield Hypothesis(
                    preprocessing,
                    penalty,
                    weights,
                    changes=penalty_changes + weight_changes + data_changes,
                    lam=lam,
                    kkt_residual=max(excess, 0.0),
                )


class _LargestBlocks:
    """The blocks of largest effect, to be cut out of matrices that hold only `rows`.

    Attributes:
        places: their index into a p̄×r̄ array, in the order of `stacks`.
    """

    def __init__(self, grid: Partition, effects: Floats, rows: Indices) -> None:
        largest = np.argsort(-effects, axis=None)[: min(np.count_nonzero(effects), MOST_BLOCKS)]
        by_shape = defaultdict(list)
        for i, j in zip(*np.unravel_index(largest, effects.shape), strict=True):
            members = rows.searchsorted(grid.row_axis.block(i))[:, None]
            entries = members * grid.col_axis.length + grid.col_axis.block(j)
            by_shape[entries.shape].append(((i, j), entries))
        self.places = tuple(np.array([at for group in by_shape.values() for at, _ in group]).T)
        self._entries = [np.stack([entries for _, entries in group]) for group in by_shape.values()]

    def stacks(self, matrix: Floats) -> list[Floats]:
        """Those blocks of `matrix`, as one stack for each shape."""
        return [matrix.take(entries) for entries in self._entries]
