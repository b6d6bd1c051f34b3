"""The certificate: a verdict, and the enclosures that prove it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import Enum
from os import PathLike
from typing import Any, NamedTuple, NoReturn

import numpy as np

from blockcvx._utils.arrays import Floats, Mask
from blockcvx._utils.records import Json, as_record
from blockcvx._utils.text import printable
from blockcvx.core.problem import Problem
from blockcvx.errors import InputError

_JSON_FIELDS = (
    "verdict",
    "lam",
    "margin",
    "unique",
    "distance",
    "rigorous",
    "solver",
    "dual_discrepancy",
    "own_support",
    "violations",
    "duplicates",
    "false_positives",
    "false_negatives",
    "max_error",
    "support",
    "tied",
    "zero",
    "lower",
    "upper",
    "theta",
    "nonzero",
    "excluded",
    "intercept",
    "subgradient",
    "dual_subgradient",
    "noise_term",
    "incoherence_term",
)


class Verdict(Enum):
    """The outcome of the primal-dual witness. Compare it: it has no truth value."""

    SUCCESS = "success"
    FAILURE = "failure"
    UNDECIDED = "undecided"

    def __bool__(self) -> NoReturn:
        raise TypeError("a verdict has three values: test `verdict is Verdict.SUCCESS`")

    def __str__(self) -> str:
        return self.value


class RationalTheta(NamedTuple):
    """One block column of Θ̃ on the support's rows, then the intercept, as exact fractions."""

    numerators: Any
    denominator: int

    @property
    def in_range(self) -> bool:
        """Whether every entry is well within the range of doubles."""
        return bool(np.abs(self.numerators).max(initial=0) <= self.denominator << 1000)


class Refined(NamedTuple):
    """A candidate for one block column with more digits than a double has, for the verifier.

    `tie` is the inactive block that it shows to be tied with an active duplicate, if any.
    """

    column: int
    tie: int | None
    theta: RationalTheta


class Verification(NamedTuple):
    """What `verify` found, besides the claims.

    Attributes:
        digest: SHA-256 of the file's problem, names, λ, support and truth.
        checker, verifier: the verdict that each reached alone. The standalone verifier's is None
            if the file is too large for `verify` to run it.
        compared: whether the file was compared with a problem or with data.
    """

    digest: str
    checker: Verdict
    verifier: Verdict | None
    compared: bool


class Violation(NamedTuple):
    """An inactive block whose norm is proved to reach 1, and the least amount it is over."""

    block: tuple[int, int]
    name: str
    excess: float


