"""What a search over λ has found so far, and how much work it may still do."""

import math
from dataclasses import dataclass, field

from blockcvx._utils.arrays import Mask
from blockcvx.certificate.certifying import certify
from blockcvx.certificate.result import Certificate
from blockcvx.core.block_problem import BlockProblem
from blockcvx.core.problem import require_problem

from .intervals import Interval, Intervals, complement, union, without


class OverBudgetError(Exception):
    """A search used up the operations that it was allowed."""


@dataclass
class WindowState:
    """Closed sets of λ at which a claim does not hold, or may not. A search only adds to them.

    Attributes:
        budget: the operations that the whole search may take, and `spent` those that it has.
        path_budget: the same for each path. What lies below the end of a path is undecided.
        stopped_at: the largest λ at which a path used up `path_budget`.
        lam_of_interest: everything below the first failure under this λ counts as failing.
        failing: where the witness fails, and `undecided` where it may.
        zero_block: where some solution is zero on a block of the support, and `maybe_zero_block`
            where one may be.
    """

    problem: BlockProblem
    support: Mask
    budget: float = math.inf
    spent: float = 0.0
    path_budget: float = math.inf
    stopped_at: float = 0.0
    lam_of_interest: float = 0.0
    failing: Intervals = field(default_factory=list)
    undecided: Intervals = field(default_factory=list)
    zero_block: Intervals = field(default_factory=list)
    maybe_zero_block: Intervals = field(default_factory=list)

    @property
    def success(self) -> Intervals:
        """Where the witness succeeds, once the search is complete."""
        return complement(self.failing, self.undecided)

    @property
    def exact_recovery(self) -> Intervals:
        """Where every solution is also non-zero on every block of the support."""
        return without(self.success, self.zero_block, self.maybe_zero_block)

    @property
    def fails_up_to(self) -> float:
        """The witness fails at every λ up to this one, so the search can end there."""
        return self.failing[0][1] if self.failing and not self.failing[0][0] else 0.0

    def add_failing(self, *intervals: Interval) -> None:
        widened = ((0.0 if low < self.lam_of_interest else low, high) for low, high in intervals)
        self.failing = union(self.failing, widened)

    def give_up_below(self, lam: float, may_fail: bool) -> None:
        """Leave smaller λ open. `may_fail` says whether any inactive block could enter there."""
        (self.undecided if may_fail else self.maybe_zero_block).append((0.0, lam))

    def spend(self, operations: float) -> None:
        """Count work that is about to be done, and raise if it is past the budget."""
        self.spent += operations
        if self.spent > self.budget:
            raise OverBudgetError

    def certify(self, lam: float) -> Certificate:
        """The support's certificate at λ, from the fastest solver."""
        if not self.problem.has_checker:
            from blockcvx.certificate.multipliers import certify_by_multipliers

            return certify_by_multipliers(
                self.problem, lam, self.support, "auto", is_thorough=False
            )
        has_prox = self.problem.penalty.scalar_prox is not None
        self.spend(certificate_work(self.problem))
        return certify(self.problem, lam, self.support, solver="prox" if has_prox else "clarabel")


def certificate_work(problem: BlockProblem) -> float:
    """Roughly the operations in one certificate: set-up per block column, and passes over X."""
    set_up = 2e8 if problem.penalty.scalar_prox is None else 6e6
    return (
        set_up * problem.blocks.shape[1]
        + 2.0 * require_problem(problem).X.size * problem.theta_shape[1]
    )
