"""MNE: the mixed-norm estimate of sources, by working sets and block coordinate descent."""

import numpy as np
from mne.inverse_sparse.mxne_optim import mixed_norm_solver

from . import decades

PACKAGES = ["mne"]
TOLERANCES = decades(8, 14)  # the gap over P(0)


def variants(case):
    if case.penalty != "l2" or len(case.cols) > 1 or np.ptp(case.rows) > 0:
        return []
    return [
        {"active_set_size": 10, "warm": True},
        {"active_set_size": 5, "warm": True},
        {"active_set_size": 20, "warm": True},
        {"active_set_size": 50, "warm": True},
        {"active_set_size": 10, "warm": False},
    ]


def prepare(case, active_set_size, warm):
    """``warm`` starts each λ from the sources of the one before.

    Their values cannot be passed on: ``X_init`` must have a row for every source, and then
    does not fit the working set.
    """
    X, (d, p, r) = np.asfortranarray(case.X), case.shape
    options = {"n_orient": int(case.rows[0]), "debias": False, "maxit": 10**6, "verbose": "error"}

    def solve(tol):
        gap = tol * np.sum(case.Y**2) / 2  # its tolerance is absolute
        thetas, active = np.zeros((len(case.lams), p, r)), None
        for lam, theta in zip(case.lams, thetas, strict=True):
            values, active, _ = mixed_norm_solver(
                case.Y,
                X,
                d * lam,  # its loss is not divided by d
                tol=gap,
                active_set_size=active_set_size,
                active_set_init=active if warm else None,
                **options,
            )
            theta[active] = values
        return thetas

    return solve
