"""`audit`, its report, and `assert_optimal`."""

from dataclasses import dataclass
from functools import cached_property
from typing import NoReturn

import numpy as np

from blockcvx._utils.arrays import Floats, Mask
from blockcvx._utils.records import Json, as_record
from blockcvx._utils.text import printable
from blockcvx._utils.validation import as_number, as_real_array
from blockcvx.core.block_problem import BlockProblem, Theta
from blockcvx.core.problem import Problem
from blockcvx.errors import InputError
from blockcvx.solvers.backends import Settings

from .diagnosis import Diagnosis
from .findings import Findings, GapFindings
from .optimality import OptimalityTest
from .supports import SupportComparison
from .violations import Violation

_JSON_FIELDS = (
    "optimal",
    "support_matches",
    "lam",
    "tol",
    "objective",
    "gap",
    "suboptimality",
    "relative_suboptimality",
    "distance",
    "implied_lam",
    "hints",
    "violations",
    "wrongly_zero",
    "wrongly_nonzero",
    "negligible",
)


def audit(
    problem: BlockProblem,
    lam: float,
    theta: Theta,
    tol: float = 1e-6,
    *,
    reference: Theta | None = None,
) -> "AuditReport":
    """Test a Θ from any solver for optimality, and say why it is wrong if it is.

    Args:
        problem: the `Problem` or the `Model` that the solver was meant to solve.
        lam: the λ that the solver was given.
        theta: p×r, in the user's units, without the intercept; or a result with `.theta`. NaN,
            infinity and an r×p shape fail the audit; any other shape is an error.
        tol: Θ is optimal if, in each block column, P(Θ) exceeds the optimum by at most
            `tol` times P(Θ), where a constant in P that no Θ can change counts only up to a limit.
        reference: a known solution, in place of our own solve. It is trusted only as far as its
            duality gap goes, so it is used only for a `Problem` with a norm or an elastic net.

    Returns:
        The verdict, with the distance from the optimum and hints at the cause of a failure.

    Raises:
        SeparationError: if the problem has no solution.

    Example:
        With X = I and three samples, the solution is y with each entry shrunk by 3λ.

        >>> import numpy as np
        >>> import blockcvx as bc
        >>> problem = bc.Problem(np.eye(3), [9, 6, 1])
        >>> bc.audit(problem, 1.0, [6, 3, 0]).optimal
        True
        >>> bc.audit(problem, 1.0, [8, 5, 0]).hints
        ('Θ passes with a loss without 1/d, ½‖Y − XΘ‖², which amounts to λ/d.',)
    """
    tol = Settings.checked(problem, "auto", tol).tol
    if tol >= 1:
        raise InputError(f"tol is {tol:g}, which every Θ would meet: pass a number below 1")
    table = problem.table_of(theta)
    lam = as_number("lam", lam)
    values = as_real_array("theta", table.values)
    known = None if reference is None else problem.as_theta(reference, "reference").copy()
    shape = problem.theta_shape
    is_transposed = values.shape == shape[::-1] != shape
    if is_transposed:
        table = table.transposed()
        values = values.T

    defect = None
    non_finite = ~np.isfinite(values)
    if non_finite.any():
        first = ", ".join(map(str, np.argwhere(non_finite)[0]))
        defect = f"Θ holds NaN or infinity in {non_finite.sum()} entries, first at [{first}]."
        values = problem.as_theta(np.zeros(values.shape))
    elif values.shape != shape or table.rows or table.columns:
        values = problem.as_theta(table)
    if is_transposed and min(shape) > 1 and defect is None:
        defect = f"Θ is transposed: its shape is {shape[::-1]}, not {shape}."

    findings: Findings
    if isinstance(problem, Problem) and problem.penalty.has_duality_gap:
        test = OptimalityTest(problem, lam, values.copy(), tol, known_solution=known)
        findings = GapFindings(test)
    else:
        from .numerical import NumericalFindings

        findings = NumericalFindings(problem, lam, values.copy(), tol)
    return AuditReport(
        problem,
        lam,
        tol,
        optimal=False if defect else findings.optimal,
        _findings=findings,
        _defect=defect,
        _is_finite=not non_finite.any(),
    )


def assert_optimal(
    problem: BlockProblem, lam: float, theta: Theta, tol: float = 1e-6, *, support: bool = False
) -> "AuditReport":
    """Assert, in a test, that an audit shows Θ to be optimal.

    Args:
        problem, lam, theta, tol: as in `blockcvx.audit`.
        support: whether the zero and non-zero blocks must be right too.

    Returns:
        The report of the audit that passed.

    Raises:
        AssertionError: with the report as its message, also if the audit is undecided.

    Example:
        >>> import numpy as np
        >>> import blockcvx as bc
        >>> problem = bc.Problem(np.eye(3), [9, 6, 1])
        >>> report = bc.testing.assert_optimal(problem, 1.0, [6, 3, 0])
        >>> bc.testing.assert_optimal(problem, 1.0, [6, 0, 0])
        Traceback (most recent call last):
        AssertionError: Audit at λ = 1: NOT optimal (tol 1e-06)
        ...
    """
    __tracebackhide__ = True
    report = audit(problem, lam, theta, tol)
    if not report.optimal or (support and not report.support_matches):
        raise AssertionError(str(report))
    return report


