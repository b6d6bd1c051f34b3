"""One case of the battery, and how an answer to it is judged."""

import inspect
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any
from unittest import SkipTest

import numpy as np

from blockcvx._utils.arrays import Floats, as_dense
from blockcvx._utils.text import plain, printable
from blockcvx._utils.validation import as_real_array
from blockcvx.core.problem import Problem
from blockcvx.errors import InputError

from .auditing import AuditReport, audit

Solver = Callable[..., Any]


class Result(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"
    UNDECIDED = "undecided"


@dataclass(frozen=True, eq=False)
class CaseResult:
    """What became of a case, why, and the audit if there was an answer to audit."""

    name: str
    grade: str
    result: Result
    reason: str = ""
    audit: AuditReport | None = field(default=None, repr=False)
    error: BaseException | None = field(default=None, repr=False)


@dataclass(frozen=True, eq=False, repr=False)
class Case:
    """A problem with a known solution `theta`. It prints as its name, for use as a pytest id.

    Attributes:
        grade: "basic", "hard" or "robust".
        arguments: an X, Y or start in a form that the case is about.
        before: another problem, to be solved first.
    """

    name: str
    grade: str
    problem: Problem
    lam: float
    theta: Floats
    arguments: Mapping[str, Any] = field(default_factory=dict)
    before: "Case | None" = None

    @printable
    def __repr__(self) -> str:
        return self.name

    def check(self, solver: Solver, tol: float = 1e-6, *, support: bool = True) -> None:
        """Run as a test: raises `AssertionError`, or `unittest.SkipTest`, which pytest obeys."""
        __tracebackhide__ = True
        found = self.run(solver, tol, support=support)
        if found.result is Result.SKIPPED:
            raise SkipTest(found.reason)
        if found.result is not Result.PASSED:
            details = "" if found.audit is None else f"\n{found.audit}"
            raise AssertionError(f"{self.name}: {found.reason}{details}") from found.error

    def run(self, solver: Solver, tol: float = 1e-6, *, support: bool = True) -> CaseResult:
        """Call the solver and judge its answer. An exception fails the case."""
        if lacking := set(self.arguments) - _parameters(solver):
            return self.ended(Result.SKIPPED, f"the solver has no parameter {min(lacking)}")
        try:
            if self.before is not None:
                self.before._call(solver)
            answer, changed = self._call(solver)
        except (Exception, SystemExit) as error:
            reason = plain(f"raised {type(error).__name__}: {error}")
            return self.ended(Result.FAILED, reason, error=error)
        if changed:
            return self.ended(Result.FAILED, f"modified its input {changed[0]}")
        return self.judge(answer, tol, support=support)

    def _call(self, solver: Solver) -> tuple[Any, list[str]]:
        """The answer, and the inputs that were changed. The solver gets copies."""
        originals = {"X": self.problem.X, "Y": self.problem.Y, **self.arguments}
        given = {k: _copy(v, k in self.arguments) for k, v in originals.items()}
        own = self.problem
        problem = Problem(
            *(given["X"], given["Y"], own.blocks, own.penalty, own.weights),
            *(own.fit_intercept, own.standardize, own.sample_weight),
        )
        wanted = _parameters(solver)
        answer = solver(problem, self.lam, **{k: v for k, v in given.items() if k in wanted})
        return answer, [
            name
            for name in "XY"
            for held in (given[name], getattr(problem, name))
            if not np.array_equal(as_dense(held), as_dense(originals[name]))
        ]

    def judge(self, answer: Any, tol: float = 1e-6, *, support: bool = True) -> CaseResult:
        """Judge a Θ, or an object with `.theta` and perhaps a `.gap`, which must be honest."""
        try:
            theta = as_real_array("the answer", getattr(answer, "theta", answer))
            claimed = getattr(answer, "gap", None)
            claimed = None if claimed is None else as_real_array("its gap", claimed).sum()
            if theta.shape[::-1] != self.theta.shape:
                self.problem.as_theta(np.zeros(theta.shape), "the answer")
        except InputError as error:
            return self.ended(Result.FAILED, str(error))
        report = audit(self.problem, self.lam, theta, tol, reference=self.theta)
        if report.optimal is False:
            size = f"not optimal (relative suboptimality {report.relative_suboptimality:.2g})."
            return self.ended(Result.FAILED, " ".join([size, *report.hints]), report)
        if claimed is not None:
            rounding = 1e-12 * self.problem.objective(0 * self.theta, self.lam)
            if not report.suboptimality <= claimed + rounding:
                reason = f"reports a gap of {claimed:.2g}, but is {report.suboptimality:.2g} off"
                return self.ended(Result.FAILED, reason, report)
        if support and report.support_matches is False:
            blocks = self.problem.list_blocks(report.wrongly_zero | report.wrongly_nonzero)
            return self.ended(Result.FAILED, f"wrong support in {blocks}", report)
        if report.optimal is None or (support and report.support_matches is None):
            return self.ended(Result.UNDECIDED, "too close to call", report)
        return self.ended(Result.PASSED, "", report)

    def ended(
        self,
        result: Result,
        reason: str,
        report: AuditReport | None = None,
        error: BaseException | None = None,
    ) -> CaseResult:
        return CaseResult(self.name, self.grade, result, reason, report, error)


def _parameters(solver: Solver) -> set[str]:
    """The names that a solver takes after the problem and λ."""
    if not callable(solver):
        raise InputError(f"solver is {solver!r}: pass a function of (problem, lam)")
    return set(list(inspect.signature(solver).parameters)[2:])


def _copy(array: Any, keep_form: bool) -> Any:
    if not keep_form or not isinstance(array, np.ndarray):
        return deepcopy(array)
    if array.flags.forc:
        copy = array.copy(order="K")
    else:
        copy = array.repeat(2, axis=0).repeat(3, axis=1)[::2, ::3]
    copy.flags.writeable = array.flags.writeable
    return copy
