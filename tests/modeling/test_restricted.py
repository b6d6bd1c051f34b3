"""(41) as the paper states it, and the reductions around it."""

import cvxpy as cp
import numpy as np
import pytest

import blockcvx as bc
from blockcvx.modeling.conic import ConicProgram, solve_conic
from blockcvx.modeling.reductions import (
    CapThresholds,
    Chain,
    CompressRows,
    ModelSolution,
    ScaleData,
)
from blockcvx.modeling.restricted import formulate

RNG = np.random.default_rng(0)
X, Y = RNG.standard_normal((20, 8)) * [1, 1, 9, 9, 1, 1, 1, 1], 5 * RNG.standard_normal((20, 2))
WEIGHTS, LAM = [1, 2, 500, 1], 0.3  # the third threshold is high enough to be capped
CHAINS = {
    "none": lambda column: [],
    "scale": lambda column: [ScaleData(column)],
    "compress": lambda column: [CompressRows()],
    "all": lambda column: [ScaleData(column), CapThresholds(column), CompressRows()],
}
PENALTIES = {"norm": lambda block: cp.max(cp.abs(block)), "no norm": cp.sum_squares}


def solve_accurately(problem):
    program = ConicProgram(problem)
    found = solve_conic(program.form)
    program.unpack(found.x, found.z, found.objective)


@pytest.mark.parametrize("chain", CHAINS)
@pytest.mark.parametrize("kind", PENALTIES)
def test_the_model_is_41_with_41b_as_a_constraint(kind, chain):
    theta, function = cp.Variable((8, 2)), PENALTIES[kind]
    penalty = sum(w * function(theta[2 * i : 2 * i + 2]) for i, w in enumerate(WEIGHTS))
    objective = cp.sum_squares(Y - X @ theta) / 40 + LAM * penalty
    paper = cp.Problem(cp.Minimize(objective), [theta[6:] == 0])
    solve_accurately(paper)

    problem = bc.Problem(X, Y, bc.Partition([2] * 4), bc.Custom(function), WEIGHTS)
    (column,) = problem.preprocessed.block_columns()
    reduction = Chain(CHAINS[chain](column))
    model, variable, equation = formulate(column, LAM, np.arange(3), reduction)
    solve_accurately(model)
    found = reduction.invert(ModelSolution(variable.value, equation.dual_value))
    np.testing.assert_allclose(found.theta, theta.value[:6], atol=1e-6)
    np.testing.assert_allclose(found.dual, Y - X @ theta.value, atol=1e-5)


def test_the_model_does_not_grow_with_the_blocks_outside_the_support():
    def size(n_outside):
        wide = np.hstack([X, RNG.standard_normal((20, n_outside))])
        model = bc.restricted_model(bc.Problem(wide, Y), LAM, np.arange(8 + n_outside) < 8)
        return ConicProgram(model.problem).form.A.shape

    assert size(1000) == size(0)
