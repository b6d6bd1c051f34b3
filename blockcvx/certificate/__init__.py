"""The primal-dual witness: `certify` proves a verdict, and `verify` proves a saved one again.

Each line imports only from those below it:

| Files                    | Job                                                                 |
|--------------------------|---------------------------------------------------------------------|
| window/                  | The intervals of λ in which the witness succeeds                    |
| certifying, verification | The steps of the witness; the same proof from a given Θ or a file   |
| interval/                | One verdict for every λ of an interval, from candidates at knots    |
| multipliers              | The numerical witness of a `Model`, or of a penalty that is no norm |
| primal, truth            | Θ̃ from the solvers; the comparison with a true Θ*                  |
| result                   | `Certificate`                                                       |
| evidence, summary        | Candidates that the verifier can decide from; the words of a result |
| ball_proof, location     | The claims that follow from the verifier's inequality               |
| storage, refinement      | The file; Newton steps that add digits to a candidate               |
| precise_step             | One such step in extended precision throughout                      |
| checker/, verifier       | The two programs that prove. They trust nothing above this line     |
"""

from .certifying import certify
from .checker import Verdict
from .interval import IntervalCertificate
from .result import Certificate
from .verification import check, verify

__all__ = ["Certificate", "IntervalCertificate", "Verdict", "certify", "check", "verify"]
