"""What a search over λ has found so far, and how much work it may still do."""

import math
from dataclasses import dataclass, field

from blockcvx._utils.arrays import Mask
from blockcvx.certificate.certify import certify
from blockcvx.certificate.result import Certificate
from blockcvx.core.problem import Problem

from .intervals import Interval, Intervals, union


class OverBudgetError(Exception):
    """A search used up the operations that it was allowed."""


@dataclass
class Survey:
    """Closed sets of λ. Success holds outside `failing` and `unsure`, and exact recovery outside
    all four. With `near`, everything below the first failure under that λ counts as failing."""

    problem: Problem
    support: Mask
    budget: float = math.inf
    near: float = 0.0
    path_budget: float = math.inf  # for each path; what lies below its end is undecided
    spent: float = 0.0
    stopped_at: float = 0.0  # the largest λ at which a path used up `path_budget`
    failing: Intervals = field(default_factory=list)
    unsure: Intervals = field(default_factory=list)
    vanishing: Intervals = field(default_factory=list)  # some solution has a zero block
    maybe_vanishing: Intervals = field(default_factory=list)

    def spend(self, operations: float) -> None:
        self.spent += operations
        if self.spent > self.budget:
            raise OverBudgetError

    def fail(self, *intervals: Interval) -> None:
        widened = ((0.0 if low < self.near else low, high) for low, high in intervals)
        self.failing = union(self.failing, widened)

    @property
    def floor(self) -> float:
        """The witness fails at every λ up to this one."""
        return self.failing[0][1] if self.failing and not self.failing[0][0] else 0.0

    @property
    def outside(self) -> Mask:
        """The blocks that can make the witness fail."""
        return ~self.support & (self.problem.weights < math.inf)

    def certify(self, lam: float) -> Certificate:
        has_prox = self.problem.penalty.scalar_prox is not None
        self.spend(certificate_work(self.problem))
        return certify(self.problem, lam, self.support, solver="prox" if has_prox else "clarabel")


def certificate_work(problem: Problem) -> float:
    """Roughly the operations in one certificate: set-up per block column, and passes over X."""
    set_up = 2e8 if problem.penalty.scalar_prox is None else 6e6
    return set_up * problem.blocks.shape[1] + 2.0 * problem.X.size * problem.Y.shape[1]
