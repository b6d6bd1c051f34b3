"""The witness for penalties that are no norms, where XᵀX/d = I gives it in closed form."""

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
