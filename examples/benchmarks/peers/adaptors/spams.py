"""SPAMS: proximal gradient methods, by three routes to the block penalty."""

import numpy as np
import spams
from scipy import sparse

from . import block_columns, decades, has_row_blocks

PACKAGES = ["spams-bin"]
TOLERANCES = decades(4, 16)
METHODS = {"ista-bb": {"ista": True, "linesearch_mode": 2}, "fista": {}}


def variants(case):
    d, p, _ = case.shape
    if case.is_path:
        return []  # it has no screening, so each of the path's steps would pass over all of X
    if sparse.issparse(case.X):
        routes = ["kronecker"]  # "l1linf" silently returns zeros for a sparse X
    elif has_row_blocks(case):
        routes = ["rows"]
    else:
        routes = ["graph", "kronecker"] if case.penalty == "linf" else ["kronecker"]
    return [
        {"route": route, "method": method, "gram": gram}
        for route in routes
        for method in METHODS
        for gram in ([True, False] if p < 3 * d and route != "kronecker" else [False])
    ]


def _rows(X, Y, case, strength, **options):
    start = np.zeros((X.shape[1], Y.shape[1]), order="F")
    regul = {"linf": "l1linf", "l2": "l1l2"}[case.penalty]
    return spams.fistaFlat(Y, X, start, regul=regul, lambda1=strength, **options)


def _graph(X, Y, case, strength, **options):
    p, n_blocks = X.shape[1], len(case.rows)
    owner = np.repeat(np.arange(n_blocks), case.rows)
    graph = {
        "eta_g": np.ones(n_blocks),
        "groups": sparse.csc_matrix((n_blocks, n_blocks), dtype=bool),
        "groups_var": sparse.csc_matrix((np.ones(p, dtype=bool), (np.arange(p), owner))),
    }
    start = np.zeros((p, Y.shape[1]), order="F")
    # lambda1 weighs a second penalty, on each response alone, which must be positive.
    return spams.fistaGraph(
        Y, X, start, graph, regul="multi-task-graph", lambda1=1e-9, lambda2=strength, **options
    )


def _kronecker(X, Y, case, strength, **options):
    p, width = X.shape[1], Y.shape[1]
    design = sparse.block_diag([sparse.csc_matrix(X)] * width, format="csc")
    groups = np.tile(np.repeat(np.arange(1, len(case.rows) + 1, dtype=np.int32), case.rows), width)
    theta = spams.fistaFlat(
        Y.reshape(-1, 1, order="F"),
        design,
        np.zeros((p * width, 1), order="F"),
        regul=f"group-lasso-{case.penalty}",
        groups=groups,
        lambda1=strength,
        **options,
    )
    return theta.reshape(p, width, order="F")


def prepare(case, route, method, gram):
    X = case.X if sparse.issparse(case.X) else np.asfortranarray(case.X)
    Y = np.asfortranarray(case.Y)
    fit = {"rows": _rows, "graph": _graph, "kronecker": _kronecker}[route]
    options = {"loss": "square", "numThreads": 1, "max_it": 10**7, "it0": 10, "compute_gram": gram}

    def solve(tol):
        # The mean squared column norm is below the Lipschitz constant, and saves backtracking.
        entries = X.data if sparse.issparse(X) else X.ravel(order="K")
        settings = options | METHODS[method] | {"tol": tol, "L0": entries @ entries / X.shape[1]}
        strength = len(Y) * case.lam  # its loss is not divided by d
        return [
            np.hstack([fit(X, Y[:, j], case, strength, **settings) for j in block_columns(case)])
        ]

    return solve
