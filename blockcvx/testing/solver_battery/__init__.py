"""Graded test cases for a solver, in Python or, through files, in any language."""

from .cases import Case
from .catalogue import FEATURES, battery
from .files import export_battery, score_answers
from .report import SolverReport, check_solver

__all__ = [
    "FEATURES",
    "Case",
    "SolverReport",
    "battery",
    "check_solver",
    "export_battery",
    "score_answers",
]
