"""The checker: the user's numbers and any candidate in, enclosures and a verdict out.

It trusts no solver, so a solver's bug can leave a verdict undecided but cannot make it wrong.
Labels such as (E3) refer to docs/proof.md.
"""

from .checker import check
from .result import Certificate, Verdict
from .verification import verify

__all__ = ["Certificate", "Verdict", "check", "verify"]
