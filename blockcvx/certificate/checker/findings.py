"""What is proved about one block column, and how floating-point enclosures prove it (U1 to U3)."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from blockcvx._utils.arrays import Floats, Indices, Mask
from blockcvx._utils.rounding import above, down, gamma, norm_above, up

from .candidate import Candidate
from .enclosure import Enclosure

if TYPE_CHECKING:
    from flint import fmpq


@dataclass
class Findings:
    """Masks run over the blocks. "Solution" means one of the restricted problem."""

    lower: Floats
    upper: Floats
    below_one: Mask  # as upper < 1, but exact arithmetic can also tell what rounds to 1
    above_one: Mask
    always_nonzero: Mask  # in every solution
    sometimes_zero: Mask  # in at least one
    used: Mask  # non-zero in the user's Θ
    unique: bool | None
    distance: float | None  # from the user's Θ to the only solution
    duplicates: list[Indices]
    kkt_residual: float
    exact_margin: float = 0.0
    unique_with_ties: bool | None = None  # with the inactive blocks that are exactly at 1 let in

    def open_blocks(self, support: Mask) -> Mask:
        """The inactive blocks that are neither proved below 1 nor proved to reach it."""
        return ~support & ~self.below_one & ~(self.lower >= 1)

    def within(self, bounds: Mapping[int, tuple["fmpq", "fmpq"]], support: Mask) -> "Findings":
        """These findings, narrowed by rational bounds on the norms of some blocks."""
        lower, upper = self.lower.copy(), self.upper.copy()
        below_one, above_one = self.below_one.copy(), self.above_one.copy()
        for i, (low, high) in bounds.items():
            lower[i] = max(lower[i], enclose_rational(low)[0])
            upper[i] = min(upper[i], enclose_rational(high)[1])
            below_one[i] |= high < 1
            above_one[i] |= low > 1
        margins = [1 - high for i, (_, high) in bounds.items() if not support[i] and high < 1]
        return replace(
            self,
            lower=lower,
            upper=upper,
            below_one=below_one,
            above_one=above_one,
            exact_margin=enclose_rational(min(margins))[0] if margins else self.exact_margin,
        )


def enclose_rational(value: "fmpq") -> tuple[float, float]:
    """The doubles next to an exact number, on either side."""
    if abs(value) > 10**300:
        return (1e300, np.inf) if value > 0 else (-np.inf, -1e300)
    nearest = int(value.p) / int(value.q)
    numerator, denominator = nearest.as_integer_ratio()
    error = numerator - value * denominator
    return (down(nearest) if error > 0 else nearest), (up(nearest) if error < 0 else nearest)


def findings_from(candidate: Candidate, enclosure: Enclosure) -> Findings:
    problem, weights, support = candidate.frame.problem, candidate.weights, candidate.support
    lower, upper, reach = enclosure.lower, enclosure.upper, enclosure.reach
    nonzero = np.zeros(len(weights), dtype=bool)
    if reach is not None:
        inside = candidate.rows < problem.X.shape[1]
        proved = (np.abs(candidate.theta) > reach).any(axis=1)
        nonzero[problem.blocks.row_axis.owner[candidate.rows[inside & proved]]] = True
    if candidate.has_dependent_columns:
        nonzero[weights == 0] = False
    lower[nonzero & (weights > 0)] = 1  # (U1)

    duplicates, doubtful = candidate.duplicates, ~support & (upper >= 1) & (lower < 1)
    if doubtful.any():
        penalised = support & (weights > 0) & (weights < np.inf)
        duplicates = candidate.frame.duplicates.groups(penalised | doubtful, weights)
    sometimes_zero = (upper < 1) & (weights > 0)
    unique = None if reach is None else True
    for members in duplicates:  # (U2)
        lower[members], upper[members] = lower[members].max(), upper[members].min()
        if len(inside := members[support[members]]) > 1:
            sometimes_zero[inside] = True
            if nonzero[inside[0]]:
                unique = False
            elif unique and upper[inside[0]] >= 1:
                unique = None
            nonzero[inside] = False
    if candidate.has_dependent_columns:
        unique = False
    return Findings(
        lower=lower,
        upper=upper,
        below_one=upper < 1,
        above_one=lower > 1,
        always_nonzero=nonzero,
        sometimes_zero=sometimes_zero,
        used=problem.blocks.row_axis.nonzero(candidate.user_theta),
        unique=unique,
        distance=_distance(candidate, reach) if unique and reach is not None else None,
        duplicates=duplicates,
        kkt_residual=enclosure.kkt_residual,
    )


def _distance(candidate: Candidate, reach: Floats) -> float:
    """(U3)"""
    inside = candidate.rows < len(candidate.user_theta)
    rows = candidate.rows[inside]
    scale = candidate.frame.scale[rows, None]
    tidied, bound = candidate.theta[inside] / scale, np.abs(candidate.user_theta)
    roundings = candidate.frame.roundings if candidate.frame.problem.standardize else 0
    moved = np.abs(candidate.user_theta[rows] - tidied) + gamma(2 + roundings) * np.abs(tidied)
    bound[rows] = above(moved + up(reach[inside] / scale), 4 + roundings)
    distance = float(norm_above(bound))
    return distance if distance >= 0 else np.inf
