"""What is proved about one block column, and how floating-point enclosures prove it (U1 to U3)."""

from dataclasses import dataclass

import numpy as np

from ..rounding import above, gamma, norm_above, up
from ..validation import Floats, Indices, Mask
from .candidate import Candidate
from .enclosure import Enclosure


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
    twins: list[Indices]
    kkt_residual: float
    exact_margin: float = 0.0
    unique_with_ties: bool | None = None  # with the inactive blocks that are exactly at 1 let in

    def open_blocks(self, support: Mask) -> Mask:
        """The inactive blocks that are neither proved below 1 nor proved to reach it."""
        return ~support & ~self.below_one & ~(self.lower >= 1)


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

    twins, doubtful = candidate.twins, ~support & (upper >= 1) & (lower < 1)
    if doubtful.any():
        penalised = support & (weights > 0) & (weights < np.inf)
        twins = candidate.frame.twins(penalised | doubtful, weights)
    sometimes_zero = (upper < 1) & (weights > 0)
    unique = None if reach is None else True
    for members in twins:  # (U2)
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
        twins=twins,
        kkt_residual=enclosure.kkt_residual,
    )


def _distance(candidate: Candidate, reach: Floats) -> float:
    """(U3)"""
    inside = candidate.rows < len(candidate.user_theta)
    rows = candidate.rows[inside]
    scale = candidate.frame.scale[rows, None]
    tidied, bound = candidate.theta[inside] / scale, np.abs(candidate.user_theta)
    moved = np.abs(candidate.user_theta[rows] - tidied) + gamma(2) * np.abs(tidied)
    bound[rows] = above(moved + up(reach[inside] / scale), 4)
    distance = float(norm_above(bound))
    return distance if distance >= 0 else np.inf
