"""Which conventions are worth an audit, judged on the non-zero blocks of Θ alone.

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

from .conventions import Changes, Treatment, penalties, treatments, weightings
from .measuring import NEGLIGIBLE, Measurement

MOST_BLOCKS = 24


class Suspect(NamedTuple):
    """A convention, the λ that fits Θ best under it, and the relative miss at that λ."""

    treatment: Treatment
    penalty: Penalty
    weights: Floats
    changes: Changes
    lam: float
    misfit: float


def suspects(answer: Measurement) -> Iterator[Suspect]:
    """The first is the problem as it was given."""
    problem = answer.problem
    active = answer.sizes > NEGLIGIBLE
    rows = np.sort(problem.blocks.row_axis.members(np.flatnonzero(active.any(axis=1))))
    X, theta = problem.X[:, rows], answer.theta[rows]
    penalised = (problem.weights > 0) & np.isfinite(problem.weights)
    sample = _Sample(problem.blocks, np.where(active & penalised, answer.sizes, 0), rows)
    norms = list(penalties(problem))
    grids = [(w, w[sample.places], changes) for w, changes in weightings(problem)]
    for treatment, data_changes in treatments(problem):
        design = preprocess(
            X,
            problem.Y,
            fit_intercept=treatment.fit_intercept,
            standardize=treatment.standardize,
            sample_weight=treatment.sample_weight,
            constant_columns=problem.constant_columns[rows],
            precision=problem.precision[rows],
        )
        scaled = theta if treatment.left_scaled else design.from_user_units(theta)
        residual = design.Y - design.predict(np.arange(len(rows)), scaled)
        blocks = sample.stacks(scaled)
        pulls = sample.stacks(design.correlate(residual) / design.n_samples)
        alignment = sum(map(np.vdot, blocks, pulls))
        for penalty, norm_changes in norms:
            values = np.concatenate(list(map(penalty.value, blocks)))
            duals = np.concatenate(list(map(penalty.dual_norm, pulls)))
            for weights, own, weight_changes in grids:
                lam = float(alignment / (own @ values))
                misfit = float((duals / own).max() / lam - 1) if lam > 0 else np.inf
                changes = norm_changes + weight_changes + data_changes
                yield Suspect(treatment, penalty, weights, changes, lam, max(misfit, 0.0))


class _Sample:
    """The largest non-zero blocks, to be cut out of matrices that hold only `rows`."""

    def __init__(self, grid: Partition, sizes: Floats, rows: Indices) -> None:
        largest = np.argsort(-sizes, axis=None)[: min(np.count_nonzero(sizes), MOST_BLOCKS)]
        by_shape = defaultdict(list)
        for i, j in zip(*np.unravel_index(largest, sizes.shape), strict=True):
            members = rows.searchsorted(grid.row_axis.block(i))[:, None]
            entries = members * grid.col_axis.length + grid.col_axis.block(j)
            by_shape[entries.shape].append(((i, j), entries))
        self.places = tuple(np.array([at for group in by_shape.values() for at, _ in group]).T)
        self._entries = [np.stack([entries for _, entries in group]) for group in by_shape.values()]

    def stacks(self, matrix: Floats) -> list[Floats]:
        return [matrix.take(entries) for entries in self._entries]
