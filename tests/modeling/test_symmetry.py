"""One conic solve serves all entries of a block only if the expression ignores their order."""

import cvxpy as cp
import numpy as np
import pytest

import blockcvx as bc
from blockcvx.modeling.symmetry import ignores_order

SIDE = 3
RAMP = np.arange(1.0, SIDE**2 + 1).reshape(SIDE, SIDE)


def frobenius(b):
    return cp.norm(b, "fro")


SYMMETRIC = {
    "frobenius": frobenius,
    "elastic net": lambda b: cp.sum(2 * cp.abs(b)) / 2 + cp.sum_squares(b) / 4,
    "one-sided": lambda b: cp.sum(cp.maximum(b, -2 * b)),
    "largest two": lambda b: cp.sum_largest(cp.abs(b.T), 2),
    "rows and columns": lambda b: cp.sum(cp.norm(b, 2, axis=0)) + cp.max(cp.norm(b, 2, axis=1)),
    "nuclear": lambda b: cp.maximum(cp.normNuc(b), 2 * cp.sigma_max(b)),
    "non-negative": lambda b: frobenius(b) + cp.transforms.indicator([b >= 0]),
    "huber": lambda b: cp.norm1(b) + cp.sum(cp.huber(b)),
}
ORDERED = {
    "weights": lambda b: frobenius(cp.multiply(RAMP, b)),
    "weights by column": lambda b: frobenius(cp.multiply(RAMP[:1], b)),
    "product": lambda b: frobenius(RAMP @ b) + frobenius(b),
    "one entry": lambda b: cp.maximum(frobenius(b), 1.5 * cp.abs(b[0, 0])),
    "with its transpose": lambda b: frobenius(b + b.T) + frobenius(b),
    "with its reverse": lambda b: frobenius(b + b[::-1]) + frobenius(b),
    "rows against columns": lambda b: cp.norm(cp.sum(b, axis=0) - cp.sum(b, axis=1)) + frobenius(b),
    "fused": lambda b: cp.norm1(cp.diff(b)) + frobenius(b),
    "running sum": lambda b: frobenius(cp.cumsum(b)),
    "bound on a row": lambda b: frobenius(b) + cp.transforms.indicator([b[0] >= 0]),
    "semidefinite": lambda b: frobenius(b) + cp.transforms.indicator([b >> 0]),
    "own variable": lambda b: frobenius(b - (v := cp.Variable(b.shape))) + cp.norm1(RAMP @ v),
}


@pytest.mark.parametrize("name", SYMMETRIC | ORDERED)
def test_the_tree_shows_whether_the_order_matters(name):
    block = cp.Variable((SIDE, SIDE))
    assert ignores_order((SYMMETRIC | ORDERED)[name](block), block) == (name in SYMMETRIC)


def test_groups_that_cut_across_rows_depend_on_the_order():
    block = cp.Variable((2, 3))
    regrouped = cp.reshape(block, (3, 2), order="C")
    assert not ignores_order(cp.sum(cp.norm(regrouped, 2, axis=1)), block)
    assert not ignores_order(cp.normNuc(regrouped), block)


@pytest.mark.parametrize("name", [*SYMMETRIC, "weights", "one entry", "running sum"])
def test_each_entry_is_bounded_by_its_own_dual_norm(name):
    penalty = bc.Custom((SYMMETRIC | ORDERED)[name])
    entries = np.eye(SIDE**2).reshape(-1, SIDE, SIDE)
    expected = np.maximum(penalty.dual_norm(entries), penalty.dual_norm(-entries))
    bounds = penalty.entry_dual_norms((SIDE, SIDE)).ravel()
    assert (bounds >= expected).all()
    np.testing.assert_allclose(bounds, expected, rtol=1e-4)
