"""The witness at every λ of an interval, for the squared loss with a norm.

`search` chooses the knots, `proof` says what they prove, `certifying` puts the block columns
together, and `result` holds the answer. docs/verifier.md has the argument.
"""

from .certifying import as_interval, certify_interval, verify_interval
from .result import IntervalCertificate

__all__ = ["IntervalCertificate", "as_interval", "certify_interval", "verify_interval"]
