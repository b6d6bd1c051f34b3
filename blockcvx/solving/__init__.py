"""Solving at one λ: picks a back end, and turns its outcome into a `Solution`."""

from .api import solve
from .solution import Solution, Status

__all__ = ["Solution", "Status", "solve"]