@dataclass(frozen=True, eq=False, repr=False)
class Certificate:
    """The primal-dual witness for one support at one λ.

    Attributes:
        verdict: SUCCESS if ‖S̃^(i,j)‖_*/w_ij < 1 is proved for every inactive block, FAILURE if it
            is disproved for one, else UNDECIDED. Success proves that every solution of the whole
            problem is zero outside `support`.
        theta, intercept: Θ̃, in the user's units.
        subgradient: S̃ = Xᵀ(Y − XΘ̃)/(dλ), recomputed from `theta`.
        dual_subgradient: S̃ from CVXPY's dual variables, if `solver` is "clarabel" or "scs". No
            claim rests on it. `dual_discrepancy` is its largest difference from `subgradient`.
        nonzero, excluded: p̄×r̄, the blocks proved non-zero, and those proved zero, in every
            solution of the whole problem. Both are false where a block column has no success.
        lower, upper: p̄×r̄ enclosures of the exact ‖S̃^(i,j)‖_*/w_ij; zero where w is 0 or inf.
        margin: 1 minus the largest `upper` of an inactive block; None if there is none.
        unique: whether the whole problem has only one solution; None if not decided.
        exact_recovery: True if the witness succeeds and every solution is non-zero on every block
            of `support`; False if some solution has another support; else None.
        distance: a bound on the Frobenius distance from `theta` to the restricted problem's exact
            solution; None unless that is proved to be its only one.
        rigorous: False if the verdict rests on a step whose rounding is not accounted for.
        tied: blocks of `support` with a norm at 1 that are zero in `theta` or copies of another.
        zero: blocks of `support` that are zero in `theta`.
        duplicates: groups of blocks (i, j) whose columns are equal once centred and scaled.
        own_support: whether `support` is the estimate's own, rather than given.
        hangs_on_rounding: whether the verdict is undecided only because rounded weights or scaling
            could reverse it.
        solver: where Θ̃ came from. If CVXPY's dual variables fail their cross-check, the prox
            solver takes over.
        violating, undecided: the inactive blocks proved to reach 1, and those left open.
        truth, estimate: Θ* if it was given, and then the solution of the whole problem.
        false_positives, false_negatives, max_error: the estimate's wrongly non-zero and wrongly
            zero blocks, and its largest error. They are computed, not proved, and `verify` leaves
            out those that it cannot confirm.
        noise_term, incoherence_term: p̄×r̄, the two terms of (46), over w_ij.
        rational: by block column, the exact solutions that the verdict used.
        refined: the candidates of more digits that the verdict used.
        verification: from `verify`, which program proved the verdict, and the file's digest.
    """

    problem: Problem
    lam: float
    support: Mask
    verdict: Verdict
    theta: Floats
    intercept: Any
    subgradient: Floats
    lower: Floats
    upper: Floats
    margin: float | None
    unique: bool | None
    exact_recovery: bool | None
    distance: float | None
    rigorous: bool
    tied: Mask
    zero: Mask
    nonzero: Mask
    excluded: Mask
    violating: Mask
    undecided: Mask
    duplicates: tuple[tuple[tuple[int, int], ...], ...]
    rational: Mapping[int, RationalTheta]
    refined: tuple[Refined, ...]
    verification: Verification | None = None
    own_support: bool = False
    hangs_on_rounding: bool = False
    solver: str | None = None
    dual_subgradient: Floats | None = None
    truth: Floats | None = None
    estimate: Floats | None = None
    false_positives: int | None = None
    false_negatives: int | None = None
    max_error: float | None = None
    noise_term: Floats | None = None
    incoherence_term: Floats | None = None

    @property
    def dual_discrepancy(self) -> float | None:
        """The largest difference between `dual_subgradient` and `subgradient`."""
        if self.dual_subgradient is None:
            return None
        return float(np.abs(self.dual_subgradient - self.subgradient).max())

    @property
    def violations(self) -> list[Violation]:
        """The blocks that make the witness fail, worst first."""
        blocks = [(int(i), int(j)) for i, j in np.argwhere(self.violating)]
        blocks.sort(key=lambda block: -self.lower[block])
        return [Violation(b, self.problem.block_name(*b), float(self.lower[b] - 1)) for b in blocks]

    def allowing_for(self, error: float) -> "Certificate":
        """This certificate without the claims that an `error` in each ratio could reverse.

        It is for a problem that was rounded on its way from what the user stated.
        """
        lower, upper = np.maximum(self.lower - error, 0), self.upper + error
        may_enter = np.isfinite(self.problem.weights) & (lower < 1) & (upper >= 1)
        undecided = may_enter & ~self.support
        # More digits are only ever used where doubles cannot tell.
        if not (undecided.any() or (may_enter & self.excluded).any() or self.rational):
            return self
        no_blocks = np.zeros_like(self.support)
        doubted = replace(
            self,
            unique=None,
            exact_recovery=None,
            distance=None,
            nonzero=no_blocks,
            excluded=self.excluded & ~may_enter,
        )
        if (lower[~self.support] >= 1).any() or not undecided.any():
            return doubted
        return replace(
            doubted,
            verdict=Verdict.UNDECIDED,
            lower=lower,
            upper=upper,
            margin=float(1 - upper[~self.support].max()),
            excluded=no_blocks,
            violating=no_blocks,
            undecided=undecided,
            rational={},
            refined=(),
            hangs_on_rounding=True,
        )

    def save(self, file: str | PathLike[str]) -> str:
        """Write one self-contained file, X and Y included, that `verify` can check again.

        Returns:
            The digest that `verify` and the standalone verifier will print for it.

        Raises:
            InputError: if it `hangs_on_rounding`, since a file's numbers count as exact.
        """
        from .evidence import with_evidence
        from .storage import write

        if self.hangs_on_rounding:
            raise InputError(
                "the verdict hangs on rounded weights or scaling, which a file would take "
                "as exact: try another λ or support, or give the weights as numbers"
            )
        return write(with_evidence(self), file)

    def to_dict(self) -> dict[str, Json]:
        """As plain data: what `blockcvx certify --json` prints of it."""
        names_of = self.problem.names_of
        record = as_record(
            self,
            _JSON_FIELDS,
            # An estimate's own support is no hypothesis, so nothing is recovered.
            exact_recovery=None if self.own_support else self.exact_recovery,
            constant_columns=np.flatnonzero(self.problem.constant_columns),
            weights=self.problem.weights,
            selected=list(names_of(self.nonzero)),
            not_excluded=list(names_of(~self.nonzero & ~self.excluded)),
        )
        if self.verification is None:
            return record
        # Which solver found the candidate is only the file's word.
        return record | as_record(self.verification, Verification._fields, solver=None)

    @printable
    def __repr__(self) -> str:
        from .summary import summarise

        return summarise(self)
