"""Cone programs: as CVXPY compiles them, put together from parts, scaled and solved."""

from .attempts import SOLVER_OPTIONS
from .form import Cones, ConicForm, joined
from .program import ConicProgram
from .solution import ConicSolution, ConicStatus
from .solving import earlier_iterate, solve_conic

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
