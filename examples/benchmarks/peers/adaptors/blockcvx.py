"""This toolkit, with its defaults, on the arrays as they come."""

import numpy as np
from judge import Choice

import blockcvx as bc

from . import decades

PACKAGES = ["blockcvx"]
TOLERANCES = decades(4, 13)
PENALTIES = {"linf": bc.LInf, "l2": bc.L2}
LOSSES = {"squared": bc.Squared, "logistic": bc.Logistic, "multinomial": bc.Multinomial}


def variants(case):
    return [{}]


def _choose(problem, splits, accuracy):
    result = bc.cross_validate(problem, folds=splits, **accuracy)
    # Its own mean gives folds of unequal size the same weight.
    errors = np.average(result.errors, axis=0, weights=[len(test) for _, test in splits])
    return Choice(result.lam, bc.solve(problem, result.lam, **accuracy).theta, errors.min())


def prepare(case):
    penalty = PENALTIES[case.penalty]
    options = {"fit_intercept": case.has_intercept, "standardize": case.standardised}
    Y = case.Y if case.task is None else case.Y[:, 0]
    held_out = [] if case.folds is None else [case.folds == k for k in np.unique(case.folds)]
    splits = [(np.flatnonzero(~test), np.flatnonzero(test)) for test in held_out]

    def solve(tol):
        blocks = bc.Partition(rows=case.rows, cols=case.cols)
        problem = bc.Problem(
            case.X, Y, blocks, penalty(), loss=LOSSES[case.loss](), task=case.task, **options
        )
        accuracy = {} if tol is None else {"tol": tol}
        if splits:
            return _choose(problem, splits, accuracy)
        if case.is_path:
            return [solution.theta for solution in bc.solve_path(problem, case.lams, **accuracy)]
        return [bc.solve(problem, case.lam, **accuracy).theta]

    return solve
