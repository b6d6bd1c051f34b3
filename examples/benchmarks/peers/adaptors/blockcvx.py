"""This toolkit, with its defaults, on the arrays as they come."""

import blockcvx as bc

from . import decades

PACKAGES = ["blockcvx"]
TOLERANCES = decades(4, 13)
PENALTIES = {"linf": bc.LInf, "l2": bc.L2}
LOSSES = {"squared": bc.Squared, "logistic": bc.Logistic, "multinomial": bc.Multinomial}


def variants(case):
    return [{}]


def prepare(case):
    penalty = PENALTIES[case.penalty]
    options = {"fit_intercept": case.standardised, "standardize": case.standardised}
    Y = case.Y if case.task is None else case.Y[:, 0]

    def solve(tol):
        blocks = bc.Partition(rows=case.rows, cols=case.cols)
        problem = bc.Problem(
            case.X, Y, blocks, penalty(), loss=LOSSES[case.loss](), task=case.task, **options
        )
        accuracy = {} if tol is None else {"tol": tol}
        if case.is_path:
            return [solution.theta for solution in bc.solve_path(problem, case.lams, **accuracy)]
        return [bc.solve(problem, case.lam, **accuracy).theta]

    return solve
