"""Which blocks are wrongly zero or non-zero, allowing for problems with many solutions."""

from typing import NamedTuple

import numpy as np

from blockcvx._utils.arrays import Mask

from .judging import CONVERGED, Trial
from .measuring import NEGLIGIBLE

TIE_WIDTH = 1e-2  # a dual norm enclosed less tightly than this does not show a tie


class SupportComparison(NamedTuple):
    wrongly_zero: Mask
    wrongly_nonzero: Mask
    negligible: Mask
    matches: bool | None


def compare_supports(trial: Trial) -> SupportComparison:
    own, true = trial.answer.sizes, trial.reference.sizes
    # A tiny block is real if the solution has a block there that is about as tiny.
    present = (own > NEGLIGIBLE) | ((true > 0) & (own > true / 100) & (own < true * 100))
    wrongly_zero, zeros_settled = _needed(trial, ~present & (true > 0))
    wrongly_nonzero, others_settled = _excluded(trial, present & (true <= own / 100))
    matches = True if zeros_settled and others_settled and trial.converged.all() else None
    if wrongly_zero.any() or wrongly_nonzero.any():
        matches = False
    return SupportComparison(wrongly_zero, wrongly_nonzero, (own > 0) & ~present, matches)


def _needed(trial: Trial, lacking: Mask) -> tuple[Mask, bool]:
    """The `lacking` blocks, in each block column that cannot reach the optimum without them."""
    if not lacking.any():
        return lacking, True
    reference, absent = trial.reference, lacking | (trial.answer.sizes == 0)
    theta, bounds = trial.solve(~absent & np.isfinite(trial.problem.weights))
    proved = bounds > reference.objectives + reference.rounding
    gaps = trial.problem.preprocessed.duality_gaps(theta, trial.lam).gaps
    reached = np.array([gap.objective for gap in gaps])
    as_good = reached <= reference.objectives + reference.allowances(CONVERGED)
    return lacking & proved, bool((proved | as_good).all())


def _excluded(trial: Trial, extra: Mask) -> tuple[Mask, bool]:
    """The `extra` blocks whose dual norm is below its bound, so that every solution lacks them."""
    weights = trial.problem.weights
    forbidden, extra = extra & np.isinf(weights), extra & (weights > 0) & np.isfinite(weights)
    if not extra.any() or trial.lam == 0:
        return forbidden, True
    reference = trial.reference
    radii = reference.level_radii(trial.reference_gaps + reference.allowances(0.0))
    below = reference.levels + radii < trial.lam
    tied = radii <= TIE_WIDTH * trial.lam
    return forbidden | (extra & below), bool((below | tied)[extra].all())
