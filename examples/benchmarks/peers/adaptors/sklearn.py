"""scikit-learn: the multi-task lasso and the lasso path."""

import numpy as np
from scipy import sparse
from sklearn.linear_model import MultiTaskLasso, lasso_path

from . import decades, has_row_blocks

PACKAGES = ["scikit-learn"]
TOLERANCES = decades(4, 14)


def variants(case):
    if case.penalty != "l2" or not has_row_blocks(case) or sparse.issparse(case.X):
        return []
    return [{"selection": "cyclic"}, {"selection": "random"}]


def prepare(case, selection):
    X, Y = np.asfortranarray(case.X), np.asfortranarray(case.Y)
    options = {"max_iter": 10**7, "copy_X": False, "selection": selection, "random_state": 0}

    def path(tol):
        # "auto" precomputes the Gram matrix when d > p; the multi-task solver offers none.
        _, coefs, _ = lasso_path(
            X, Y[:, 0], alphas=case.lams, precompute="auto", tol=tol, **options
        )
        return coefs.T[:, :, None]

    def multi_task(tol):
        return [MultiTaskLasso(case.lam, fit_intercept=False, tol=tol, **options).fit(X, Y).coef_.T]

    return path if case.is_path else multi_task
