"""The intervals of λ in which the witness succeeds for a support."""

from .result import Window
from .search import recovery_window

__all__ = ["Window", "recovery_window"]
