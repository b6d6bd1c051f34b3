"""Why a path is wrong: its points are out of step with λ, or some of them show their cause."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from blockcvx._utils.arrays import Floats, Indices

from .causes import Cause, Diagnosis
from .optimality import Solved, passes
from .report import AuditReport, report_on

MOST_DIAGNOSED = 4  # a diagnosis can cost as much as the whole path


def diagnose_path(
    reports: Sequence[AuditReport], reference: Callable[[float], Solved] | None
) -> Diagnosis:
    """The cause of a path with a failing point."""
    failing = [report for report in reports if report.optimal is False]
    if len(failing) > 1 and (misaligned := _as_misaligned(reports, reference)):
        return misaligned
    # From the last on, as a Θ with more non-zero blocks shows more.
    places = np.linspace(len(failing) - 1, 0, min(len(failing), MOST_DIAGNOSED)).astype(int)
    examined: list[AuditReport] = []
    for report in (failing[k] for k in places):
        if len(reports) > 1 and _explains_all(report, reports):
            hints = (*_hints_at(report), "With that change, every point of the path passes.")
            return Diagnosis(hints, report.cause)
        examined.insert(0, report)
    explained = [report for report in examined if report.cause is not Cause.UNKNOWN]
    # The first point with each cause speaks for the others.
    by_cause = {report.cause: report for report in reversed(explained or examined[:1])}
    hints = tuple(hint for report in reversed(by_cause.values()) for hint in _hints_at(report))
    if len(by_cause) > 1:
        return Diagnosis((*hints, "The points disagree, so the path's cause is not known."))
    (cause,) = by_cause
    if explained and len(failing) > 1:
        hints += (f"Of {len(examined)} failing points examined, {len(explained)} show this cause.",)
    return Diagnosis(hints, cause)


def _hints_at(report: AuditReport) -> tuple[str, ...]:
    return tuple(f"At λ = {report.lam:.6g}: {hint}" for hint in report.hints)


def _explains_all(report: AuditReport, reports: Sequence[AuditReport]) -> bool:
    """Whether every point passes on the problem that this one solves, at the same multiple of λ."""
    if report._diagnosis.solved is None or not report.lam:
        return False
    problem, lam = report._diagnosis.solved
    return all(
        not point._answer.defect
        and passes(problem, lam / report.lam * point.lam, point._answer.theta, point.tol)
        for point in reports
    )


def _as_misaligned(
    reports: Sequence[AuditReport], reference: Callable[[float], Solved] | None
) -> Diagnosis | None:
    if any(report._answer.defect for report in reports):
        return None
    lams = np.array([report.lam for report in reports])

    def is_optimal(report: AuditReport, lam: float) -> bool | None:
        return report_on(report.problem, lam, report._answer, report.tol, reference).optimal

    for partners, words in _pairings(lams):
        pairs = [(reports[k], lams[j]) for k, j in enumerate(partners) if 0 <= j < len(lams)]
        # Failing points go first, as they refute a pairing soonest. Zero would pass at many λ.
        pairs.sort(key=lambda pair: pair[0].optimal is not False)
        n_telling = sum(r.optimal is False and r._answer.theta.any() for r, _ in pairs)
        if n_telling > 1 and all(is_optimal(report, float(lam)) for report, lam in pairs):
            return Diagnosis((words,), Cause.MISALIGNED_PATH)
    return None


def _pairings(lams: Floats) -> Iterator[tuple[Indices, str]]:
    """For each point the place of the λ that it may solve, and that mistake in words."""
    own = np.arange(len(lams))
    yield own[::-1], "The points are in reverse order: put right, they pass."
    yield (
        np.argsort(-lams),
        "The points are in the order of decreasing λ, not in that given: put right, they pass.",
    )
    steps = lams[1:] / np.where(lams[:-1], lams[:-1], np.nan)
    for shift, which in ((-1, "before"), (1, "after")):
        words = f"The path is shifted by one: each point passes at the λ {which} its own."
        if np.allclose(steps, steps[0]):
            words += f" On this grid that is the same as {steps[0] ** shift:.6g} times each λ."
        yield own + shift, words
