"""The checker: the user's numbers and any candidate in, enclosures and a verdict out.

It imports no solver, so a solver's bug can leave a verdict undecided but cannot make it wrong.
Labels such as (E3) refer to docs/proof.md, which is the order in which to read the files:

| Steps | Files                                  | Result                                     |
|-------|----------------------------------------|--------------------------------------------|
| F     | standardised, deviations               | The problem in one form, and its rounding  |
| S     | duplicates, candidate                  | The same without redundant columns         |
| C     | conditioning                           | A bound on the least singular value        |
| E     | candidate, enclosure, error_bound      | Bounds on each block's ratio ‖S̃‖_*/w       |
| U     | column                                 | The claims about one block column          |
| X     | rational                               | More of them, from exact arithmetic        |
| V     | proof, claims                          | The verdict, and the claims about all of Θ |
"""

from .claims import Candidates, Claims, Refined, Verdict
from .proof import BaseProof, Proof
from .standardised import StandardisedProblem

__all__ = [
    "BaseProof",
    "Candidates",
    "Claims",
    "Proof",
    "Refined",
    "StandardisedProblem",
    "Verdict",
]
