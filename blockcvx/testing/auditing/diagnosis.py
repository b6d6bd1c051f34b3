"""Why a wrong Θ is wrong. A convention is named only if Θ passes an audit under it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from blockcvx._utils.arrays import Floats
from blockcvx._utils.validation import LARGEST_MAGNITUDE
from blockcvx.core.problem import Problem

from .conventions import Changes, factors
from .judging import Trial
from .measuring import NEGLIGIBLE, Measurement
from .screening import Suspect, suspects

MAX_FAILED_AUDITS = 3  # bounds the cost of a diagnosis
MAX_SPECTRAL_ENTRIES = 100_000  # a larger semidefinite model is not solved
MAX_MISFIT = 2.0  # at a small λ, a Θ that passes can be far from stationary
SMALL = 0.1  # as a share of λ
ROUNDING = 1e-9


class Diagnosis(NamedTuple):
    implied_lam: float | None
    hints: tuple[str, ...]
    is_explained: bool = False


class Candidate(NamedTuple):
    suspect: Suspect
    lam: float
    changes: Changes
    is_fitted: bool  # λ comes from Θ, not from a convention

    @property
    def complexity(self) -> float:
        return len(self.changes) + self.is_fitted / 2


def diagnose(trial: Trial) -> Diagnosis:
    """For an answer that failed."""
    answer, problem = trial.answer, trial.problem
    penalised = (problem.weights > 0) & np.isfinite(problem.weights)
    infeasible = (
        ("P(Θ) is infinite: Θ is non-zero where it is forbidden to be, or it overflows.",)
        if np.isinf(answer.objectives).any()
        else ()
    )
    if not (answer.sizes[penalised] > NEGLIGIBLE).any():
        if infeasible or trial.lam >= problem.lambda_max:
            return Diagnosis(None, infeasible or ("The unpenalised blocks are not fitted.",))
        hint = f"Θ is zero, which is right only for λ ≥ λ_max = {problem.lambda_max:.6g}."
        return Diagnosis(None, (f"{hint} A zero answer does not show its cause.",))
    if np.abs(answer.theta).max() > LARGEST_MAGNITUDE:
        return Diagnosis(None, ("Θ is huge: the solver has probably diverged.",))
    found = _as_least_squares(trial) or _by_convention(trial)
    if found.is_explained:
        return found._replace(hints=infeasible + found.hints)
    for theta, how in _rearrangements(answer.theta):
        # This one product tells whether the rearranged Θ is worth an audit.
        scaled = problem.preprocessed.design.from_user_units(theta)
        rows = np.flatnonzero(scaled.any(axis=1))
        residual = problem.preprocessed.design.Y - problem.preprocessed.design.predict(
            rows, scaled[rows]
        )
        if np.linalg.norm(residual) < np.linalg.norm(answer.residual):
            other = Trial(problem, trial.lam, theta, trial.tol, known=trial.reference.theta)
            if other.optimal:
                return Diagnosis(None, (f"Θ is {how}: put right, it passes.",), True)
            if (further := _by_convention(other)).is_explained:
                hint = f"Θ is {how}. Put right, it passes under another convention."
                return Diagnosis(None, (hint, *further.hints), True)
    return Diagnosis(found.implied_lam, found.hints + (infeasible or _by_progress(trial, found)))


def _rearrangements(theta: Floats) -> Iterator[tuple[Floats, str]]:
    p, r = theta.shape
    if p == r > 1:
        yield theta.T, "transposed"
    elif min(p, r) > 1:
        yield theta.reshape(r, p).T, "stored by columns but was reshaped by rows"
        yield theta.T.reshape(p, r), "stored by rows but was reshaped by columns"


def _by_progress(trial: Trial, found: Diagnosis) -> tuple[str, ...]:
    nulls = np.array([0.5 * np.square(c.target).mean(axis=0).sum() for c in trial.answer.columns])
    descent = (nulls - trial.reference.objectives).sum()
    if found.implied_lam is not None and not 0.9 * trial.lam < found.implied_lam < 1.1 * trial.lam:
        return ()
    if not trial.excess.sum() < descent:
        return ("Θ is no better than zero, and no known convention explains it.",)
    return (
        f"No known convention explains Θ. It is {100 * trial.excess.sum() / descent:.2g}% short "
        "of the full descent from P(0), so the solver may have stopped early: tighten its "
        "tolerance, which may be absolute. If that changes nothing, it solves another problem.",
    )


def _as_least_squares(trial: Trial) -> Diagnosis | None:
    """Whether nothing was shrunk, on all blocks or on those that were selected."""
    answer, given = trial.answer, trial.problem
    selected, levels = answer.sizes > NEGLIGIBLE, answer.levels
    if not levels[selected].max() < SMALL * trial.lam or given.penalty.constrains:
        return None
    given.require_samples()
    restricted = Problem(
        *(given.X, given.Y, given.blocks, given.penalty, np.where(selected, 0.0, np.inf)),
        *(given.fit_intercept, given.standardize, given.sample_weight),
        precision=given.precision,
    )
    if not Trial(restricted, 0.0, answer.theta, trial.tol).passes():
        return None
    if levels.max() < SMALL * trial.lam and Trial(given, 0.0, answer.theta, trial.tol).passes():
        return Diagnosis(0.0, ("Θ passes with no penalty at all: it is least squares.",), True)
    hint = (
        "Θ passes as least squares on its non-zero blocks: a refit, or a prox that never shrinks."
    )
    return Diagnosis(None, (hint,), True)


def _by_convention(trial: Trial) -> Diagnosis:
    with np.errstate(all="ignore"):
        candidates = _candidates(trial, list(suspects(trial.answer)))
    retrials, implied, passed = _Retrials(trial), None, list[Candidate]()
    for candidate in candidates:
        is_simplest = not passed or candidate.complexity == passed[0].complexity
        gives_lam = implied is None and not candidate.suspect.changes
        if (is_simplest or gives_lam) and retrials.passes(candidate):
            implied = candidate.lam if gives_lam else implied
            passed += [candidate] if is_simplest else []
    hints = tuple(
        f"Θ {'also ' if k else ''}passes with {'; and with '.join(candidate.changes)}."
        for k, candidate in enumerate(passed)
    )
    # A λ that was fitted to Θ, and nothing else, could be chance.
    is_explained = any(c.suspect.changes or not c.is_fitted for c in passed)
    return Diagnosis(implied, hints, is_explained)


def _candidates(trial: Trial, found: list[Suspect]) -> list[Candidate]:
    """Close fits before loose ones, and among each the simplest first."""
    problem, lam, width = trial.problem, trial.lam, min(10 * np.sqrt(trial.tol), SMALL)
    close = 10 * min((s.misfit for s in found if s.misfit < np.inf), default=0.0) + ROUNDING
    own, candidates = found[0].misfit, []
    for suspect in found:
        # A change must improve the fit clearly, unless the non-zero blocks cannot show it.
        is_alike = abs(suspect.misfit - own) <= ROUNDING
        if not suspect.misfit <= min(
            max(close, width), MAX_MISFIT, np.inf if is_alike else own / 2
        ):
            continue
        for factor, changes in factors(problem, suspect.treatment.standardize):
            miss = abs(factor * lam / suspect.lam - 1)
            if miss <= max(width, min(suspect.misfit, SMALL)) and (suspect.changes or changes):
                candidates.append(
                    Candidate(suspect, factor * lam, suspect.changes + changes, False)
                )
        ratio = f", {suspect.lam / lam:.6g} times the λ given" if lam else ""
        changes = (*suspect.changes, f"λ = {suspect.lam:.6g}{ratio}")
        candidates.append(Candidate(suspect, suspect.lam, changes, True))
    # Enough changes would explain any Θ that has few entries.
    answer = trial.answer
    entries = int(np.count_nonzero(answer.theta[answer.entries_of(answer.sizes > NEGLIGIBLE)]))
    candidates = [c for c in candidates if len(c.changes) <= max(entries - 2 * c.is_fitted, 1)]
    candidates.sort(key=lambda c: (c.suspect.misfit > close, c.complexity, c.suspect.misfit))
    return candidates


class _Retrials:
    """Audits under other conventions. Those that state the same problem share one."""

    def __init__(self, trial: Trial) -> None:
        self._answer, self._tol = trial.answer, trial.tol
        self._verdicts: dict[tuple[int, int, bytes], bool] = {}

    def passes(self, candidate: Candidate) -> bool:
        suspect = candidate.suspect
        with np.errstate(divide="ignore"):
            thresholds = (np.log(suspect.weights) + np.log(candidate.lam)).round(9) + 0.0
        key = id(suspect.treatment), id(suspect.penalty), thresholds.tobytes()
        if key not in self._verdicts:
            if list(self._verdicts.values()).count(False) >= MAX_FAILED_AUDITS:
                return False
            problem, theta = _restated(self._answer, suspect)
            retrial = Trial(problem, candidate.lam, theta, self._tol)
            entries = sum(column.model_entries for column in retrial.answer.columns)
            is_dear = problem.penalty.is_semidefinite and entries > MAX_SPECTRAL_ENTRIES
            self._verdicts[key] = retrial.passes_on_gap if is_dear else retrial.passes()
        return self._verdicts[key]


def _restated(answer: Measurement, suspect: Suspect) -> tuple[Problem, Floats]:
    given, treatment = answer.problem, suspect.treatment
    if not suspect.changes:
        return given, answer.theta
    problem = Problem(
        *(given.X, given.Y, given.blocks, suspect.penalty, suspect.weights),
        *(treatment.fit_intercept, treatment.standardize, treatment.sample_weight),
        precision=given.precision,
    )
    theta = answer.theta
    return problem, problem.preprocessed.design.to_user_units(
        theta
    ) if treatment.left_scaled else theta
