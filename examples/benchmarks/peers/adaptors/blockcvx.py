"""This toolkit, with its defaults, on the arrays as they come."""

import blockcvx as bc

from . import decades

PACKAGES = ["blockcvx"]
TOLERANCES = decades(4, 13)


def variants(case):
    return [{}]


def prepare(case):
    penalty = {"linf": bc.LInf, "l2": bc.L2}[case.penalty]

    def solve(tol):
        blocks = bc.Partition(rows=case.rows, cols=case.cols)
        problem = bc.Problem(case.X, case.Y, blocks, penalty=penalty())
        if case.is_path:
            return [solution.theta for solution in bc.solve_path(problem, case.lams, tol=tol)]
        return [bc.solve(problem, case.lam, tol=tol).theta]

    return solve
