"""`solve`, `solve_path` and the solvers behind them, which all answer to one duality gap."""

from .path import Path, solve_path
from .solution import Solution, Status
from .solving import solve

__all__ = ["Path", "Solution", "Status", "solve", "solve_path"]
