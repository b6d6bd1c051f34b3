"""Minimise f(Θ) + Σ t_i·g(Θ_i) for any convex f and g, and find the witness from the multipliers.

f holds the loss, its other variables and the constraints. Everything here rests on a conic
solver's accuracy. docs/models.md derives it, in the order of the files:

| File             | Job                                                             |
|------------------|-----------------------------------------------------------------|
| compiled         | A user's CVXPY model as cone programs, one for each component   |
| loss_forms       | f as a cone program, with some entries of Θ held at zero        |
| subproblem       | One solve with some blocks held at zero, and its multiplier     |
| minimum          | The solution, from a working set, with exact zeros              |
| best_multiplier  | τ*, the least largest ratio among all multipliers               |
| evaluation       | The objective at a given Θ                                      |
| tilts            | Claims that a small linear term can test                        |
| least_squares    | A block column of a `Problem` as a subproblem                   |
| admm             | A quicker solver for that                                       |
"""

from .best_multiplier import MultiplierSearch, lambda_max
from .compiled import CompiledModel
from .evaluation import Value, evaluate
from .least_squares import ColumnSubproblem
from .minimum import Minimum, minimise, minimise_along, require_solution
from .subproblem import Answer, Subproblem
from .tilts import always_nonzero, is_sharp_at_zero

__all__ = [
    "Answer",
    "ColumnSubproblem",
    "CompiledModel",
    "Minimum",
    "MultiplierSearch",
    "Subproblem",
    "Value",
    "always_nonzero",
    "evaluate",
    "is_sharp_at_zero",
    "lambda_max",
    "minimise",
    "minimise_along",
    "require_solution",
]
