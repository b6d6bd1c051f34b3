"""Surveying λ with certificates on a grid, refined by bisection, for any penalty."""

import math
from collections import deque
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from blockcvx._utils.arrays import Mask
from blockcvx._utils.progress import track
from blockcvx.certificate.checker import Verdict
from blockcvx.certificate.result import Certificate

from .intervals import midpoint
from .restriction import Restriction, fits_in_memory
from .survey import Survey

END_PRECISION = 1e-6
MAX_BISECTIONS = 80  # between two points of the grid


class _Point(NamedTuple):
    lam: float
    verdict: Verdict
    exact: bool | None
    culprits: Mask  # the blocks that violate or, if there are none, those that are zero


def sample(survey: Survey, resolution: float, min_ratio: float) -> None:
    """Fill in the survey from λ_max down, until the witness is known to fail below."""
    problem = survey.problem
    if not problem.lambda_max:  # every positive λ has the same solution
        _record(survey, 0.0, math.inf, _point(survey.certify(1.0)))
        return
    columns = problem.preprocessed.block_columns()
    lengths = columns[0].design.column_norms
    restrictions = [
        Restriction(column, support, lengths, survey.spend)
        for column, support in zip(columns, survey.support.T, strict=True)
        if fits_in_memory(column, support)
    ]
    # Half a step off λ_max, where a norm is at 1 and nothing could be decided.
    steps = np.arange(math.ceil(-math.log(min_ratio) / math.log1p(resolution) + 0.5) + 1) - 0.5
    lams = problem.lambda_max / (1 + resolution) ** steps
    above = None
    for lam in track(lams.tolist(), "Sampling λ", len(lams)):
        found = survey.certify(lam)
        point = _point(found)
        if above is None:
            _record(survey, lam, math.inf, point)
        else:
            for low, high in pairwise(_refined(survey, point, above)):
                _record(survey, low.lam, high.lam, low, high)
        above = point
        if limit := max((_failing_up_to(small, found) for small in restrictions), default=0):
            survey.fail((0.0, limit))
        if lam <= survey.floor:
            return
    (survey.unsure if survey.outside.any() else survey.maybe_vanishing).append((0.0, lams[-1]))


def _point(found: Certificate) -> _Point:
    if found.verdict is Verdict.FAILURE:
        return _Point(found.lam, found.verdict, False, found.violating)
    return _Point(found.lam, found.verdict, found.exact_recovery, found.zero)


def _failing_up_to(small: Restriction, found: Certificate) -> float:
    problem = found.problem
    theta = problem.preprocessed.design.from_user_units(problem.as_theta(found.theta))
    misfit = np.linalg.norm(small.Y - small.X @ theta[np.ix_(small.rows, small.column.responses)])
    # The allowance is for a solve that is only as good as its tolerance.
    return small.failing_up_to(found.lam, float(misfit + 2e-4 * np.linalg.norm(small.Y)))


def _differ(low: _Point, high: _Point) -> bool:
    """Whether the outcome changes between two points, or may: when no block is to blame at both."""
    if (low.verdict, low.exact) != (high.verdict, high.exact):
        return True
    return bool(low.culprits.any() and high.culprits.any() > (low.culprits & high.culprits).any())


def _refined(survey: Survey, low: _Point, high: _Point) -> list[_Point]:
    points, gaps = [low, high], deque([(low, high)])
    while gaps and len(points) < MAX_BISECTIONS:
        low, high = gaps.popleft()
        if _differ(low, high) and high.lam > low.lam * (1 + END_PRECISION):
            points.append(middle := _point(survey.certify(midpoint(low.lam, high.lam))))
            gaps += [(low, middle), (middle, high)]
    return sorted(points, key=lambda point: point.lam)


def _record(survey: Survey, low: float, high: float, *ends: _Point) -> None:
    """A claim holds on a range only if it is proved at both ends, and likewise its denial."""
    verdicts, exact = {end.verdict for end in ends}, {end.exact for end in ends}
    if verdicts == {Verdict.FAILURE}:
        survey.fail((low, high))
    elif verdicts != {Verdict.SUCCESS}:
        survey.unsure.append((low, high))
    if exact != {True}:
        (survey.vanishing if exact == {False} else survey.maybe_vanishing).append((low, high))
