"""Cone programs: their scaling, their projections, and ADMM against an interior-point solver."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import blockcvx as bc
from blockcvx.modeling.conic import Cones, ConicProgram, ConicStatus, solve_conic
from blockcvx.modeling.conic.projection import Projection

RNG = np.random.default_rng(0)
X = RNG.standard_normal((40, 6))
Y = X[:, 0] - X[:, 1] + 0.3 * RNG.standard_normal(40)
KERNEL = np.exp(-12 * np.subtract.outer(np.arange(40) / 7, np.arange(6)) ** 2)


def squares(theta, X, y, y_unit):
    return cp.sum_squares(y - X @ theta) / y_unit**2


# (objective, constraints) of θ in `unit`, with X times y_unit/unit and y times y_unit.
MODELS = {
    "distant bounds": lambda t, X, y, u, v: (squares(t, X, y, v), [cp.abs(t) <= 1e9 * u]),
    "no bounds": lambda t, X, y, u, v: (squares(t, X, y, v), [t <= np.inf]),
    "kernel": lambda t, X, y, u, v: (squares(t, KERNEL * v / u, y, v), []),
    "ball": lambda t, X, y, u, v: (cp.norm1(t) / u, [cp.sum_squares(y - X @ t) <= 8 * v**2]),
    "cubes": lambda t, X, y, u, v: (squares(t, X, y, v) + cp.sum(cp.abs(t) ** 3) / u**3, []),
    "power cone": lambda t, X, y, u, v: (
        cp.sum(cp.power(cp.abs(y - X @ t), 1.7, approx=False)),
        [],
    ),
    "logarithm": lambda t, X, y, u, v: (squares(t, X, y, v) - cp.sum(cp.log(t)), []),
    "nuclear": lambda t, X, y, u, v: (
        squares(t, X, y, v) + 9 * cp.normNuc(cp.reshape(t, (2, 3), order="C")) / u,
        [],
    ),
}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(("unit", "y_unit"), [(1e12, 1e8), (1e-13, 1e-7)])
def test_a_solution_does_not_depend_on_units(name, unit, y_unit):
    theta = cp.Variable(6)
    objective, constraints = MODELS[name](theta, X, Y, 1, 1)
    is_void = "bounds" in name  # and too much for the solver's own scaling
    cp.Problem(cp.Minimize(objective), [] if is_void else constraints).solve(cp.CLARABEL)
    objective, constraints = MODELS[name](theta, X * y_unit / unit, Y * y_unit, unit, y_unit)
    program = ConicProgram(cp.Problem(cp.Minimize(objective), constraints))
    found = solve_conic(program.form)
    assert found.status is ConicStatus.SOLVED
    assert found.error < 1e-8 * found.size
    np.testing.assert_allclose(found.x[program.columns_of(theta)] / unit, theta.value, atol=2e-4)


@pytest.mark.parametrize("solver", ["clarabel", "scs"])
def test_each_solver_gets_a_semidefinite_matrix_in_its_own_order(solver):
    matrix = X[:4, :4] + X[:4, :4].T
    bound = cp.Variable()
    program = ConicProgram(cp.Problem(cp.Minimize(bound), [bound * np.eye(4) >> matrix]))
    found = solve_conic(program.form, solver)
    assert found.objective == pytest.approx(np.linalg.eigvalsh(matrix)[-1])
    assert found.error < 1e-8


def test_projections_split_a_point_as_moreau_says():
    cones = Cones(nonneg=2, soc=(3, 4, 3), psd=(3, 2))
    points = RNG.standard_normal((50, len(cones.kinds)))
    project = Projection(cones)
    positive, negative = project(points), project(-points)
    np.testing.assert_allclose(positive - negative, points, atol=1e-13)
    np.testing.assert_allclose(np.einsum("ij,ij->i", positive, negative), 0, atol=1e-13)
    assert (np.linalg.norm(positive[:, 3:5], axis=1) <= positive[:, 2] + 1e-13).all()


EXPRESSIONS = {
    "largest": lambda b: cp.max(cp.abs(b)),
    "elastic net": lambda b: cp.sum(cp.abs(b)) + cp.sum_squares(b),
    "exclusive": lambda b: cp.square(cp.sum(cp.abs(b))) + cp.norm(b, "fro"),
    "nuclear": cp.normNuc,
    "box": lambda b: cp.norm(b, "fro") + cp.transforms.indicator([b <= 0.2]),
}


@pytest.mark.parametrize("name", EXPRESSIONS)
@pytest.mark.parametrize("kind", [np.asarray, sparse.csc_array])
def test_admm_agrees_with_clarabel(monkeypatch, name, kind):
    monkeypatch.setattr("blockcvx.modeling.numerical.least_squares.LEAST_ADMM_COEFFICIENTS", 1)
    monkeypatch.setattr("blockcvx.modeling.numerical.admm.LONG_ROW", 5)
    grid = bc.Partition.from_labels("aabbbccdeeeffabc")
    data = bc.datasets.make_block_regression(30, 16, 2, blocks=grid, n_active=2, seed=1)
    design = kind(data.X * np.geomspace(0.5, 2, 16))
    weights = [1, 2, np.inf, 1, 0.5, 1]
    problem = bc.Problem(design, data.Y, grid, bc.Custom(EXPRESSIONS[name]), weights, True)
    lam = 0.4 * problem.lambda_max
    found, expected = bc.solve(problem, lam), bc.solve(problem, lam, "clarabel")
    assert (found.solver, expected.solver) == ("admm", "clarabel")
    assert found.converged
    assert expected.converged
    assert (found.support == expected.support).all()
    np.testing.assert_allclose(found.theta, expected.theta, atol=1e-5)


def test_clarabel_takes_over_where_admm_stalls(monkeypatch):
    monkeypatch.setattr("blockcvx.modeling.numerical.admm.MAX_ITERATIONS", 25)
    data = bc.datasets.make_block_regression(60, 60, 5, seed=0)
    problem = bc.Problem(data.X, data.Y, data.blocks, bc.Custom(EXPRESSIONS["largest"]))
    found = bc.solve(problem, 0.05)
    expected = bc.solve(problem.restated(penalty=bc.LInf()), 0.05, tol=1e-12)
    assert found.solver == "clarabel"
    assert found.objective == pytest.approx(expected.objective, rel=1e-9)
