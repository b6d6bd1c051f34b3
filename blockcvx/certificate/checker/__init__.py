"""The checker: the user's numbers and any candidate in, enclosures and a verdict out.

It imports no solver, so a solver's bug can leave a verdict undecided but cannot make it wrong.
Labels such as (E3) refer to docs/proof.md.
"""

from .claims import Claims, Refined, Verdict

__all__ = ["Claims", "Refined", "Verdict"]
