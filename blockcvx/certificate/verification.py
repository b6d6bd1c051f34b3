"""Proofs from a given candidate, with no solve: `check` for a Θ, and `verify` for a saved file."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from os import PathLike
from typing import Any

from blockcvx._utils.arrays import Data
from blockcvx._utils.progress import Progress
from blockcvx._utils.text import listing, plain
from blockcvx._utils.validation import as_number
from blockcvx.arguments.doubles import require_unrounded
from blockcvx.core.problem import Problem, Theta, require_problem
from blockcvx.errors import DisagreementError, InputError

from . import verifier
from .checker import Verdict
from .checker.findings import enclose_rational
from .checker.frame import Frame
from .checker.proof import Examination
from .evidence import decide_with_more_digits, is_small
from .result import Certificate, Verification
from .storage import Stored, names_of, read
from .truth import compared_with, confirmed

_COMPARED = (
    "X",
    "Y",
    "blocks",
    "penalty",
    "weights",
    "fit_intercept",
    "standardize",
    "sample_weight",
)


def check(problem: Problem, lam: float, support: Data, theta: Theta) -> Certificate:
    """What can be proved about the witness for `support` from any candidate Θ, however poor."""
    lam = as_number("lam", lam, positive=True, exact=True)
    mask = problem.as_support(support)
    examination = Examination(Frame(problem), lam, mask, problem.as_theta(theta))
    return Certificate.from_claims(examination.claims())


def verify(file: str | PathLike[str], problem: Problem | None = None) -> Certificate:
    """Prove a saved certificate again from its data, trusting nothing in it.

    Args:
        problem: the problem that the file should be about. Its numbers, options and names are
            compared with the file's, and the result has only the names that `problem` has.

    Returns:
        The certificate. Its `verification` says which program proved the verdict.

    Raises:
        InputError: if the file is damaged, or is about another problem.
        DisagreementError: if the checker and the verifier contradict each other.
    """
    return verify_stored(read(file), problem)


def verify_stored(stored: Stored, problem: Problem | None = None) -> Certificate:
    """`verify` for a file that has been read."""
    frame = Frame(stored.problem if problem is None else _named_after(problem, stored))
    examination = Examination(frame, stored.lam, stored.support, stored.theta)
    examination.consider(stored.rational)
    examination.refined += stored.refined
    by_checker, by_verifier = examination.verdict, None
    if is_small(stored.problem):
        with Progress("Verifying"):
            verdict, bounds = verifier.prove(stored.statement)
        _require_agreement(examination, bounds)
        by_verifier = Verdict(verdict)
        for j in bounds if by_checker is Verdict.UNDECIDED else ():
            examination.narrow(j, bounds[j])
    # Past its usual size the verifier is still run on block columns that were refined for it. A
    # verdict of version 1 was for rounded scale factors, and may need digits that its file lacks.
    is_outdated = stored.version == 1 and stored.problem.standardize
    needs_digits = is_outdated or (stored.refined and by_verifier is None)
    if examination.verdict is Verdict.UNDECIDED and needs_digits:
        decide_with_more_digits(examination)
        by_verifier = examination.verdict

    certificate = replace(
        Certificate.from_claims(examination.claims()),
        own_support=stored.own_support,
        solver=stored.solver,
        verification=Verification(
            stored.statement.digest(), by_checker, by_verifier, compared=problem is not None
        ),
    )
    if stored.truth is None or stored.estimate is None:
        return certificate
    return confirmed(compared_with(certificate, stored.truth, stored.estimate), frame)


def _require_agreement(
    examination: Examination, bounds: Mapping[int, Mapping[int, verifier.Interval]]
) -> None:
    """Both enclose the same ratios, so their enclosures must meet, on one side of 1."""
    for j, intervals in bounds.items():
        found = examination.findings[j]
        for i, (low, high) in intervals.items():
            lower, upper = enclose_rational(low)[0], enclose_rational(high)[1]
            is_apart = lower > found.upper[i] or upper < found.lower[i]
            if is_apart or (low >= 1 and found.below_one[i]) or (high < 1 and found.lower[i] >= 1):
                raise DisagreementError(
                    f"the checker puts the norm of block {examination.problem.block_name(i, j)} in "
                    f"[{found.lower[i]}, {found.upper[i]}], but the standalone verifier in "
                    f"[{lower}, {upper}]. Nothing is proved: please report this fault"
                )


def _named_after(problem: Problem, stored: Stored) -> Problem:
    """The file's problem under the names of `problem`, which must be the same problem."""
    require_problem(problem)
    require_unrounded(problem.rounding)
    own = stored.problem
    different = [
        field for field in _COMPARED if not _same(getattr(own, field), getattr(problem, field))
    ]
    if not different and (own.constant_columns & ~problem.constant_columns).any():
        different.append("constant_columns")
    for (what, ours), theirs in zip(names_of(own).items(), names_of(problem).values(), strict=True):
        if ours and theirs and ours != theirs:
            pairs = [f"{a!r} for {b!r}" for a, b in zip(ours, theirs, strict=False) if a != b]
            different.append(f"{what} ({plain(listing(pairs, len(pairs), 3))})")
    if different:
        raise InputError(
            f"{stored.file!r} is about another problem: it differs in {', '.join(different)}"
        )
    named = copy(own)
    vars(named).pop("block_names", None)
    vars(named).update(
        blocks=problem.blocks,
        feature_names=problem.feature_names,
        response_names=problem.response_names,
    )
    return named


def _same(left: Any, right: Any) -> bool:
    if not hasattr(left, "ndim") or not hasattr(right, "ndim"):
        return type(left) is type(right) and bool(left == right)
    return left.shape == right.shape and not (left != right).sum()
