"""The witness for penalties that are no norms, where XᵀX/d = I gives it in closed form."""

import warnings

import cvxpy as cp
import numpy as np
import pytest

import blockcvx as bc

X = np.sqrt(20) * np.linalg.qr(np.random.default_rng(0).standard_normal((20, 4))).Q
CENTRE = np.array([5, 12, 3, -4.0])
BLOCKS = bc.Partition([2, 2])

# f(block, unit), and the least λ at which its prox makes (5, 12) and (3, −4) zero.
KINKED = {
    "elastic net": (lambda b, u: cp.norm(b, "fro") / 2 + cp.sum_squares(b) / u, 26, 10),
    "uneven signs": (lambda b, u: cp.sum(cp.maximum(b, -2 * b)), 12, 3),
    "cubes": (lambda b, u: cp.sum(cp.abs(b)) + cp.sum(cp.abs(b) ** 3) / u**2, 12, 4),
    "power 1.5": (lambda b, u: cp.sum(cp.abs(b)) + cp.sum(cp.abs(b) ** 1.5) / u**0.5, 12, 4),
    "norm and power": (lambda b, u: cp.norm(b, "fro") + cp.sum(cp.abs(b) ** 1.5) / u**0.5, 13, 5),
    "exponential": (lambda b, u: 9 * u * (cp.exp(cp.norm(b, "fro") / (9 * u)) - 1), 13, 5),
    "box": (lambda b, u: cp.sum(b) + cp.transforms.indicator([b >= 0, b <= 9 * u]), 12, 3),
    "reverse Huber": (
        lambda b, u: cp.sum(cp.abs(b)) + cp.sum_squares(cp.pos(cp.abs(b) - u)) / u,
        12,
        4,
    ),
    "offset": (lambda b, u: cp.sum(cp.abs(b)) + cp.sum_squares(b - u / 4) / u, 24, 6),
}


@pytest.mark.parametrize("name", KINKED)
@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_the_witness_turns_where_the_prox_does(name, unit):
    function, first, second = KINKED[name]
    penalty = bc.Custom(lambda block: function(block, unit))
    problem = bc.Problem(X, unit * X @ CENTRE, BLOCKS, penalty)
    assert problem.lambda_max == pytest.approx(first * unit, rel=1e-4)
    assert bc.solve_path(problem, n_lams=2, min_ratio=0.1).n_blocks[-1] == 2
    above = bc.certify(problem, 1.01 * second * unit, [True, False])
    assert above.verdict is bc.Verdict.SUCCESS
    assert above.exact_recovery
    assert not above.rigorous
    assert above.margin == pytest.approx(1 - 1 / 1.01, abs=1e-3)
    assert bc.certify(problem, second * unit, [True, False]).verdict is bc.Verdict.UNDECIDED
    assert bc.certify(problem, 0.99 * second * unit, [True, False]).verdict is bc.Verdict.FAILURE


def test_the_window_of_an_elastic_net():
    problem = bc.Problem(X, X @ CENTRE, BLOCKS, bc.Custom(lambda b: KINKED["elastic net"][0](b, 1)))
    window = bc.recovery_window(problem, [True, False], resolution=0.5, min_ratio=0.1)
    np.testing.assert_allclose(window.exact, [(10, 26)], rtol=1e-3)


@pytest.mark.parametrize(
    "expression",
    [
        cp.sum_squares,
        lambda b: cp.sum(cp.huber(b)),
        lambda b: cp.sum(cp.abs(cp.diff(b, axis=0))),
        lambda b: cp.sum(cp.pos(cp.abs(b) - 1)),
        lambda b: -cp.sum(cp.log(b)),
        lambda b: cp.abs(b[0, 0] - b[1, 0]) + cp.transforms.indicator([cp.abs(b) <= 1]),
        lambda b: cp.abs(b[0, 0]) + cp.pos(cp.abs(b[1, 0]) - 1e-3),
        lambda b: cp.abs(b[0, 0]) + cp.abs(b[1, 0]) ** 3,
    ],
)
def test_a_penalty_without_a_kink_in_every_direction_zeroes_no_block(expression):
    problem = bc.Problem(X, X @ CENTRE, BLOCKS, bc.Custom(expression))
    assert problem.lambda_max == np.inf
    assert bc.solve(problem, 100).support.all()
    assert bc.certify(problem, 100, [True, False]).verdict is bc.Verdict.FAILURE


def test_a_ridge_is_undecided_on_a_block_that_is_zero_by_chance():
    problem = bc.Problem(X, X @ [5, 12, 0, 0], BLOCKS, bc.Custom(cp.sum_squares))
    certificate = bc.certify(problem, 1, [True, False])
    assert certificate.verdict is bc.Verdict.UNDECIDED
    assert "Not shown to be zero (1): 1" in str(certificate)


