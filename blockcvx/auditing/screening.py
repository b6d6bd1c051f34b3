"""Which conventions are worth an audit, judged on the non-zero blocks of Θ alone.

At a solution ⟨Θ_i, X_iᵀR⟩ = dλ·w_i‖Θ_i‖, which gives λ, and no ‖X_iᵀR‖_* exceeds dλ·w_i.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..partition import Partition
from ..penalties import Penalty
from ..reductions import standard_design
from ..validation import Floats
from .conventions import Changes, Treatment, penalties, treatments, weightings
from .measuring import NEGLIGIBLE, Measurement


class Suspect(NamedTuple):
    """A convention, the λ that fits Θ best under it, and the relative miss at that λ."""

    treatment: Treatment
    penalty: Penalty
    weights: Floats
    changes: Changes
    lam: float
    misfit: float


def suspects(answer: Measurement) -> Iterator[Suspect]:
    problem, axis = answer.problem, answer.problem.blocks.row_axis
    active = answer.sizes > NEGLIGIBLE
    blocks = np.flatnonzero(active.any(axis=1))
    rows, grid = axis.members(blocks), Partition(axis.select(blocks), problem.blocks.col_axis)
    X, theta = problem.X[:, rows], answer.theta[rows]
    counted = (active & (problem.weights > 0) & np.isfinite(problem.weights))[blocks]
    norms = list(penalties(problem))
    grids = [(w, w[blocks][counted], changes) for w, changes in weightings(problem)]
    for treatment, data_changes in treatments(problem):
        design = standard_design(
            X,
            problem.Y,
            fit_intercept=treatment.fit_intercept,
            standardize=treatment.standardize,
            sample_weight=treatment.sample_weight,
        )
        scaled = theta if treatment.left_scaled else design.from_user_units(theta)
        residual = design.Y - design.predict(np.arange(len(rows)), scaled)
        pull = design.correlate(residual) / design.n_samples
        alignment = grid.per_block(lambda stack: stack.sum(axis=(1, 2)), pull * scaled)[counted]
        for penalty, norm_changes in norms:
            values = grid.per_block(penalty.value, scaled)[counted]
            duals = grid.per_block(penalty.dual_norm, pull)[counted]
            for weights, own, weight_changes in grids:
                lam = float(alignment.sum() / (own @ values))
                misfit = float((duals / own).max() / lam - 1) if lam > 0 else np.inf
                changes = norm_changes + weight_changes + data_changes
                yield Suspect(treatment, penalty, weights, changes, lam, max(misfit, 0.0))
