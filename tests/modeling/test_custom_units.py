"""A `Custom` penalty gives the same answer in other units, and with a prox as without one."""

import cvxpy as cp
import numpy as np
import pytest

import blockcvx as bc

RNG = np.random.default_rng(0)
# XᵀX/d = I, so the solution is the prox of λ·f at CENTRE.
X = np.sqrt(20) * np.linalg.qr(RNG.standard_normal((20, 6))).Q
CENTRE = np.array([[3, 1], [-1, 0.2], [0.2, 0.1], [0, -0.3], [2, -2], [0.7, 1.4]])
BLOCKS = bc.Partition([2, 2, 2])


def soft(v, t):
    return v - np.clip(v, -t, t)


def huber_by_splitting(block, unit):
    inner = cp.Variable(block.shape)
    return cp.sum_squares(inner) + unit * cp.sum(cp.abs(block - inner))


HUBER_PROX = np.where(np.abs(CENTRE) <= 1, CENTRE / 2, CENTRE - np.sign(CENTRE) / 2)
# f(block, unit), with f(unit·B, unit) = unit²·f(B, 1); and the prox of f(·, 1)/2, by hand.
PENALTIES = {
    "elastic net": (
        lambda b, unit: unit * cp.sum(cp.abs(b)) + cp.sum_squares(b),
        soft(CENTRE, 0.5) / 2,
    ),
    "huber": (lambda b, unit: cp.sum(cp.huber(b, unit / 2)), HUBER_PROX),
    "huber by splitting": (huber_by_splitting, HUBER_PROX),
    "uneven signs": (
        lambda b, unit: unit * cp.sum(cp.pos(b) + 3 * cp.neg(b)),
        CENTRE - np.clip(CENTRE, -1.5, 0.5),
    ),
    "cube": (
        lambda b, unit: cp.sum(cp.abs(b) ** 3) / (1.5 * unit),
        np.sign(CENTRE) * (np.sqrt(1 + 4 * np.abs(CENTRE)) - 1) / 2,
    ),
    "ridge in a box": (
        lambda b, unit: cp.sum_squares(b) + cp.transforms.indicator([b >= 0, b <= unit]),
        np.clip(CENTRE / 2, 0, 1),
    ),
}


@pytest.mark.parametrize("name", PENALTIES)
@pytest.mark.parametrize(("x_unit", "y_unit"), [(1, 1e6), (1e3, 1e-6), (1e-3, 1e9)])
def test_a_penalty_that_is_no_norm_gives_the_same_answer_in_other_units(name, x_unit, y_unit):
    (function, expected), unit = PENALTIES[name], y_unit / x_unit
    penalty = bc.Custom(lambda block: function(block, unit))
    problem = bc.Problem(x_unit * X, y_unit * X @ CENTRE, BLOCKS, penalty)
    solution = bc.solve(problem, 0.5 * x_unit**2)
    assert solution.converged
    np.testing.assert_allclose(solution.theta / unit, expected, atol=2e-5)
    assert (solution.support == BLOCKS.fitted_to(6, 2).support_of(expected)).all()


@pytest.mark.parametrize("lam", [0.5, 1e3])
def test_an_unchanged_elastic_net_on_large_responses(lam):
    penalty = bc.Custom(lambda b: cp.sum(cp.abs(b)) + cp.sum_squares(b))
    solution = bc.solve(bc.Problem(X, 1e6 * X @ CENTRE, BLOCKS, penalty), lam)
    expected = soft(1e6 * CENTRE, lam) / (1 + 2 * lam)
    assert solution.converged
    np.testing.assert_allclose(solution.theta, expected, atol=1e-5 * expected.max())


def shrink_singular_values(block, t):
    left, values, right = np.linalg.svd(block, full_matrices=False)
    return (left * np.maximum(values - t, 0)) @ right


def test_a_prox_does_not_widen_the_enclosure_on_large_blocks():
    """With XᵀX/d = I, an inactive block's dual norm is its centre's spectral norm over λ."""
    design = np.sqrt(30) * np.linalg.qr(np.random.default_rng(1).standard_normal((30, 26))).Q
    centre = np.random.default_rng(2).standard_normal((26, 13))
    centre[:13] *= 10
    lam = np.linalg.norm(centre[13:], 2) / 0.67
    widths = []
    for penalty in (bc.Custom(cp.normNuc), bc.Custom(cp.normNuc, shrink_singular_values)):
        problem = bc.Problem(design, design @ centre, bc.Partition([13, 13]), penalty)
        certificate = bc.certify(problem, lam, [True, False])
        assert certificate.verdict is bc.Verdict.SUCCESS
        assert certificate.lower[1] <= 0.67 <= certificate.upper[1]
        widths.append((certificate.upper - certificate.lower).max())
    assert widths[1] <= widths[0] < 0.01


def test_a_dual_norm_that_is_wrong_only_on_the_data_is_caught_on_large_blocks():
    def dual_norm(block):
        return np.linalg.norm(block) * (0.9 if np.count_nonzero(block) == 2 else 1)

    def prox(block, t):
        return block * max(1 - t / np.linalg.norm(block), 0)

    penalty = bc.Custom(lambda b: cp.norm(b, "fro"), prox, dual_norm).for_shapes([(13, 13)])
    block = np.zeros((1, 13, 13))
    block[0, 0, :2] = 3, 4
    with pytest.raises(bc.InputError, match="contradicts its expression"):
        penalty.dual_norm_bounds(block)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_an_indicator_allows_the_same_share_of_error_in_any_units(unit):
    penalty = bc.Custom(lambda b: cp.transforms.indicator([b >= 0, b[0] - b[1] == 0]))
    assert penalty.value(unit * np.array([1, 1 + 1e-9, -1e-9])) == 0
    assert penalty.value(unit * np.array([1, 1, -1e-4])) == np.inf
    assert penalty.value(unit * np.array([1, 1.0001, 0])) == np.inf
