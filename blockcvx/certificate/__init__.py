"""The primal-dual witness: `certify` proves a verdict, and `verify` proves a saved one again."""

from .certify import certify
from .checker import Verdict
from .result import Certificate
from .verification import check, verify

__all__ = ["Certificate", "Verdict", "certify", "check", "verify"]
