"""The primal-dual witness: `certify` at one λ, and the windows of λ in which it succeeds."""

from .certifying import certify

__all__ = ["certify"]
