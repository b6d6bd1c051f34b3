"""One case of the battery, and the scoring of a solver's answer to it."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from enum import StrEnum
from unittest import SkipTest

import numpy as np

from blockcvx._utils.arrays import Floats, Matrix, as_dense
from blockcvx._utils.text import plain, printable
from blockcvx._utils.validation import as_real_array
from blockcvx.core.partition import Partition
from blockcvx.core.problem import Problem
from blockcvx.errors import InputError
from blockcvx.testing.auditing import AuditReport, audit

Solver = Callable[..., object]  # of a problem and λ; what it returns is checked
GAP_ROUNDING = 1e-12  # of P(0): the most by which a reported gap may be too small


class Result(StrEnum):
    """How a case ended."""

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

    @classmethod
    def of(
        cls,
        case: "Case",
        result: Result,
        reason: str,
        audit: AuditReport | None = None,
        error: BaseException | None = None,
    ) -> "CaseResult":
        """A result under the name and the grade of `case`."""
        return cls(case.name, case.grade, result, reason, audit, error)


@dataclass(frozen=True, eq=False, repr=False)
class Case:
    """A problem with a known solution. It prints as its name, for use as a pytest id.

    Attributes:
        name: the loss unless it is squared, the penalty, and what the case is about.
        grade: "basic", "hard" or "robust".
        problem, lam, theta: what to solve, and one solution.
        arguments: an X, Y or start in a form that the case is about, or the `lams` of a path.
        before: another problem, to be solved first.
        points: of a path, the case at each of its λ. Its own `lam` and `theta` are the last's.

    Example:
        >>> import blockcvx as bc
        >>> case = bc.testing.battery("l1", supports=[])[0]
        >>> case, case.theta.ravel().tolist()
        (l1-orthogonal, [2.0, 0.0, 0.0, 0.0])
        >>> case.check(lambda problem, lam: [2, 0, 0, 0])
        >>> case.run(lambda problem, lam: 1 / 0).reason
        'raised ZeroDivisionError: division by zero'
    """

    name: str
    grade: str
    problem: Problem
    lam: float
    theta: Floats
    arguments: Mapping[str, Matrix] = field(default_factory=dict)
    before: "Case | None" = None
    points: "tuple[Case, ...]" = ()

    @printable
    def __repr__(self) -> str:
        return self.name

    def check(self, solver: Solver, tol: float = 1e-6, *, support: bool = True) -> None:
        """Run the case as a test.

        Args:
            solver, tol, support: as in `check_solver`.

        Raises:
            AssertionError: unless the case passes.
            unittest.SkipTest: if the solver lacks a parameter that the case needs. pytest obeys it.
        """
        __tracebackhide__ = True
        found = self.run(solver, tol, support=support)
        if found.result is Result.SKIPPED:
            raise SkipTest(found.reason)
        if found.result is not Result.PASSED:
            details = "" if found.audit is None else f"\n{found.audit}"
            raise AssertionError(f"{self.name}: {found.reason}{details}") from found.error

    def run(self, solver: Solver, tol: float = 1e-6, *, support: bool = True) -> CaseResult:
        """Call the solver and audit its answer. An exception fails the case.

        Args:
            solver, tol, support: as in `check_solver`.

        Returns:
            The `result`, its `reason`, and the `audit` or the `error` behind it.
        """
        if lacking := set(self.arguments) - _parameters(solver):
            return CaseResult.of(
                self, Result.SKIPPED, f"the solver has no parameter {min(lacking)}"
            )
        try:
            if self.before is not None:
                self.before._call(solver)
            answer, changed = self._call(solver)
        except (Exception, SystemExit) as error:
            reason = plain(f"raised {type(error).__name__}: {error}")
            return CaseResult.of(self, Result.FAILED, reason, error=error)
        if changed:
            return CaseResult.of(self, Result.FAILED, f"modified its input {changed[0]}")
        return self.judge(answer, tol, support=support)

    def _call(self, solver: Solver) -> tuple[object, list[str]]:
        """The answer, and the inputs that were changed. The solver gets copies."""
        originals = {"X": self.problem.X, "Y": self.problem.Y, **self.arguments}
        given = {
            name: _copy_with_layout(array) if name in self.arguments else deepcopy(array)
            for name, array in originals.items()
        }
        problem = self.problem.restated(X=given["X"], Y=given["Y"])
        wanted = _parameters(solver)
        extras = {name: array for name, array in given.items() if name in wanted}
        answer = solver(problem, self.lam, **extras)
        changed = [
            name
            for name in ("X", "Y")
            for held in (given[name], getattr(problem, name))
            if not np.array_equal(as_dense(held), as_dense(originals[name]), equal_nan=True)
        ]
        return answer, changed

    def judge(self, answer: object, tol: float = 1e-6, *, support: bool = True) -> CaseResult:
        """Audit an answer to this case.

        Args:
            answer: a Θ, or an object with `.theta` and perhaps a `.gap`, which must bound the
                suboptimality; for a path, a sequence of them. Anything else fails the case.
            tol, support: as in `check_solver`.

        Returns:
            The `result`, its `reason`, and the `audit` behind it.
        """
        if self.points:
            return self._judge_path(answer, tol, support)
        try:
            theta = as_real_array("the answer", getattr(answer, "theta", answer))
            claimed = getattr(answer, "gap", None)
            claimed = None if claimed is None else as_real_array("its gap", claimed).sum()
            # The audit explains a transposed Θ, and NaN. Any other shape is refused here.
            if theta.shape[::-1] != self.theta.shape:
                self.problem.as_theta(np.zeros(theta.shape), "the answer")
        except InputError as error:
            return CaseResult.of(self, Result.FAILED, str(error))
        report = audit(self.problem, self.lam, theta, tol, reference=self.theta)
        if report.optimal is False:
            size = f"not optimal (relative suboptimality {report.relative_suboptimality:.2g})."
            return CaseResult.of(self, Result.FAILED, " ".join([size, *report.hints]), report)
        if claimed is not None:
            rounding = GAP_ROUNDING * self.problem.objective(0 * self.theta, self.lam)
            if not report.suboptimality <= claimed + rounding:
                reason = f"reports a gap of {claimed:.2g}, but is {report.suboptimality:.2g} off"
                return CaseResult.of(self, Result.FAILED, reason, report)
        if support and report.support_matches is False:
            blocks = self.problem.list_blocks(report.wrongly_zero | report.wrongly_nonzero)
            return CaseResult.of(self, Result.FAILED, f"wrong support in {blocks}", report)
        if report.optimal is None or (support and report.support_matches is None):
            return CaseResult.of(self, Result.UNDECIDED, "too close to call", report)
        return CaseResult.of(self, Result.PASSED, "", report)

    def _judge_path(self, answers: object, tol: float, support: bool) -> CaseResult:
        """The result at the first λ that fails, or else is undecided, or else at the last."""
        if isinstance(answers, np.ndarray):
            answers = answers.tolist()
        if not isinstance(answers, Sequence) or len(answers) != len(self.points):
            reason = f"the answer must be a sequence of {len(self.points)} Θ, one for each of lams"
            return CaseResult.of(self, Result.FAILED, reason)
        undecided = None
        for point, answer in zip(self.points, answers, strict=True):
            found = point.judge(answer, tol, support=support)
            reason = found.reason and f"at λ = {point.lam:g}: {found.reason}"
            found = CaseResult.of(self, found.result, reason, found.audit)
            if found.result is Result.FAILED:
                return found
            if found.result is Result.UNDECIDED:
                undecided = undecided or found
        return undecided or found


def uneven_weights(blocks: Partition) -> Floats:
    """Weights on both sides of 1, no two of them equal."""
    return np.geomspace(0.4, 2.5, np.prod(blocks.shape)).reshape(blocks.shape)


def _parameters(solver: Solver) -> set[str]:
    """The names that a solver takes after the problem and λ."""
    if not callable(solver):
        raise InputError(f"solver is {solver!r}: pass a function of (problem, lam)")
    return set(list(inspect.signature(solver).parameters)[2:])


def _copy_with_layout(array: Matrix) -> Matrix:
    """A copy in the same storage order, strided if the array is, and as writeable as it is."""
    if not isinstance(array, np.ndarray):
        return deepcopy(array)
    if array.flags.forc:
        copy = array.copy(order="K")
    else:
        copy = array.repeat(2, axis=0).repeat(3, axis=1)[::2, ::3]
    copy.flags.writeable = array.flags.writeable
    return copy
