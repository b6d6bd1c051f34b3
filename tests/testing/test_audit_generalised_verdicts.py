"""Verdicts beyond least squares, on answers whose suboptimality CVXPY measures."""

import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import brentq

import blockcvx as bc

from .by_hand import LOSSES, data, mean_loss, minimiser, one_response_a_row, row_norms, with_gaps

LAM, TOL = 0.08, 1e-5


def shrink(block, t):
    return block * max(1 - t / max(np.sqrt((block**2).sum()), 1e-300), 0.0)


PENALTIES = {
    "custom with a prox": (bc.Custom(lambda block: cp.norm(block, "fro"), shrink), row_norms),
    "l2": (bc.L2(), row_norms),
    "elastic net": (bc.ElasticNet(0.4, bc.L2()), lambda B: 0.4 * row_norms(B) + 0.3 * cp.sum(B**2)),
    "custom": (
        bc.Custom(lambda block: cp.norm(cp.vec(block, order="C"), 3)),
        lambda B: sum(cp.norm(row, 3) for row in B),
    ),
}
CASES = [
    *((loss, penalty, "complete") for loss in LOSSES for penalty in PENALTIES),
    *((loss, "l2", rows) for loss in LOSSES for rows in ("tasks", "missing")),
]


@pytest.mark.parametrize(
    ("loss", "penalty", "rows"), [c for c in CASES if c[::2] != ("multinomial", "tasks")]
)
def test_just_inside_and_outside_the_tolerance(loss, penalty, rows):
    X, Y = data(loss)
    ours, by_hand = PENALTIES[penalty]
    options = {"penalty": ours, "loss": LOSSES[loss]}
    if rows == "tasks":
        task, Y = one_response_a_row(Y)
        problem = bc.Problem(X, Y[~np.isnan(Y)], task=task, **options)
    else:
        if rows == "missing":
            Y = with_gaps(loss, Y)
        problem = bc.Problem(X, Y, missing="skip", **options)

    def objective(B):
        return mean_loss(loss, X, Y, B) + LAM * by_hand(B)

    best = minimiser(objective, 3)
    point = cp.Variable(best.shape)
    expression = objective(point)

    def value(theta):
        point.value = theta
        return expression.value

    def off_by(share, direction):
        def excess(step):
            return 1 - least / value(best + step * direction) - share * TOL

        return best + brentq(excess, 0, 0.2, rtol=1e-4) * direction

    least = value(best)
    # Towards zero the objective rises quadratically; at random it also leaves the support.
    for direction in (-best, np.random.default_rng(0).standard_normal(best.shape)):
        assert bc.audit(problem, LAM, off_by(0.9, direction), tol=TOL).optimal is True
        report = bc.audit(problem, LAM, off_by(1.1, direction), tol=TOL)
        assert report.optimal is False
        assert report.suboptimality == pytest.approx(1.1 * TOL * least, rel=0.02)


@pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)
def test_the_largest_curvature_bounds_the_change_of_the_residual(loss):
    """‖R − R'‖² ≤ 2L·D for a Bregman divergence D, on which the screening of blocks rests."""
    rng = np.random.default_rng(0)
    for z, step in rng.normal(0, 1.5, (200, 2, 1, 3)):
        y = loss.draw(z, rng)
        here, there = loss.derivatives(y, z), loss.derivatives(y, z + step)
        divergence = (here.value - there.value).sum() - np.vdot(there.residual, step)
        bound = loss.largest_curvature(here, np.full(z.shape, abs(divergence)))
        assert np.square(here.residual - there.residual).sum() <= 2 * bound * divergence + 1e-12
