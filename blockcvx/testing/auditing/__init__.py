"""Whether someone else's Θ is optimal, and why not.

`evaluation` gives the objective and the duality gap of a Θ, and `forms` its terms under each loss.
`optimality` gives the verdict, with a reference solve where the gap is not enough.
For a Θ that fails, `datafits` and `conventions` list the other problems that it may solve,
`hypotheses` fits λ under each, and `diagnosis` audits the best fits. `findings` collects all that
for the `report`.

A `Model`, or a penalty without a duality gap, gets its findings from `numerical`.
"""

from .report import AuditReport, assert_optimal, audit
from .violations import Violation

__all__ = ["AuditReport", "Violation", "assert_optimal", "audit"]
