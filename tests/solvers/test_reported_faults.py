"""Kinds of fault that users have met in other solvers, on one problem solved by hand.

With X = 2I and d = 4 the solution is the prox of the coefficients below: clipping the first
block at 2 removes λ = 1, and the second block's ℓ1 norm is below λ.
"""

import numpy as np
import pytest
from scipy import sparse

import blockcvx as bc

X = 2 * np.eye(4)
Y = X @ np.array([[3, 1], [-1, 0], [0.2, 0.1], [0, -0.3]])
T = np.array([[2.0, 1], [-1, 0], [0, 0], [0, 0]])
BLOCKS = bc.Partition([2, 2], [2])
every_solver = pytest.mark.parametrize("solver", ["prox", "clarabel", "scs"])


def assert_is(theta, expected):
    np.testing.assert_allclose(theta, expected, atol=1e-7 * np.abs(expected).max())
    assert not theta[2:][~expected[2:].any(axis=1)].any()


@every_solver
def test_known_answer(solver):
    problem = bc.Problem(X, Y, BLOCKS)
    solution = bc.solve(problem, 1, solver)
    assert_is(solution.theta, T)
    assert (solution.objective, problem.lambda_max) == pytest.approx((2.57, 5))
    assert solution.support.tolist() == BLOCKS.support_of(T).tolist() == [[True], [False]]


@every_solver
@pytest.mark.parametrize("unit", [1e-8, 1e-6, 1e8])
def test_units(solver, unit):
    assert_is(bc.solve(bc.Problem(X, unit * Y, BLOCKS), unit, solver).theta, unit * T)
    assert_is(bc.solve(bc.Problem(unit * X, Y, BLOCKS), unit, solver).theta, T / unit)


@every_solver
def test_infinite_weight(solver):
    problem = bc.Problem(X, Y, BLOCKS, weights=[[np.inf], [1]])
    theta = bc.solve(problem, 0.1, solver).theta
    np.testing.assert_allclose(theta, [[0, 0], [0, 0], [0.2, 0.1], [0, -0.2]], atol=1e-9)
    assert problem.objective(T, 0.1) == problem.gap(T, 0.1) == np.inf


def test_wrong_warm_start():
    assert_is(bc.solve(bc.Problem(X, Y, BLOCKS), 1, start=np.ones((4, 2))).theta, T)


@every_solver
@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X.astype(np.int64),
        lambda X: X.astype(np.float32),
        lambda X: X.astype(">f8"),
        lambda X: X.tolist(),
        lambda X: X.repeat(2, axis=1)[:, ::2],
        lambda X: X[::-1, ::-1],
        np.asfortranarray,
        *(sparse.csr_matrix, sparse.csc_array, sparse.coo_array, sparse.lil_array),
        *(sparse.dok_array, sparse.dia_array, sparse.bsr_array),
        lambda X: sparse.coo_array((np.ones(8, int), (np.arange(8) % 4, np.arange(8) % 4))),
    ],
)
def test_array_kinds(solver, convert):
    assert_is(bc.solve(bc.Problem(convert(X), Y, BLOCKS), 1, solver).theta, T)


@pytest.mark.parametrize("options", [{}, {"fit_intercept": True, "standardize": True}])
def test_inputs_stay_as_they_were(tmp_path, options):
    np.save(tmp_path / "X.npy", X)
    mapped, own, stored = np.load(tmp_path / "X.npy", mmap_mode="r"), X.copy(), sparse.csc_array(X)
    responses = Y.copy()
    results = [
        bc.certify(bc.Problem(x, responses, BLOCKS, **options), 1) for x in (mapped, own, stored)
    ]
    for result in results:
        np.testing.assert_allclose(result.theta, results[1].theta if options else T, atol=1e-9)
    assert (own == X).all()
    assert (stored.toarray() == X).all()
    assert (responses == Y).all()
    assert own.flags.writeable


def test_gap_is_in_the_units_of_the_objective():
    problem = bc.Problem(X, Y, BLOCKS)
    for theta in (
        T
        + np.random.default_rng(0).standard_normal((50, 4, 2))
        * np.logspace(-6, 1, 50)[:, None, None]
    ):
        assert problem.objective(theta, 1) - 2.57 <= problem.gap(theta, 1) + 1e-12


def test_zero_responses_give_a_finite_path():
    path = bc.solve_path(bc.Problem(X, 0 * Y, BLOCKS))
    assert np.isfinite(path.lams).all()
    assert all(point.converged and not point.theta.any() for point in path)


@every_solver
def test_zero_columns(solver):
    problem = bc.Problem(np.hstack([X, 0 * X[:, :2]]), Y, bc.Partition([2, 2, 2]))
    assert_is(bc.solve(problem, 1, solver).theta, np.vstack([T, 0 * T[:2]]))


@every_solver
def test_duplicate_column(solver):
    problem = bc.Problem(np.hstack([X, X[:, :1]]), Y, bc.Partition([2, 2, 1]))
    solution = bc.solve(problem, 1, solver)
    assert solution.objective == pytest.approx(2.57, rel=1e-8)
    assert problem.gap(solution.theta, 1) <= 1e-8 * 2.57


def test_no_state_survives_a_solve():
    problem = bc.Problem(X, Y, BLOCKS)
    bc.solve(bc.Problem(X + 1, -Y, BLOCKS), 0.1)
    bc.solve(problem, 0.01).theta[:] = 7
    assert_is(bc.solve(problem, 1).theta, T)


@pytest.mark.parametrize("offset", [300, 1e4, 1e6])
def test_a_constant_in_the_objective_does_not_make_a_wrong_start_converged(offset):
    """X is centred and XᵀX = dI, so the solution soft-thresholds (3, .6) whatever the offset."""
    X = np.array([[1, 1], [1, -1], [-1, 1], [-1, -1.0]])
    solution = bc.solve(bc.Problem(X, X @ [3, 0.6] + offset), 1.0, start=[2.5, 0.1])
    assert solution.converged
    np.testing.assert_allclose(solution.theta, [2, 0], atol=1e-6)
