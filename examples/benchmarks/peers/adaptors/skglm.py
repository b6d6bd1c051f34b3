"""skglm: working sets and block coordinate descent, through its solvers, below the estimators."""

import numpy as np
from scipy import sparse
from skglm.datafits import Quadratic, QuadraticGroup, QuadraticMultiTask
from skglm.penalties import L1, L2_1, WeightedGroupL2
from skglm.solvers import AndersonCD, GroupBCD, MultiTaskBCD

from . import decades, has_row_blocks
from .skglm_linf import RowLInf

PACKAGES = ["skglm"]
TOLERANCES = decades(3, 13)  # in units of λ
ENDLESS = {"max_iter": 10**4, "fit_intercept": False}


def variants(case):
    if case.is_path:
        return [{"p0": 10}]
    if not has_row_blocks(case):
        return []
    if sparse.issparse(case.X):
        # Each extrapolation builds a dense p×r array, which can cost more than it saves.
        return [{"p0": 1000, "order": "C", "use_acc": flag} for flag in (False, True)]
    return [*({"p0": p0, "order": "F"} for p0 in (100, 10, 30, 300)), {"p0": 100, "order": "C"}]


def _path(X, case, tol, p0):
    (d, p, _), y = case.shape, case.Y[:, 0].copy()
    groups = np.append(0, case.rows.cumsum()).astype(np.int32), np.arange(p, dtype=np.int32)
    theta, fitted, thetas = np.zeros(p), np.zeros(d), []
    for lam in case.lams:
        if has_row_blocks(case):
            solver, model = AndersonCD, (Quadratic(), L1(lam))
        else:
            penalty = WeightedGroupL2(lam, np.ones(len(case.rows)), *groups)
            solver, model = GroupBCD, (QuadraticGroup(*groups), penalty)
        theta = solver(p0=p0, tol=tol * lam, **ENDLESS).solve(X, y, *model, theta, fitted)[0]
        thetas.append(theta[:, None].copy())
    return thetas


def prepare(case, p0, order="F", use_acc=True):
    """``p0`` is the first working set's size, and ``order`` the layout of the fitted values."""
    X = case.X if sparse.issparse(case.X) else np.asfortranarray(case.X)
    if case.is_path:
        return lambda tol: _path(X, case, tol, p0)
    penalty = {"linf": RowLInf, "l2": L2_1}[case.penalty]
    Y = np.asarray(case.Y, order=order)

    def solve(tol):
        solver = MultiTaskBCD(p0=p0, tol=tol * case.lam, use_acc=use_acc, **ENDLESS)
        fitted = np.zeros_like(Y)
        return [solver.solve(X, Y, QuadraticMultiTask(), penalty(case.lam), None, fitted)[0]]

    return solve
