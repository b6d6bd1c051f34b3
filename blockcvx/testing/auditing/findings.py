"""What a report shows, and where it comes from for a problem with a duality gap."""

from functools import cached_property
from typing import Protocol

import numpy as np

from blockcvx._utils.arrays import Floats

from .causes import Diagnosis
from .diagnosis import diagnose
from .optimality import OptimalityTest
from .supports import SupportComparison, compare_supports
from .violations import Violation, worst_violations


class Findings(Protocol):
    """The figures of an `AuditReport`, which explains each, for a finite Θ of the right shape."""

    @property
    def optimal(self) -> bool | None: ...
    @property
    def was_made_feasible(self) -> bool: ...
    @property
    def objective(self) -> float: ...
    @property
    def gap(self) -> float: ...
    @property
    def reference(self) -> Floats: ...
    @property
    def suboptimality(self) -> float: ...
    @property
    def relative_suboptimality(self) -> float: ...
    @property
    def distance(self) -> float: ...
    @property
    def supports(self) -> SupportComparison: ...
    @property
    def violations(self) -> tuple[Violation, ...]: ...

    def diagnose(self) -> Diagnosis:
        """The cause of a failure."""


class GapFindings:
    """`Findings` from the duality gap. Those that need a solve are computed on first access."""

    def __init__(self, test: OptimalityTest, warm_start: Floats | None = None) -> None:
        self._warm_start = warm_start
        self._test = test
        self.was_made_feasible = test.was_made_feasible

    @property
    def optimal(self) -> bool | None:
        return self._test.optimal

    @property
    def objective(self) -> float:
        return float(self._test.answer.objectives.sum())

    @property
    def gap(self) -> float:
        return float(self._test.answer.gaps.sum())

    @property
    def reference(self) -> Floats:
        return self._test.reference.theta

    @property
    def suboptimality(self) -> float:
        return float(self._test.suboptimality.sum())

    @property
    def relative_suboptimality(self) -> float:
        answer = self._test.answer
        if answer.is_infinite:
            return np.inf
        return float(answer.relative(self._test.suboptimality).max())

    @property
    def distance(self) -> float:
        answer = self._test.answer
        with np.errstate(over="ignore", invalid="ignore"):
            difference = answer.theta - self.reference
            if answer.problem.loss.couples_responses:  # nothing decides an unpenalised row's shift
                is_free = answer.entries_of((answer.problem.weights == 0) | (answer.lam == 0))
                difference -= np.where(is_free, difference.mean(axis=1, keepdims=True), 0.0)
            return float(np.linalg.norm(difference))

    @cached_property
    def supports(self) -> SupportComparison:
        return compare_supports(self._test)

    @cached_property
    def violations(self) -> tuple[Violation, ...]:
        return worst_violations(self._test.answer)

    def diagnose(self) -> Diagnosis:
        return diagnose(self._test, self._warm_start)
