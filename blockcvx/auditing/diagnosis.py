"""Why a wrong Θ is wrong. A convention is named only if Θ passes an audit under it."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from ..problem import Problem
from ..validation import Floats
from .conventions import Changes, factors
from .judging import Trial
from .measuring import NEGLIGIBLE, Measurement
from .screening import Suspect, suspects

# These bound the cost of a diagnosis.
MAX_AUDITS, MAX_SOLVES = 8, 3
MAX_MISFIT = 0.1
NEAR = 0.05  # of the way from the optimum back to P(0)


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
    if not np.abs(answer.sizes).max() < 1e30:
        return Diagnosis(None, ("Θ is huge: the solver has probably diverged.",))
    found = _by_convention(trial)
    if found.is_explained:
        return found
    for theta, how in _rearrangements(answer.theta):
        other = Trial(problem, trial.lam, theta, trial.tol, known=trial.reference.theta)
        if other.answer.objectives.sum() < answer.objectives.sum():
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
    left = trial.excess.sum() / descent
    cause = "has probably" if left <= NEAR else "may have"
    return (
        f"No known convention explains Θ. It is {100 * left:.2g}% short of the full descent from "
        f"P(0), so the solver {cause} stopped early: tighten its tolerance, which may be "
        "absolute, or raise its iteration limit.",
    )


def _by_convention(trial: Trial) -> Diagnosis:
    with np.errstate(all="ignore"):
        candidates = _candidates(trial, list(suspects(trial.answer)))
    retrials, implied, passed = _Retrials(trial), None, list[Candidate]()
    for candidate in islice(candidates, MAX_AUDITS):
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
    problem, lam, width = trial.problem, trial.lam, min(10 * np.sqrt(trial.tol), MAX_MISFIT)
    close = 10 * min((s.misfit for s in found if s.misfit < np.inf), default=0.0) + 1e-12
    candidates = []
    for suspect in found:
        if not suspect.misfit <= min(max(close, width), MAX_MISFIT):
            continue
        for factor, changes in factors(problem, suspect.treatment.standardize):
            miss = abs(factor * lam / suspect.lam - 1)
            if miss <= max(width, suspect.misfit) and (suspect.changes or changes):
                candidates.append(
                    Candidate(suspect, factor * lam, suspect.changes + changes, False)
                )
        ratio = f", {suspect.lam / lam:.6g} times the λ given" if lam else ""
        changes = (*suspect.changes, f"λ = {suspect.lam:.6g}{ratio}")
        candidates.append(Candidate(suspect, suspect.lam, changes, True))
    candidates.sort(key=lambda c: (c.suspect.misfit > close, c.complexity, c.suspect.misfit))
    if lam and trial.answer.levels.max() < width * lam:
        candidates.append(Candidate(found[0], 0.0, ("no penalty at all: least squares",), False))
    return candidates


class _Retrials:
    """Audits under other conventions, of which only the first few may solve."""

    def __init__(self, trial: Trial) -> None:
        self._answer, self._tol, self._solves = trial.answer, trial.tol, 0

    def passes(self, candidate: Candidate) -> bool:
        problem, theta = _restated(self._answer, candidate.suspect)
        retrial = Trial(problem, candidate.lam, theta, self._tol, rough=True)
        self._solves += not retrial.passes_on_gap
        return retrial.passes_on_gap or (self._solves <= MAX_SOLVES and bool(retrial.optimal))


def _restated(answer: Measurement, suspect: Suspect) -> tuple[Problem, Floats]:
    given, treatment = answer.problem, suspect.treatment
    if not suspect.changes:
        return given, answer.theta
    problem = Problem(
        *(given.X, given.Y, given.blocks, suspect.penalty, suspect.weights),
        *(treatment.fit_intercept, treatment.standardize, treatment.sample_weight),
    )
    theta = answer.theta
    return problem, problem.design.to_user_units(theta) if treatment.left_scaled else theta
