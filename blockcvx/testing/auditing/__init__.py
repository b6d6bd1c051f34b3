"""Whether someone else's Θ is optimal, and why not.

`evaluation` gives the objective and the duality gap of a Θ.
`optimality` gives the verdict, with a reference solve where the gap is not enough.
For a Θ that fails, `conventions` lists the other problems that it may solve, `hypotheses` fits λ
under each, and `diagnosis` audits the best fits. `findings` collects all that for the `report`.

A `Model`, or a penalty that is no norm, has no such gap: its findings come from `numerical`.
"""

from .report import AuditReport, assert_optimal, audit
from .violations import Violation

__all__ = ["AuditReport", "Violation", "assert_optimal", "audit"]
