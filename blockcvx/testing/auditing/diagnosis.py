"""Why a wrong Θ is wrong. A convention is named only if Θ passes an audit under it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from blockcvx._utils.arrays import Floats
from blockcvx._utils.validation import LARGEST_MAGNITUDE
from blockcvx.core.problem import Problem
from blockcvx.errors import InputError, SeparationError

from .conventions import Changes, conventional_lams
from .hypotheses import Hypothesis, hypotheses
from .optimality import OptimalityTest

MAX_FAILED_AUDITS = 3  # bounds the cost of a diagnosis
MAX_SEMIDEFINITE_ENTRIES = 100_000  # a larger semidefinite model is not solved
MAX_KKT_RESIDUAL = 2.0  # at a small λ, a Θ that passes can be far from stationary
SMALL = 0.1  # as a share of λ
ROUNDING = 1e-9


class Diagnosis(NamedTuple):
    """The `implied_lam` and the `hints` of a report, and whether they account for Θ."""

    implied_lam: float | None
    hints: tuple[str, ...]
    is_explained: bool = False


class _Candidate(NamedTuple):
    """A hypothesis at one λ, which an audit can confirm."""

    hypothesis: Hypothesis
    lam: float
    changes: Changes  # those of the hypothesis, and that of λ
    is_fitted: bool  # λ comes from Θ, not from a convention

    @property
    def complexity(self) -> float:
        return len(self.changes) + self.is_fitted / 2


def diagnose(test: OptimalityTest) -> Diagnosis:
    """The likely cause of an answer that failed its test."""
    answer = test.answer
    problem = test.problem
    infeasible: tuple[str, ...] = ()
    if answer.is_infinite:
        infeasible = (
            "P(Θ) is infinite: Θ is non-zero where it is forbidden to be, or it overflows.",
        )
    penalised = (problem.weights > 0) & np.isfinite(problem.weights)
    if not answer.support[penalised].any():
        if infeasible or test.lam >= problem.lambda_max:
            return Diagnosis(None, infeasible or ("The unpenalised blocks are not fitted.",))
        hint = f"Θ is zero, which is right only for λ ≥ λ_max = {problem.lambda_max:.6g}."
        return Diagnosis(None, (f"{hint} A zero answer does not show its cause.",))
    if np.abs(answer.theta).max() > LARGEST_MAGNITUDE:
        return Diagnosis(None, ("Θ is huge: the solver has probably diverged.",))

    found = _as_unpenalised(test) or _by_convention(test)
    if found.is_explained:
        return found._replace(hints=infeasible + found.hints)
    if (rearranged := _by_layout(test)) is not None:
        return rearranged
    last_hints = infeasible or _early_stopping_hints(test, found.implied_lam)
    return found._replace(hints=found.hints + last_hints)


def _as_unpenalised(test: OptimalityTest) -> Diagnosis | None:
    """The diagnosis if nothing was shrunk, on all blocks or on those that were selected."""
    answer = test.answer
    problem = test.problem
    small = SMALL * test.lam
    dual_norms = answer.dual_norms
    if problem.penalty.ridge:  # those of the loss alone
        dual_norms = np.column_stack(
            [
                column.dual_norms(answer.correlation[:, column.responses])
                for column in answer.columns
            ]
        )
    if not dual_norms[answer.support].max() < small or problem.penalty.constrains:
        return None

    def passes_unpenalised(problem: Problem) -> bool:
        try:
            return OptimalityTest(problem, 0.0, answer.theta, test.tol).passes()
        except SeparationError:
            return False

    if not passes_unpenalised(problem.restated(weights=np.where(answer.support, 0.0, np.inf))):
        return None
    fit = "least squares" if problem.loss.is_quadratic else "the unpenalised fit"
    if dual_norms.max() < small and passes_unpenalised(problem):
        return Diagnosis(
            0.0, (f"Θ passes with no penalty at all: it is {fit}.",), is_explained=True
        )
    hint = f"Θ passes as {fit} on its non-zero blocks: a refit, or a prox that never shrinks."
    return Diagnosis(None, (hint,), is_explained=True)


def _by_convention(test: OptimalityTest) -> Diagnosis:
    """The simplest conventions under which Θ passes, and the λ at which it passes as given."""
    with np.errstate(all="ignore"):
        candidates = _candidates(test, list(hypotheses(test.answer)))
    audits = _CandidateAudits(test.tol)
    implied_lam = None
    passed: list[_Candidate] = []
    for candidate in candidates:
        is_simplest = not passed or candidate.complexity == passed[0].complexity
        gives_lam = implied_lam is None and not candidate.hypothesis.changes
        if (is_simplest or gives_lam) and audits.passes(candidate):
            if gives_lam:
                implied_lam = candidate.lam
            if is_simplest:
                passed.append(candidate)
    hints = tuple(
        f"Θ {'also ' if k else ''}passes with {'; and with '.join(candidate.changes)}."
        for k, candidate in enumerate(passed)
    )
    # A λ that was fitted to Θ, and nothing else, could be chance.
    is_explained = any(c.hypothesis.changes or not c.is_fitted for c in passed)
    return Diagnosis(implied_lam, hints, is_explained)


def _by_layout(test: OptimalityTest) -> Diagnosis | None:
    """The diagnosis if Θ has the right entries in the wrong places."""
    answer = test.answer
    for theta, how in _rearrangements(answer.theta):
        # The loss alone tells whether the rearranged Θ is worth an audit.
        if not test.problem.loss_at(theta) < test.problem.loss_at(answer.theta):
            continue
        other = OptimalityTest(
            test.problem, test.lam, theta, test.tol, known_solution=test.reference.theta
        )
        if other.optimal:
            return Diagnosis(None, (f"Θ is {how}: put right, it passes.",), is_explained=True)
        if (further := _by_convention(other)).is_explained:
            hint = f"Θ is {how}. Put right, it passes under another convention."
            return Diagnosis(None, (hint, *further.hints), is_explained=True)
    return None


def _rearrangements(theta: Floats) -> Iterator[tuple[Floats, str]]:
    """Θ with each mistake of layout undone, and that mistake in words."""
    p, r = theta.shape
    if p == r > 1:
        yield theta.T, "transposed"
    elif min(p, r) > 1:
        yield theta.reshape(r, p).T, "stored by columns but was reshaped by rows"
        yield theta.T.reshape(p, r), "stored by rows but was reshaped by columns"


def _early_stopping_hints(test: OptimalityTest, implied_lam: float | None) -> tuple[str, ...]:
    """What is left to say of a Θ that nothing explains, unless it passes at a very different λ."""
    if implied_lam is not None and not 0.9 * test.lam < implied_lam < 1.1 * test.lam:
        return ()
    descent = (test.answer.null_losses - test.reference.objectives).sum()
    suboptimality = test.suboptimality.sum()
    if not suboptimality < descent:
        return ("Θ is no better than zero, and no known convention explains it.",)
    start = "No known convention explains Θ." if implied_lam is None else "That may be chance."
    return (
        f"{start} It is {100 * suboptimality / descent:.2g}% short "
        "of the full descent from P(0), so the solver may have stopped early: tighten its "
        "tolerance, which may be absolute. If that changes nothing, it solves another problem.",
    )


def _candidates(test: OptimalityTest, found: list[Hypothesis]) -> list[_Candidate]:
    """The candidates that are worth an audit: close fits first, and among those the simplest."""
    # The relative error in λ, and the KKT residual, that a Θ within the tolerance may show.
    accuracy = min(10 * np.sqrt(test.tol), SMALL)
    finite_residuals = (h.kkt_residual for h in found if h.kkt_residual < np.inf)
    close_fit = 10 * min(finite_residuals, default=0.0) + ROUNDING
    largest_residual = min(max(close_fit, accuracy), MAX_KKT_RESIDUAL)
    as_given = found[0].kkt_residual
    candidates: list[_Candidate] = []
    for hypothesis in found:
        residual = hypothesis.kkt_residual
        # A change must improve the fit clearly, unless the non-zero blocks cannot show it.
        is_alike = abs(residual - as_given) <= ROUNDING
        if residual <= min(largest_residual, np.inf if is_alike else as_given / 2):
            candidates += _at_each_lam(test, hypothesis, max(accuracy, min(residual, SMALL)))
    # Enough changes would explain any Θ that has few entries.
    answer = test.answer
    n_entries = int(np.count_nonzero(answer.theta[answer.entries_of(answer.support)]))
    candidates = [c for c in candidates if len(c.changes) <= max(n_entries - 2 * c.is_fitted, 1)]

    def rank(candidate: _Candidate) -> tuple[bool, float, float]:
        residual = candidate.hypothesis.kkt_residual
        return residual > close_fit, candidate.complexity, residual

    return sorted(candidates, key=rank)


def _at_each_lam(
    test: OptimalityTest, hypothesis: Hypothesis, accuracy: float
) -> Iterator[_Candidate]:
    """The hypothesis at each conventional λ within `accuracy` of its own, and then at its own."""
    standardize = hypothesis.preprocessing.standardize
    for lam, lam_changes in conventional_lams(test.problem, test.lam, standardize):
        changes = hypothesis.changes + lam_changes
        if abs(lam / hypothesis.lam - 1) <= accuracy and changes:
            yield _Candidate(hypothesis, lam, changes, is_fitted=False)
    ratio = f", {hypothesis.lam / test.lam:.6g} times the λ given" if test.lam else ""
    changes = (*hypothesis.changes, f"λ = {hypothesis.lam:.6g}{ratio}")
    yield _Candidate(hypothesis, hypothesis.lam, changes, is_fitted=True)


class _CandidateAudits:
    """Audits of one answer under other conventions. Those that state the same problem share one."""

    def __init__(self, tol: float) -> None:
        self._tol = tol
        self._verdicts: dict[tuple[int, int, bytes], bool] = {}

    def passes(self, candidate: _Candidate) -> bool:
        """Whether the answer passes. After `MAX_FAILED_AUDITS`, no new problem is tried."""
        hypothesis = candidate.hypothesis
        with np.errstate(divide="ignore"):
            # Adding zero turns −0.0 into 0.0, whose bytes differ.
            log_thresholds = (np.log(hypothesis.weights) + np.log(candidate.lam)).round(9) + 0.0
        key = id(hypothesis.preprocessing), id(hypothesis.regulariser), log_thresholds.tobytes()
        if key not in self._verdicts:
            if list(self._verdicts.values()).count(False) >= MAX_FAILED_AUDITS:
                return False
            self._verdicts[key] = self._audit(candidate)
        return self._verdicts[key]

    def _audit(self, candidate: _Candidate) -> bool:
        hypothesis = candidate.hypothesis
        try:
            problem, theta = hypothesis.restated()
            test = OptimalityTest(problem, hypothesis.lam_factor * candidate.lam, theta, self._tol)
        except InputError:  # that problem has no solution, or cannot be stated
            return False
        is_too_large = (
            problem.penalty.is_semidefinite and test.answer.model_entries > MAX_SEMIDEFINITE_ENTRIES
        )
        return test.passes_on_gap if is_too_large else test.passes()
