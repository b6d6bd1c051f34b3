"""The checker's result: a verdict, and all else that is proved with it."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple, NoReturn

from blockcvx._utils.arrays import Floats, Mask
from blockcvx.core.block_problem import BlockProblem
from blockcvx.core.rational import RationalTheta


class Verdict(Enum):
    """The outcome of the primal-dual witness. Compare it: it has no truth value.

    Attributes:
        SUCCESS: every block outside the support is proved to have ‖S̃‖_*/w < 1.
        FAILURE: one of them is proved to reach 1.
        UNDECIDED: neither is proved.

    Example:
        With X = I and d = 2, the second block has the ratio 1/(2λ). An exact tie is a failure.

        >>> import numpy as np
        >>> import blockcvx as bc
        >>> problem = bc.Problem(np.eye(2), [3, 1])
        >>> bc.certify(problem, 0.75, [True, False]).verdict is bc.Verdict.SUCCESS
        True
        >>> print(bc.certify(problem, 0.5, [True, False]).verdict)
        failure
    """

    SUCCESS = "success"
    FAILURE = "failure"
    UNDECIDED = "undecided"

    def __bool__(self) -> NoReturn:
        raise TypeError("a verdict has three values: test `verdict is Verdict.SUCCESS`")

    def __str__(self) -> str:
        return self.value


class Refined(NamedTuple):
    """A candidate for one block column with more digits than a double has, for the verifier.

    `tie` is the inactive block that it shows to be tied with an active duplicate, if any.
    """

    column: int
    tie: int | None
    theta: RationalTheta


@dataclass(frozen=True, eq=False, repr=False)
class Candidates:
    """A question about one support at one λ, and what is offered as its answer: all of a file."""

    # The question
    problem: BlockProblem
    lam: float
    support: Mask

    # The candidates, which are not trusted
    theta: Floats
    intercept: Floats  # one number if Y is a vector
    rational: Mapping[int, RationalTheta]
    refined: tuple[Refined, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Claims(Candidates):
    """What is proved about one support at one λ. `Certificate` extends it, and explains each field.

    The labels are the steps of docs/proof.md that prove them.
    """

    # Of the candidate
    subgradient: Floats
    zero: Mask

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
