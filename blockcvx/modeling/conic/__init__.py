"""Cone programs: as CVXPY compiles them, put together from parts, scaled and solved."""

from .form import Cones, ConicForm, joined
from .program import ConicProgram
from .solving import SOLVER_OPTIONS, ConicSolution, ConicStatus, solve_conic

__all__ = [
    "SOLVER_OPTIONS",
    "Cones",
    "ConicForm",
    "ConicProgram",
    "ConicSolution",
    "ConicStatus",
    "joined",
    "solve_conic",
]
