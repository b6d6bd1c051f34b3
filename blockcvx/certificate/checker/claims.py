"""The checker's result: a verdict, and all else that is proved with it."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any, NamedTuple, NoReturn

import numpy as np

from blockcvx._utils.arrays import Floats, Mask
from blockcvx.core.problem import Problem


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


@dataclass(frozen=True, eq=False, repr=False)
class Claims:
    """What is proved about one support at one λ. `Certificate` extends it, and explains each field.

    The labels are the steps of docs/proof.md that prove them.
    """

    # The question
    problem: Problem
    lam: float
    support: Mask

    # The candidates, which are not trusted
    theta: Floats
    intercept: Floats  # one number if Y is a vector
    subgradient: Floats
    zero: Mask
    rational: Mapping[int, RationalTheta]
    refined: tuple[Refined, ...]

    # The answer
    rigorous: bool
    duplicates: tuple[tuple[tuple[int, int], ...], ...]  # (S1)
    lower: Floats  # (E6)
    upper: Floats
    margin: float | None
    tied: Mask
    distance: float | None  # (U3)
    verdict: Verdict  # (V1)
    violating: Mask
    undecided: Mask
    unique: bool | None  # (V2)
    exact_recovery: bool | None  # (V3)
    nonzero: Mask  # (V4)
    excluded: Mask
