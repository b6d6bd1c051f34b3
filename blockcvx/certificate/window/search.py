"""`recovery_window`: survey λ, and check what was found against `certify`."""

import math
from typing import Any

from blockcvx._utils.arrays import read_only
from blockcvx._utils.progress import Progress
from blockcvx._utils.validation import as_number, require_choice
from blockcvx.certificate.checker import Verdict
from blockcvx.certificate.result import Certificate
from blockcvx.core.problem import Problem
from blockcvx.errors import InputError, SizeLimitError
from blockcvx.solvers.backends import Settings

from .intervals import Intervals, around, complement, intersection, union, without
from .result import Window
from .survey import OverBudgetError, Survey, certificate_work

RESOLUTION = 0.05
MIN_RATIO = 1e-4
FINEST_RESOLUTION = 1e-4
TOO_NARROW_TO_CHECK = 1e-11
# A window beside a certificate may take this many operations, plus those of a few certificates.
FREE_WORK = 6e9
MAX_PATH_WORK = 2e11  # operations on one path, unless method="path"


def recovery_window(
    problem: Problem,
    support: Any,
    *,
    method: str = "auto",
    resolution: float = RESOLUTION,
    min_ratio: float = MIN_RATIO,
) -> Window:
    """The intervals of λ in which the witness succeeds for `support`, and recovers it exactly.

    Args:
        support: p̄×r̄. Unpenalised blocks always belong to it.
        method: "auto" follows the piecewise-linear path for `LInf` and `L1`, which misses no narrow
            interval, and uses a grid for other penalties. It leaves the end of a very long path
            undecided; "path" follows it however long it is. "grid" uses the grid for all.
        resolution: the relative step of the grid.
        min_ratio: where the grid ends, as a fraction of λ_max.
    """
    Settings.checked(problem, "auto", tol=0.0)
    problem.require_samples()
    problem.penalty.require_norm("recovery_window")
    require_choice("method", method, ("auto", "path", "grid"))
    if method == "path" and not _has_linear_path(problem):
        raise InputError(f'method is "path", which {problem.penalty!r} does not have: pass "grid"')
    if not FINEST_RESOLUTION <= as_number("resolution", resolution) <= 1:
        raise InputError(f"resolution is {resolution}: pass a step from {FINEST_RESOLUTION} to 1")
    if not 1e-16 <= as_number("min_ratio", min_ratio) < 1:
        raise InputError(
            f"min_ratio is {min_ratio}: pass a fraction of λ_max from 1e-16 to below 1"
        )
    survey = Survey(problem, read_only(problem.as_support(support)))
    if method == "auto":
        survey.path_budget = MAX_PATH_WORK
    return _complete(survey, method, resolution, min_ratio)


def _has_linear_path(problem: Problem) -> bool:
    return problem.penalty.has_linear_path


def window_beside(certificate: Certificate, limited: bool = True) -> Window | None:
    """The window for a certificate's support, or None if it would dominate the run.

    After a success the search ends at the first failure below the certificate's λ, so only the
    intervals that hold that λ are meaningful.
    """
    problem = certificate.problem
    budget = FREE_WORK + 5 * certificate_work(problem) if limited else math.inf
    near = certificate.lam if certificate.verdict is Verdict.SUCCESS else 0.0
    try:
        return _complete(Survey(problem, certificate.support, budget, near))
    except (OverBudgetError, SizeLimitError):
        return None


def _complete(
    survey: Survey, method: str = "auto", resolution: float = RESOLUTION, least: float = MIN_RATIO
) -> Window:
    from .following import END_WIDTH, follow
    from .sampling import END_PRECISION, sample

    problem = survey.problem
    if (survey.support & (problem.weights == math.inf)).any():
        survey.vanishing.append((0.0, math.inf))
    if method != "grid" and _has_linear_path(problem):
        resolution, sliver = 0.0, END_WIDTH
        with Progress("Following the path"):
            follow(survey)
            _cross_check(survey)
    else:
        sliver = 10 * END_PRECISION
        sample(survey, resolution, least)

    def wide(intervals: Intervals) -> Intervals:
        return [(low, high) for low, high in intervals if low < high * (1 - sliver)]

    exact_doubts = union(survey.unsure, survey.maybe_vanishing)
    return Window(
        problem=problem,
        support=survey.support,
        success=_success(survey),
        exact=_exact(survey),
        undecided=wide(without(union(survey.unsure), survey.failing)),
        exact_undecided=wide(without(exact_doubts, survey.failing, survey.vanishing)),
        lambda_max=problem.lambda_max,
        resolution=float(resolution),
        stopped_at=survey.stopped_at if survey.stopped_at > survey.floor else None,
    )


def _success(survey: Survey) -> Intervals:
    return complement(survey.failing, survey.unsure)


def _exact(survey: Survey) -> Intervals:
    return without(_success(survey), survey.vanishing, survey.maybe_vanishing)


def _cross_check(survey: Survey) -> None:
    """Withdraw any interval that the checker contradicts in its middle."""
    lambda_max = survey.problem.lambda_max
    for low, high in without(_success(survey), [(lambda_max, math.inf)]):
        for start, stop in intersection(_exact(survey), [(low, high)]) or [(low, high)]:
            if start >= stop * (1 - TOO_NARROW_TO_CHECK):
                continue
            lam = (start + stop) / 2
            found = survey.certify(lam)
            if found.verdict is Verdict.FAILURE:
                survey.unsure.append((low, high))
            elif found.exact_recovery is False and around(_exact(survey), lam):
                survey.maybe_vanishing.append((start, stop))
