"""τ*: the least, over all multipliers of (41b), of the largest ratio ‖S̃_i‖_*/w_i off the support.

It is also the least τ at which the whole problem, with the inactive weights times τ, has the
restricted optimum. So a solve at any τ gives either a multiplier, and with it an upper bound, or a
better Θ, and with it a lower bound. The witness succeeds if τ* < 1.
"""

import warnings
from typing import NamedTuple

import numpy as np

from blockcvx._utils.arrays import Floats, Mask
from blockcvx.errors import ConvergenceWarning
from blockcvx.modeling.conic import ConicStatus

from .minimum import USABLE_ERROR, Minimum, minimise, require_solution
from .subproblem import Answer, Subproblem

MAX_SOLVES = 40
LEAST_STEP = 3  # in multiples of a ratio's error: a smaller step of τ changes no objective
LAMBDA_MAX_PRECISION = 1e-7
ROUNDING_SHARE = 1e-6  # of its error: a smaller λ_max is zero
CLEARLY_BELOW = 1e-4  # a score this share below its τ shows that τ* is lower still
SHRINK = 8  # τ falls by this factor until there is a lower bound
_INACCURATE = (
    "λ_max may be far off, as the solver did not converge with every penalised block at zero: "
    "centre the data, and remove any huge values"
)


class Multiplier(NamedTuple):
    """One multiplier, with the ratio of each inactive block and its error; zero on the others."""

    answer: Answer
    ratios: Floats
    errors: Floats

    @property
    def score(self) -> float:
        return float(self.ratios.max())

    @property
    def bounds(self) -> tuple[Floats, Floats]:
        with np.errstate(invalid="ignore"):
            return np.fmax(self.ratios - self.errors, 0.0), self.ratios + self.errors

    @property
    def lower(self) -> float:
        """The least that the score can be, for this multiplier."""
        return float(self.bounds[0].max())

    @property
    def upper(self) -> float:
        return float(self.bounds[1].max())


class MultiplierSearch:
    """Bounds on τ* for one support at one λ. It starts with the restricted solve.

    Args:
        for_verdict: whether the errors must be safe, which takes a second solve for each.

    Attributes:
        inactive: the blocks outside the support that may be non-zero.
        restricted: the solution on the support.
        best: the multiplier of least score so far; None if the restricted solve has none.
    """

    def __init__(
        self, subproblem: Subproblem, lam: float, support: Mask, for_verdict: bool = True
    ) -> None:
        self._for_verdict = for_verdict
        self.subproblem = subproblem
        self.support = support
        self.inactive = ~support & np.isfinite(subproblem.weights)
        self._thresholds = subproblem.thresholds(lam)
        self.restricted = minimise(subproblem, subproblem.thresholds(lam, support), first=support)
        self.best = None
        if self.restricted.answer.is_solved:
            self.best = self._multiplier_of(self.restricted.answer)
        self._tried_up_to = 0.0  # no τ up to this one has given a multiplier
        self._least_score = np.inf  # also of multipliers too inaccurate to be the best
        self._guess: float | None = None
        self._working = support

    @property
    def upper(self) -> float:
        return np.inf if self.best is None else self.best.upper

    def _multiplier_of(self, answer: Answer, blocks: Mask | None = None) -> Multiplier:
        blocks = self.inactive if blocks is None else blocks
        has_ratio = blocks & (self._thresholds > 0)
        thresholds = np.where(has_ratio, self._thresholds, 1.0)
        no_ratio = np.where(blocks, np.inf, 0.0)  # at λ = 0
        ratios = np.where(has_ratio, answer.dual_norms(has_ratio) / thresholds, no_ratio)
        bounds = answer.measured_errors(has_ratio) if self._for_verdict else answer.dual_norm_errors
        errors = np.where(has_ratio, bounds / thresholds, no_ratio)
        return Multiplier(answer, ratios, errors)

    def ratio_bounds(self, answer: Answer, blocks: Mask) -> tuple[Floats, Floats]:
        """On the ratios of an answer's multiplier in these blocks, be they active or not."""
        return self._multiplier_of(answer, blocks).bounds

    def solve_at(self, tau: float) -> Minimum:
        """Solve the whole problem with the inactive weights times τ, and update the bounds."""
        thresholds = np.where(self.inactive, tau, 1.0) * self._thresholds
        whole = minimise(self.subproblem, thresholds, first=self._working)
        answer = whole.answer
        self._guess = None
        if self.best is None or self.subproblem.loss.is_smooth:
            return whole
        if not answer.is_solved:  # a valid model can be unbounded at a τ below τ*
            self._tried_up_to = max(self._tried_up_to, tau)
            return whole
        self._working = np.isfinite(answer.thresholds)
        improvement = answer.improvement_on(self.restricted.answer)
        if improvement > 0:
            # This Θ stays better until τ has risen by its improvement over its inactive penalty.
            penalty = float(self._thresholds[self.inactive] @ answer.penalty_values[self.inactive])
            rise = improvement / penalty if penalty > 0 else np.inf
            self._tried_up_to = max(self._tried_up_to, tau + rise)
            self._guess = tau + 2 * rise  # exact where the objective is quadratic
        elif (found := self._multiplier_of(answer)).upper < self.best.lower:
            self.best = found
        elif found.score < min(self.best.lower, tau * (1 - CLEARLY_BELOW)):
            self._least_score = min(self._least_score, found.score)
        return whole

    def narrow(self, precision: float, least_scale: float = 0.0, goal: float = -np.inf) -> None:
        """Lower the best score to within `precision` of τ*, or until `upper` is below `goal`.

        The precision is relative to the score, or to `least_scale` if that is larger.
        """
        if self.subproblem.loss.is_smooth:
            return
        is_first = True
        for _ in range(MAX_SOLVES):
            best = self.best
            if best is None or not best.upper < np.inf or best.upper < goal:
                return
            step = max(
                precision * max(best.score, least_scale), LEAST_STEP * (best.score - best.lower)
            )
            low = self._tried_up_to
            score = min(best.score, self._least_score)
            high = score - step
            if high <= low:
                return
            if is_first:  # this confirms the only multiplier, if there is only one
                tau = high
            elif self._guess is not None:
                tau = min(max(self._guess + step / 2, low + (high - low) / SHRINK), high)
            else:
                tau = (low + high) / 2 if low else high / SHRINK
            is_first = False
            self.solve_at(tau)
            has_fallen = self.best is not best or self._least_score < score
            if not has_fallen and self._tried_up_to < tau:  # the solver cannot tell them apart
                self._tried_up_to = tau


def lambda_max(subproblem: Subproblem) -> float:
    """τ* for the empty support at λ = 1; infinite if the constraints exclude that support."""
    search = MultiplierSearch(subproblem, 1.0, subproblem.weights == 0, for_verdict=False)
    restricted = search.restricted.answer
    if restricted.status is ConicStatus.UNBOUNDED:
        require_solution(restricted, None)
    if search.best is None:
        whole = search.solve_at(1.0).answer
        if whole.is_infeasible:
            require_solution(whole, None)
        # The solver also fails where an open domain excludes zero, as a logarithm's does.
        if not restricted.is_infeasible and subproblem.loss.is_polyhedral:
            warnings.warn(ConvergenceWarning(_INACCURATE), stacklevel=2)
        return np.inf
    search.narrow(LAMBDA_MAX_PRECISION)
    best = search.best
    if best.answer.error > USABLE_ERROR * best.answer.size:
        warnings.warn(ConvergenceWarning(_INACCURATE), stacklevel=2)
    return 0.0 if best.score < ROUNDING_SHARE * best.errors.max() < np.inf else best.score
