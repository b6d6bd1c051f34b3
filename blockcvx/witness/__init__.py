"""The primal-dual witness: `certify` at one λ, and the windows of λ in which it succeeds."""

from .certifying import certify
from .window import Window
from .windowing import recovery_window

__all__ = ["Window", "certify", "recovery_window"]
