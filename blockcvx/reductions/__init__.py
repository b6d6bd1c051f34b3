"""The user's problem in the form that solvers want: ½‖Y − XΘ‖² + Σ t_i‖Θ_i‖ per block column."""

from .block_column import BlockColumn, Fit, Outcome
from .design import Design, standard_design
from .examination import examine_together
from .least_squares import LeastSquares

__all__ = [
    "BlockColumn",
    "Design",
    "Fit",
    "LeastSquares",
    "Outcome",
    "examine_together",
    "standard_design",
]
