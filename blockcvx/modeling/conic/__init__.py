"""Cone programs: as CVXPY compiles them, put together from parts, scaled and solved."""

from .form import Cones, ConicForm, joined
from .program import ConicProgram
from .solving import SOLVER_OPTIONS, ConicSolution, ConicStatus, earlier_iterate, solve_conic

__all__ = [
    "SOLVER_OPTIONS",
    "Cones",
    "ConicForm",
    "ConicProgram",
    "ConicSolution",
    "ConicStatus",
    "earlier_iterate",
    "joined",
    "solve_conic",
]