@dataclass(frozen=True, eq=False, repr=False)
class AuditReport:
    """The verdict on a Θ. Figures that need a solve are computed on first access.

    Attributes:
        problem, lam, tol: as given to `audit`.
        optimal: True if a duality bound shows that Θ is within `tol`, False if a better Θ shows
            that it is not, and None if neither does, as when our own solve does not converge.

    Example:
        The solution is (6, 3, 0). Leaving out its second entry costs 3²/2d = 1.5.

        >>> import numpy as np
        >>> import blockcvx as bc
        >>> report = bc.audit(bc.Problem(np.eye(3), [9, 6, 1]), 1.0, [6, 0, 0])
        >>> report.optimal, round(report.suboptimality, 6)
        (False, 1.5)
        >>> report.wrongly_zero.ravel().tolist()
        [False, True, False]
    """

    problem: BlockProblem
    lam: float
    tol: float
    optimal: bool | None
    _findings: Findings
    _defect: str | None  # why Θ has no objective at all
    _is_finite: bool

    def _figure(self, value: float) -> float:
        """`value`, or infinity for a Θ that has no objective."""
        return np.inf if self._defect else float(value)

    @property
    def objective(self) -> float:
        """P(Θ), at the best intercept if there is one."""
        return self._figure(self._findings.objective)

    @property
    def gap(self) -> float:
        """The duality gap at Θ: an upper bound on `suboptimality`, often a loose one."""
        return self._figure(self._findings.gap)

    @property
    def reference(self) -> Floats:
        """Our own polished solution; where there are many, one reached from Θ."""
        return self.problem.in_own_columns(self.problem.shaped(self._findings.reference))

    @property
    def suboptimality(self) -> float:
        """P(Θ) − P(reference), in the units of the objective."""
        return self._figure(self._findings.suboptimality)

    @property
    def relative_suboptimality(self) -> float:
        """The suboptimality as the share that `tol` bounds, in the worst block column."""
        return self._figure(self._findings.relative_suboptimality)

    @property
    def distance(self) -> float:
        """The Frobenius distance from Θ to `reference`, less shifts that change nothing."""
        return self._figure(self._findings.distance)

    @cached_property
    def _supports(self) -> SupportComparison:
        if not self._defect:
            return self._findings.supports
        none = np.zeros(self.problem.blocks.shape, dtype=bool)
        return SupportComparison(none, none, none, matches=False)

    @property
    def support_matches(self) -> bool | None:
        """Whether no block is wrongly zero or wrongly non-zero. None if that is not decided."""
        return self._supports.matches

    @property
    def wrongly_zero(self) -> Mask:
        """p̄×r̄: blocks of the reference that Θ lacks, where no solution lacks all that Θ does."""
        return self._supports.wrongly_zero

    @property
    def wrongly_nonzero(self) -> Mask:
        """p̄×r̄: blocks of Θ, negligible ones aside, that are zero in every solution."""
        return self._supports.wrongly_nonzero

    @property
    def negligible(self) -> Mask:
        """p̄×r̄: blocks read as zero, as no entry moves the fit by more than 1e-6·‖Y‖."""
        return self._supports.negligible

    @property
    def violations(self) -> tuple[Violation, ...]:
        """The five blocks that break their optimality conditions most, worst first."""
        return () if self._defect else self._findings.violations

    @cached_property
    def _diagnosis(self) -> Diagnosis:
        findings = self._findings
        if self._defect:
            if not self._is_finite:
                return Diagnosis(None, (self._defect,))
            if findings.optimal:
                return Diagnosis(None, (f"{self._defect} Its transpose passes.",))
            further = () if findings.optimal is None else findings.diagnose().hints
            return Diagnosis(None, (f"{self._defect} Its transpose does not pass.", *further))
        if self.optimal is None:
            hint = "Our own solution is not accurate enough to decide: try a larger tol."
            return Diagnosis(None, (hint,))
        return Diagnosis(self.lam, ()) if self.optimal else findings.diagnose()

    @property
    def implied_lam(self) -> float | None:
        """The λ at which Θ passes on this same problem. None if none is found, or if a failed Θ
        is zero, which solves a whole range."""
        return self._diagnosis.implied_lam

    @property
    def hints(self) -> tuple[str, ...]:
        """What went wrong. A convention is named only if Θ passes an audit under it."""
        return self._diagnosis.hints

    def __bool__(self) -> NoReturn:
        raise TypeError("an audit report has no truth value: use .optimal or .support_matches")

    def to_dict(self) -> dict[str, Json]:
        """As plain data: what `blockcvx audit --json` prints of it."""
        return as_record(self, _JSON_FIELDS)

    @printable
    def __repr__(self) -> str:
        verdict = {True: "optimal", False: "NOT optimal", None: "undecided"}[self.optimal]
        lines = [f"Audit at λ = {self.lam:.6g}: {verdict} (tol {self.tol:g})"]
        if not self._defect:
            lines += self._details()
        return "\n".join(lines + [f"Hint: {hint}" for hint in self.hints])

    def _details(self) -> list[str]:
        support = {True: "matches", False: "differs", None: "undecided"}[self.support_matches]
        lines = [
            f"Objective {self.objective:.10g}, gap {self.gap:.2g}, suboptimality "
            f"{self.suboptimality:.2g} (relative {self.relative_suboptimality:.2g}), "
            f"distance {self.distance:.2g}",
            f"Support: {support}",
        ]
        for title, blocks in (
            ("Wrongly zero", self.wrongly_zero),
            ("Wrongly non-zero", self.wrongly_nonzero),
        ):
            if blocks.any():
                lines.append(f"{title}: {self.problem.list_blocks(blocks)}")
        if self.negligible.any():
            lines.append(f"Negligible blocks, read as zero: {self.negligible.sum()}")
        if self._findings.was_made_feasible:
            lines.append("Negligible infeasible entries were set to zero first.")
        if not self.optimal and self.violations:
            lines.append("Worst KKT violations:")
            lines += [f"  block {v.name}: {v.amount:.2g} ({v.condition})" for v in self.violations]
        return lines
