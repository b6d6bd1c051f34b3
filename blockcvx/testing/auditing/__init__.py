"""Whether someone else's Θ is optimal, and why not.

`auditor` takes the arguments, and `answers` the Θ among them. `evaluation` gives the objective and
the duality gap of a Θ, and `forms` its terms under each loss. `optimality` gives the verdict, with
a reference solve where the gap is not enough.

For a Θ that fails, `diagnosis` tries each of the `causes`. `datafits` and `conventions` list the
other problems that it may solve, and `hypotheses` fits λ under each. `screening`, `ridge_term` and
`indexing` read the pattern of its `misfit`, and `early_stopping` replays textbook methods.
`findings` collects all that for the `report`. A `path_report` holds one for each λ, with a
`path_diagnosis` of its own.

A `Model`, or a penalty without a duality gap, gets its findings from `numerical`.
"""

from .auditor import assert_optimal, audit
from .causes import Cause
from .path_report import PathAuditReport
from .report import AuditReport
from .violations import Violation

__all__ = ["AuditReport", "Cause", "PathAuditReport", "Violation", "assert_optimal", "audit"]
