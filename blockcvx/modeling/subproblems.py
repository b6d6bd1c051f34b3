"""Any problem as the conic solvers take it: as independent subproblems."""

from weakref import WeakKeyDictionary

import numpy as np

from blockcvx.core.block_problem import BlockProblem
from blockcvx.core.problem import Problem, require_problem

from .model import Model
from .numerical import ColumnSubproblem, Subproblem, minimise

# A model of a generalised problem is compiled once, and lives as long as that problem does.
_MODELS: WeakKeyDictionary[Problem, Model] = WeakKeyDictionary()


def model_of(problem: BlockProblem) -> Model:
    if isinstance(problem, Model):
        return problem
    problem = require_problem(problem)
    if problem not in _MODELS:
        _MODELS[problem] = Model.from_problem(problem)
    return _MODELS[problem]


def subproblems_of(problem: BlockProblem, solver: str) -> list[Subproblem]:
    """The block columns of least squares, or the components of any other problem's `Model`."""
    if not (isinstance(problem, Problem) and problem.is_least_squares):
        return model_of(problem).subproblems(solver)
    columns = problem.preprocessed.block_columns()
    return [ColumnSubproblem(column, solver, j) for j, column in enumerate(columns)]


def least_objective(problem: Problem, lam: float) -> float:
    """A lower bound on the optimum, for any convex penalty."""
    total = 0.0
    for subproblem in subproblems_of(problem, "auto"):
        answer = minimise(subproblem, subproblem.thresholds(lam)).answer
        if not answer.is_solved:
            return -np.inf
        total += answer.objective - answer.error + subproblem.constant(lam)
    return total
