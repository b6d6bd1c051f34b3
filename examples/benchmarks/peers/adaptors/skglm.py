"""skglm: working sets and block coordinate descent, through its solvers, below the estimators."""

import numpy as np
from scipy import sparse
from skglm.datafits import Logistic, LogisticGroup, Quadratic, QuadraticGroup, QuadraticMultiTask
from skglm.penalties import L1, L2_1, WeightedGroupL2
from skglm.solvers import AndersonCD, GroupBCD, GroupProxNewton, MultiTaskBCD, ProxNewton

from . import decades, has_row_blocks, standardise
from .skglm_linf import RowLInf

PACKAGES = ["skglm"]
TOLERANCES = decades(3, 13)  # in units of λ
ENDLESS = {"max_iter": 10**4, "fit_intercept": False}


def variants(case):
    if case.loss == "multinomial":
        return []
    if case.loss == "logistic":
        return [{"p0": 10, "newton": True}, {"p0": 100, "newton": True}, {"p0": 10}]
    if case.is_path:
        return [{"p0": 10}]
    if not has_row_blocks(case):
        return []
    if sparse.issparse(case.X):
        # Each extrapolation builds a dense p×r array, which can cost more than it saves.
        return [{"p0": 1000, "order": "C", "use_acc": flag} for flag in (False, True)]
    return [*({"p0": p0, "order": "F"} for p0 in (100, 10, 30, 300)), {"p0": 100, "order": "C"}]


def _path(X, case, tol, p0, newton):
    (d, p, _), y, logistic = case.shape, case.Y[:, 0].copy(), case.loss == "logistic"
    groups = np.append(0, case.rows.cumsum()).astype(np.int32), np.arange(p, dtype=np.int32)
    scale = 1.0
    if logistic:
        (X, scale), y = standardise(X), 2 * y - 1
    theta, fitted, thetas = np.zeros(p + logistic), np.zeros(d), []  # the intercept comes last
    for lam in case.lams:
        if has_row_blocks(case):
            solver = ProxNewton if newton else AndersonCD
            model = Logistic() if logistic else Quadratic(), L1(lam)
        else:
            solver = GroupProxNewton if newton else GroupBCD
            penalty = WeightedGroupL2(lam, np.ones(len(case.rows)), *groups)
            model = (LogisticGroup if logistic else QuadraticGroup)(*groups), penalty
        accuracy = {} if tol is None else ENDLESS | {"tol": tol * lam}
        options = accuracy | {"p0": p0, "fit_intercept": logistic}
        theta = solver(**options).solve(X, y, *model, theta, fitted)[0]
        thetas.append(theta[:p, None] / scale)
    return thetas


def prepare(case, p0, order="F", use_acc=True, newton=False):
    """``p0`` is the first working set's size, and ``order`` the layout of the fitted values.

    ``newton`` takes proximal Newton steps, as its own logistic estimator does.
    """
    X = case.X if sparse.issparse(case.X) else np.asfortranarray(case.X)
    if case.is_path:
        return lambda tol: _path(X, case, tol, p0, newton)
    penalty = {"linf": RowLInf, "l2": L2_1}[case.penalty]
    Y = np.asarray(case.Y, order=order)

    def solve(tol):
        solver = MultiTaskBCD(p0=p0, tol=tol * case.lam, use_acc=use_acc, **ENDLESS)
        fitted = np.zeros_like(Y)
        return [solver.solve(X, Y, QuadraticMultiTask(), penalty(case.lam), None, fitted)[0]]

    return solve