def test_a_prox_leaves_the_enclosure_of_an_elastic_net_as_it_is():
    def expression(block):
        return cp.sum(cp.abs(block)) + cp.sum_squares(block)

    def prox(block, t):
        return (block - np.clip(block, -t, t)) / (1 + 2 * t)

    for penalty in (bc.Custom(expression), bc.Custom(expression, prox)):
        certificate = bc.certify(bc.Problem(X, X @ CENTRE, BLOCKS, penalty), 5, [True, False])
        assert 0.8 - 1e-4 < certificate.lower[1, 0] <= 0.8 <= certificate.upper[1, 0] < 0.8 + 1e-4


@pytest.mark.parametrize("as_model", [False, True])
def test_a_dead_zone_too_narrow_for_a_solver_is_no_success(as_model):
    penalty = bc.Custom(lambda block: cp.sum(cp.pos(cp.abs(block) - 1e-11)))
    problem = bc.Problem(X, X @ CENTRE, BLOCKS, penalty)
    certificate = bc.certify(bc.Model.from_problem(problem) if as_model else problem, 8, [1, 0])
    assert certificate.verdict is not bc.Verdict.SUCCESS


def test_a_ridge_under_a_sign_constraint_can_succeed():
    problem = bc.Problem(X, X @ [5, 12, -3, -4], BLOCKS, bc.Nonnegative(bc.Custom(cp.sum_squares)))
    assert bc.certify(problem, 1, [True, False]).verdict is bc.Verdict.SUCCESS


def test_a_huge_lam_does_not_loosen_the_tolerance():
    """Total variation then leaves each block at its mean, which no solver resolves."""
    variation = bc.Custom(lambda block: cp.sum(cp.abs(cp.diff(block, axis=0))))
    problem = bc.Problem(X, X @ CENTRE, BLOCKS, variation)
    with warnings.catch_warnings(action="ignore", category=bc.ConvergenceWarning):
        solution = bc.solve(problem, 1e14)
    assert not solution.converged or np.allclose(solution.theta, [8.5, 8.5, -0.5, -0.5])
    report = bc.audit(problem, 1e14, np.zeros(4))
    assert not report.optimal
    assert not report.support_matches


def test_an_estimator_certifies_an_elastic_net():
    penalty = bc.L2() + bc.Custom(cp.sum_squares)
    estimator = bc.BlockLasso(8, groups=2, penalty=penalty, fit_intercept=False).fit(X, X @ CENTRE)
    assert estimator.certify().nonzero.ravel().tolist() == [True, False]


def test_size_weights_follow_any_finite_dual_norm():
    grid = bc.Partition([1, 3])
    signed = bc.Nonnegative(bc.Custom(lambda block: cp.norm(block, "fro")))
    for penalty, weight in ((signed, np.sqrt(3)), (bc.Custom(cp.sum_squares), 1)):
        assert bc.Problem(X, X @ CENTRE, grid, penalty, "size").weights[1] == pytest.approx(weight)


def test_no_refit_drops_a_constraint():
    box = bc.Custom(lambda block: cp.sum(cp.abs(block)) + cp.transforms.indicator([block <= 1]))
    for penalty in (box, bc.Nonnegative(box)):
        with pytest.raises(bc.InputError, match="would drop the constraint"):
            bc.refit(bc.Problem(X, X @ CENTRE, BLOCKS, penalty), [1, 0])
    with pytest.raises(bc.InputError, match="would drop the constraint"):
        bc.sysid.identify(X, penalty=bc.Nonnegative())
    with pytest.raises(bc.InputError, match="identify needs a norm"):
        bc.sysid.identify(X, penalty=bc.Custom(cp.sum_squares), lags=1, lam=0.1)


def least_exponential(block):
    """Its slope at zero is k = exp(−t), where 2t = exp(−t): 0.7035."""
    t = cp.Variable()
    return cp.exp(cp.norm(block, "fro") - t) + cp.square(t)


@pytest.mark.parametrize(
    "expression",
    [least_exponential, lambda b: cp.norm(b, "fro") + cp.quad_over_lin(b[0, 0], b[1, 0])],
)
@pytest.mark.parametrize("lam", [7.5, 8, 9])
def test_a_value_at_zero_that_takes_a_solve_gives_no_false_failure(expression, lam):
    problem = bc.Problem(X, X @ CENTRE, BLOCKS, bc.Custom(expression))
    solution = bc.solve(problem, lam)
    assert solution.support.ravel().tolist() == [True, False]
    assert bc.certify(problem, lam, [True, False]).verdict is not bc.Verdict.FAILURE
    assert bc.audit(problem, lam, solution).optimal


@pytest.mark.parametrize("power", [1.5, 3])
def test_the_domain_of_an_atom_is_a_constraint(power):
    penalty = bc.Custom(lambda b: cp.norm(b, "fro") + cp.sum(b**power))
    assert penalty.dual_norm([3, -4]) == pytest.approx(3)
    assert penalty.value([3, -0.1]) == np.inf
    problem = bc.Problem(X, X @ CENTRE, BLOCKS, penalty)
    assert bc.solve(problem, 1).theta[3] == pytest.approx(0, abs=1e-9)
