"""The loss of a `Problem` in CVXPY, as a function of Θ in the user's units."""

import cvxpy as cp
import numpy as np
from scipy import sparse

from blockcvx._utils.arrays import is_sparse
from blockcvx.core.generalised import Generalised
from blockcvx.core.preprocessed import Preprocessed

from .restricted import require_few_coefficients

_REMEDY = ["take fewer predictors or responses"]


def loss_of(form: Preprocessed | Generalised, theta: cp.Expression) -> cp.Expression:
    """The loss at the p×r matrix `theta`. Any intercept is a further variable."""
    scale = form.design.scale
    if isinstance(form, Generalised):
        return _generalised(form, theta if scale is None else cp.multiply(scale[:, None], theta))
    design = form.design
    if not is_sparse(design.X) and len(design.X) > design.X.shape[1] + 1:
        design = design.compressed()
    r = theta.shape[1]
    require_few_coefficients(design.X.size * r, _REMEDY)
    residual = design.Y - (design.X if scale is None else design.X * scale) @ theta
    if design.constant is not None:  # a sparse X is not centred
        residual -= design.constant @ cp.Variable((1, r), name="shift")
    return cp.sum_squares(residual) / 2 / design.n_samples


def _generalised(form: Generalised, theta: cp.Expression) -> cp.Expression:
    design = form.design
    require_few_coefficients(design.X.size * design.Y.shape[1], _REMEDY)
    form.require_solution()
    parts = [(design, theta)]
    if design.has_intercept:
        intercept = cp.Variable((1, theta.shape[1]), name="shift")
        parts.append((design.with_X(np.ones((len(design.Y), 1))), intercept))
    # The linear predictor, response after response.
    z: cp.Expression = cp.Constant(0)
    for part, coefficients in parts:
        rows, columns, values = part.flattened(np.ones(design.Y.shape))
        matrix = sparse.csr_array((values, (rows, columns)), (design.Y.size, coefficients.size))
        z += matrix @ cp.vec(coefficients, order="C")
    if design.shares.shape[1] > 1:  # some responses are missing
        observed = np.flatnonzero(design.shares.ravel(order="F"))
        Y, shares = (a.ravel(order="F")[observed, None] for a in (design.Y, design.shares))
        z = z[observed]
    else:
        Y, shares = design.Y, design.shares
    losses = form.loss.cvxpy_form(cp, Y, cp.reshape(z, Y.shape, order="F"))
    return cp.sum(cp.multiply(shares / design.n_samples, losses))
