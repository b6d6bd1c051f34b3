"""The primal-dual witness: `certify` proves a verdict, and `verify` proves a saved one again."""

from .certify import certify
from .checker import check
from .result import Certificate, Verdict
from .verification import verify

__all__ = ["Certificate", "Verdict", "certify", "check", "verify"]
