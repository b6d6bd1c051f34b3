"""`audit` and its report."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from blockcvx._utils.arrays import Floats, Mask
from blockcvx._utils.records import Json, as_record
from blockcvx._utils.text import printable
from blockcvx._utils.validation import as_number, as_real_array
from blockcvx.core.problem import Problem, theta_of
from blockcvx.errors import InputError
from blockcvx.solvers.backends import Settings

from .diagnosis import Diagnosis, diagnose
from .judging import Trial
from .supports import SupportComparison, compare_supports
from .violations import Violation, worst_violations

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
    problem: Problem, lam: float, theta: Any, tol: float = 1e-6, *, reference: Any = None
) -> "AuditReport":
    """Judge a Θ from any solver, and say why it is wrong if it is.

    Args:
        theta: p×r, in the user's units, without the intercept; or a result with `.theta`. NaN,
            infinity and an r×p shape fail the audit; any other shape is an error.
        tol: Θ is optimal if, in each block column, P(Θ) exceeds the optimum by at most
            `tol` times P(Θ), where a constant in P that no Θ can change counts only up to a limit.
        reference: a known solution, in place of our own solve. It is trusted only as far as its
            duality gap goes.
    """
    tol = Settings.checked(problem, "auto", tol).tol
    if tol >= 1:
        raise InputError(f"tol is {tol:g}, which every Θ would meet: pass a number below 1")
    problem.penalty.require_norm("audit")
    theta = theta_of(theta)
    lam, values = as_number("lam", lam), as_real_array("theta", theta.values)
    known = None if reference is None else problem.as_theta(reference, "reference").copy()
    shape = problem.X.shape[1], problem.Y.shape[1]
    is_turned = values.shape == shape[::-1] != shape
    if is_turned:
        theta, values = theta.transposed(), values.T

    defect, finite = None, np.isfinite(values)
    if not finite.all():
        theta, where = (
            theta_of(np.zeros(values.shape)),
            ", ".join(map(str, np.argwhere(~finite)[0])),
        )
        defect = f"Θ holds NaN or infinity in {(~finite).sum()} entries, first at [{where}]."
    if values.shape != shape or theta.rows or theta.columns or defect:
        values = problem.as_theta(theta)
    trial = Trial(problem, lam, values.copy(), tol, known=known)
    if is_turned and min(shape) > 1 and defect is None:
        defect = f"Θ is transposed: its shape is {shape[::-1]}, not {shape}."
    optimal = False if defect else trial.optimal
    return AuditReport(problem, lam, tol, optimal, trial, defect, bool(finite.all()))


@dataclass(frozen=True, eq=False, repr=False)
class AuditReport:
    """The verdict on a Θ. Figures that need a solve are computed on first access.

    Attributes:
        optimal: True if a duality bound shows that Θ is within `tol`, False if a better Θ shows
            that it is not, and None if neither does, as when our own solve does not converge.
    """

    problem: Problem
    lam: float
    tol: float
    optimal: bool | None
    _trial: Trial
    _defect: str | None  # why Θ has no objective at all
    _is_finite: bool

    def _figure(self, value: Any) -> float:
        return np.inf if self._defect else float(value)

    @property
    def objective(self) -> float:
        """P(Θ), at the best intercept if there is one."""
        return self._figure(self._trial.answer.objectives.sum())

    @property
    def gap(self) -> float:
        """The duality gap at Θ: an upper bound on `suboptimality`, often a loose one."""
        return self._figure(self._trial.answer.gaps.sum())

    @property
    def reference(self) -> Floats:
        """Our own polished solution; where there are many, one reached from Θ."""
        return self.problem.shaped(self._trial.reference.theta)

    @property
    def suboptimality(self) -> float:
        """P(Θ) − P(reference), in the units of the objective."""
        return self._figure(self._trial.excess.sum())

    @property
    def relative_suboptimality(self) -> float:
        """The suboptimality as the share that `tol` bounds, in the worst block column."""
        answer = self._trial.answer
        if np.isinf(answer.objectives).any():
            return np.inf
        return self._figure(answer.relative(self._trial.excess).max())

    @property
    def distance(self) -> float:
        """The Frobenius distance from Θ to `reference`."""
        with np.errstate(over="ignore"):
            difference = self._trial.answer.theta - self._trial.reference.theta
            return self._figure(np.linalg.norm(difference))

    @cached_property
    def _supports(self) -> SupportComparison:
        if not self._defect:
            return compare_supports(self._trial)
        none = np.zeros(self.problem.blocks.shape, dtype=bool)
        return SupportComparison(none, none, none, False)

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

    @cached_property
    def violations(self) -> tuple[Violation, ...]:
        """The five blocks that break their optimality conditions most, worst first."""
        return () if self._defect else worst_violations(self._trial.answer)

    @cached_property
    def _diagnosis(self) -> Diagnosis:
        trial = self._trial
        if self._defect:
            if not self._is_finite:
                return Diagnosis(None, (self._defect,))
            if trial.optimal:
                return Diagnosis(None, (f"{self._defect} Its transpose passes.",))
            further = () if trial.optimal is None else diagnose(trial).hints
            return Diagnosis(None, (f"{self._defect} Its transpose does not pass.", *further))
        if self.optimal is None:
            hint = "Our own solution is not accurate enough to decide: try a larger tol."
            return Diagnosis(None, (hint,))
        return Diagnosis(self.lam, ()) if self.optimal else diagnose(trial)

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
        if self._trial.was_made_feasible:
            lines.append("Negligible infeasible entries were set to zero first.")
        if not self.optimal and self.violations:
            lines.append("Worst KKT violations:")
            lines += [f"  block {v.name}: {v.amount:.2g} ({v.condition})" for v in self.violations]
        return lines
