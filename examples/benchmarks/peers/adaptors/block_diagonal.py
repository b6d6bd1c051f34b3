"""Tasks without ``task=``: this toolkit on one response and a sparse block-diagonal X."""

import numpy as np
from judge import deviations
from scipy import sparse

import blockcvx as bc

from . import decades
from .blockcvx import PENALTIES

PACKAGES = ["blockcvx"]
TOLERANCES = decades(6, 13)


def variants(case):
    return [] if case.task is None else [{"intercepts": "centring"}, {"intercepts": "columns"}]


def _spread(X, starts):
    """Column j·r + c holds predictor j on the rows of task c, so a block is r neighbours."""
    d, p = X.shape
    pointers = np.append(d * np.arange(p)[:, None] + starts, d * p)
    design = sparse.csc_matrix((X.flatten("F"), np.tile(np.arange(d), p), pointers))
    design.eliminate_zeros()
    return design


def prepare(case, intercepts):
    """Each task is centred, or has an unpenalised column of ones, which keeps X's zeros."""
    (d, p, r), counts = case.shape, np.bincount(case.task)
    starts = np.cumsum(counts) - counts

    def centred(table):
        return table - (np.add.reduceat(table, starts) / counts[:, None])[case.task]

    def solve(tol):
        scale = deviations(case.X)
        # Y is centred either way, so that the tolerance is relative to the same P(0).
        X, y, weights = case.X, centred(case.Y)[:, 0], np.ones((p, 1))
        if intercepts == "centring":
            X = centred(X) / scale
        else:
            X, weights = np.column_stack([X / scale, np.ones(d)]), np.vstack([weights, 0])
        blocks = bc.Partition(rows=[r] * len(weights), cols=[1])
        problem = bc.Problem(_spread(X, starts), y, blocks, PENALTIES[case.penalty](), weights)
        path = bc.solve_path(problem, case.lams / r, tol=tol)
        return [solution.theta[: p * r].reshape(p, r) / scale[:, None] for solution in path]

    return solve
