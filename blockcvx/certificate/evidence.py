"""Finding the candidates from which the standalone verifier can prove a verdict."""

from dataclasses import replace
from functools import partial

import numpy as np
from flint import ctx

from blockcvx._utils.arrays import Floats, column_squares
from blockcvx._utils.progress import track
from blockcvx.core.duality_gap import duality_gap
from blockcvx.core.problem import Problem
from blockcvx.penalties import is_rigorous

from . import verifier
from .checker import Claims, Verdict
from .checker.proof import Examination
from .refinement import Decision, refine
from .storage import to_arrays

# The verifier takes a few seconds at either limit. `is_small` says what is counted.
MAX_ENTRIES = 2_000_000
MAX_PRODUCTS = 100_000_000
MAX_TIES = 3  # tried in a block column; one is enough to prove a failure


def is_small(problem: Problem) -> bool:
    """Whether the verifier is quick enough to be run unasked."""
    (d, p), r = problem.X.shape, problem.Y.shape[1]
    # Projecting off an unpenalised column makes every exact number longer.
    n_unpenalised = int((problem.blocks.row_axis.sizes @ (problem.weights == 0)).max())
    products = d * p * (r + 4 * problem.blocks.shape[1]) * (1 + n_unpenalised / 4)
    return (d + 10 * r) * p <= MAX_ENTRIES and products <= MAX_PRODUCTS


def decide_with_more_digits(examination: Examination) -> None:
    """Let the verifier decide what the checker has left open, from refined candidates."""
    if not _can_verify(examination.problem):
        return
    claims = examination.claims()
    data = _exact_data(claims)
    columns = np.flatnonzero(claims.undecided.any(axis=0)).tolist()
    for j in track(columns, "Refining", len(columns)):
        if decision := _decide(claims, verifier.BlockColumn(data, j)):
            examination.narrow(j, decision.bounds)
            examination.refined += [decision.candidate] if decision.candidate else []
        if examination.verdict is Verdict.FAILURE:
            return


def with_evidence(claims: Claims) -> Claims:
    """The claims, with any refined candidates that the verifier needs for the verdict."""
    if claims.verdict is Verdict.UNDECIDED or not _can_verify(claims.problem):
        return claims
    has_failed, errors = claims.verdict is Verdict.FAILURE, _likely_errors(claims)
    if has_failed and (claims.violating & (claims.lower - errors > 1)).any():
        return claims
    narrow = claims.violating
    if not has_failed:
        narrow = ~claims.support & ~(claims.upper + errors < 1)
    if not narrow.any():
        return claims
    data, refined = _exact_data(claims), list(claims.refined)
    columns = np.flatnonzero(narrow.any(axis=0)).tolist()
    for j in track(columns, "Refining", len(columns)):
        if decision := _decide(claims, verifier.BlockColumn(data, j)):
            refined += [decision.candidate] if decision.candidate else []
            if has_failed:
                break
    return replace(claims, refined=tuple(refined))


def _can_verify(problem: Problem) -> bool:
    d, p = problem.X.shape
    return is_rigorous(problem.penalty) and d * p <= verifier.MAX_ENTRIES


def _exact_data(claims: Claims) -> verifier.Data:
    with ctx.workprec(verifier.BITS):
        return verifier.Data(verifier.Statement(to_arrays(claims)))


def _decide(claims: Claims, column: verifier.BlockColumn) -> Decision | None:
    """The decision on one block column, from a candidate at hand if one will do."""
    bounds = column.best_bounds()
    if column.verdict(bounds) != "undecided":
        return Decision(None, bounds)
    start, _ = next(column.statement.candidates(column.j))
    duplicates = {i for group in claims.duplicates for i, j in group if j == column.j}
    may_tie = claims.violating[:, column.j] | claims.undecided[:, column.j]
    for tie in [*sorted(i for i in duplicates if may_tie[i])[:MAX_TIES], None]:
        if decision := refine(claims.problem, column, start, tie):
            return decision
    return None


def _likely_errors(claims: Claims) -> Floats:
    """Ten times the radius that the verifier will find for each ratio, estimated in doubles."""
    problem, lam, design = (
        claims.problem,
        claims.lam,
        claims.problem.preprocessed.design,
    )
    lengths, errors = np.sqrt(column_squares(design.X))[:, None], []
    with np.errstate(all="ignore"):
        theta = design.from_user_units(problem.as_theta(claims.theta))
        for j, column in enumerate(problem.preprocessed.block_columns(claims.support)):
            gap = duality_gap(column, lam, column.fit_of(theta))
            radius = np.sqrt(2 * (gap.value + gap.rounding) / design.n_samples)
            width = len(column.responses)
            gains = column.axis.per_block(partial(problem.penalty.gain, n_cols=width), lengths)
            errors.append(10 * np.sqrt(width) * gains * radius / (lam * problem.weights[:, j]))
    return np.column_stack(errors)
