"""CVXPY with Clarabel: one model per block column, vectorised over its blocks."""

import cvxpy as cp
import numpy as np
from scipy import sparse

from . import block_columns, decades

PACKAGES = ["cvxpy", "clarabel"]
TOLERANCES = decades(6, 14)


def variants(case):
    if case.is_path or (case.penalty == "l2" and np.ptp(case.rows) > 0):
        return []
    return [{"factorisation": "faer"}, {"factorisation": "qdldl"}]


def _solve_block_column(X, Y, case, **options):
    (d, p, _), width, n_blocks = case.shape, Y.shape[1], len(case.rows)
    theta = cp.Variable((p, width))
    if case.penalty == "l2":
        norms = cp.norm(cp.reshape(theta, (n_blocks, -1), order="C"), 2, axis=1)
        constraints = []
    else:
        norms = cp.Variable((n_blocks, 1))
        owner = np.repeat(np.arange(n_blocks), case.rows)
        spread = sparse.csr_array((np.ones(p), (np.arange(p), owner)))
        levels = spread @ norms @ np.ones((1, width))
        constraints = [theta <= levels, -levels <= theta]
    objective = cp.sum_squares(X @ theta - Y) / (2 * d) + case.lam * cp.sum(norms)
    cp.Problem(cp.Minimize(objective), constraints).solve(
        cp.CLARABEL, canon_backend=cp.SCIPY_CANON_BACKEND, max_threads=1, **options
    )
    return theta.value


def prepare(case, factorisation):
    def solve(tol):
        X, Y = case.X, case.Y
        if X.shape[0] > X.shape[1] and not sparse.issparse(X):
            Q, X = np.linalg.qr(X)
            Y = Q.T @ Y
        options = dict.fromkeys(["tol_gap_abs", "tol_gap_rel", "tol_feas"], tol)
        columns = [
            _solve_block_column(X, Y[:, part], case, direct_solve_method=factorisation, **options)
            for part in block_columns(case)
        ]
        return [np.hstack(columns)]

    return solve
