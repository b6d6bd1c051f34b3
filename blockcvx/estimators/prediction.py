"""Products with Θ for rows that each belong to one task."""

import numpy as np

from blockcvx._utils.arrays import Floats, Indices, Matrix, is_sparse


def predict_by_task(X: Matrix, theta: Floats, task: Indices) -> Floats:
    """Each row of X times the column of Θ that `task` gives it, without forming XΘ."""
    if is_sparse(X):
        stored = X.tocoo()
        terms = stored.data * theta[stored.col, task[stored.row]]
        return np.bincount(stored.row, terms, minlength=X.shape[0]).astype(float)
    return np.einsum("kp,kp->k", X, theta.T[task])
