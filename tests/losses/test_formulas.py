"""Each loss's formulas against its CVXPY form, finite differences and its conjugate."""

import cvxpy as cp
import numpy as np
import pytest
from scipy.special import xlogy

import blockcvx as bc
from blockcvx.losses import from_record, to_record
from tests.solvers.generalised import LOSSES, draw_responses, loss_values

pytestmark = pytest.mark.parametrize("loss", LOSSES, ids=repr)


def sample(loss):
    rng = np.random.default_rng(0)
    z, change = rng.normal(0, 2, (2, 30, 3))
    return draw_responses(rng, loss, change), z, change


def conjugate(loss, y, u):
    """Σ ℓ*(−u)."""
    m = y - u
    match loss.name:
        case "logistic":
            return np.sum(xlogy(m, m) + xlogy(1 - m, 1 - m))
        case "multinomial":
            return np.sum(xlogy(m, m))
        case "poisson":
            return np.sum(xlogy(m, m) - m - xlogy(y, y) + y)
    return np.sum(u * u / 2 - u * y)


def test_value_is_the_cvxpy_form_and_the_definition(loss):
    y, z, _ = sample(loss)
    value = loss.derivatives(y, z).value
    np.testing.assert_allclose(value, loss.cvxpy_form(cp, y, cp.Constant(z)).value, atol=1e-12)
    np.testing.assert_allclose(value.sum(axis=1), loss_values(loss, y, z).sum(axis=1), atol=1e-12)
    assert loss.cvxpy_form(cp, y, cp.Variable(z.shape)).is_convex()


def test_derivatives_match_finite_differences(loss):
    y, z, change = sample(loss)
    below, at, above = (loss.derivatives(y, z + step * change) for step in (-1e-6, 0, 1e-6))
    slopes = (above.value - below.value).sum(axis=1) / 2e-6
    np.testing.assert_allclose(slopes, -(at.residual * change).sum(axis=1), rtol=1e-6, atol=1e-7)
    product = at.curvature * change
    if loss.couples_responses:
        product -= at.curvature * product.sum(axis=1, keepdims=True)
    np.testing.assert_allclose((below.residual - above.residual) / 2e-6, product, atol=1e-6)


def test_fenchel_gap_matches_the_conjugate(loss):
    y, z, other = sample(loss)
    at, u = loss.derivatives(y, z), 0.8 * loss.derivatives(y, other / 2).residual
    expected = loss_values(loss, y, z).sum() + conjugate(loss, y, u) + np.vdot(u, z)
    assert loss.fenchel_gap(y, z, at, at.residual - u).sum() == pytest.approx(expected, rel=1e-10)


def test_link_inverts_the_mean(loss):
    mean = np.array([0.2, 0.3, 0.5])
    np.testing.assert_allclose(loss.mean(loss.link(mean)), mean)


def test_a_record_gives_the_loss_back(loss):
    assert from_record(to_record(loss)) == loss
    with pytest.raises(bc.InputError, match="no option"):
        from_record(to_record(loss) | {"power": 2})
