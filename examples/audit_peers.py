"""Audit the answers of whichever published solvers are installed.

Each is called as a user might call it at first, and, where there is a remedy, again with it.
Install any of scikit-learn, skglm, spams-bin, group-lasso, groupyr and asgl to see more.
"""

import warnings
from importlib.util import find_spec

import numpy as np
from scipy import sparse

import blockcvx as bc

rng = np.random.default_rng(0)
SIZES = [2, 3, 5, 2, 4, 3, 2, 3]
GROUPS = np.repeat(np.arange(len(SIZES)), SIZES)
X = rng.standard_normal((60, len(GROUPS))) + 0.7 * rng.standard_normal((60, 1))
truth = rng.standard_normal((len(GROUPS), 3)) * (GROUPS < 3)[:, None]
Y = X @ truth + 0.3 * rng.standard_normal((60, 3))
y, LAM = Y[:, 0], 0.3
MULTITASK = bc.Problem(X, Y, penalty=bc.L2())
GROUPED = bc.Problem(X, y, bc.Partition(SIZES), bc.L2())


def with_sklearn():
    from sklearn.linear_model import MultiTaskLasso

    for intercept in (True, False):
        fitted = MultiTaskLasso(LAM, fit_intercept=intercept, tol=1e-10).fit(X, Y)
        yield f"MultiTaskLasso(fit_intercept={intercept})", MULTITASK, LAM, fitted.coef_.T
    yield "coef_ as it comes", MULTITASK, LAM, fitted.coef_


def with_skglm():
    from skglm import MultiTaskLasso

    problem, lam = bc.Problem(X, 1e-3 * Y, penalty=bc.L2()), 1e-4 * LAM
    for options in ({}, {"tol": 1e-12}):
        fitted = MultiTaskLasso(lam, fit_intercept=False, **options).fit(X, 1e-3 * Y)
        yield f"Y times 1e-3, options {options}", problem, lam, fitted.coef_.T


def with_spams():
    import spams

    def fit(design, lambda1):
        start = np.zeros(truth.shape, order="F")
        options = {"loss": "square", "regul": "l1linf", "tol": 1e-12, "max_it": 10**5}
        return spams.fistaFlat(np.asfortranarray(Y), design, start, lambda1=lambda1, **options)

    problem, dense = bc.Problem(X, Y), np.asfortranarray(X)
    yield "lambda1=lam", problem, LAM, fit(dense, LAM)
    yield "lambda1=d*lam", problem, LAM, fit(dense, len(X) * LAM)
    yield "lambda1=d*lam, sparse X", problem, LAM, fit(sparse.csc_matrix(X), len(X) * LAM)


def with_group_lasso():
    from group_lasso import GroupLasso

    options = {"l1_reg": 0, "scale_reg": "none", "fit_intercept": False, "supress_warning": True}
    fitted = GroupLasso(GROUPS, LAM, tol=1e-10, n_iter=10**4, **options).fit(X, y)
    yield "group_reg=lam", GROUPED, LAM, fitted.coef_


def with_groupyr():
    from groupyr import SGL

    members = [np.flatnonzero(group == GROUPS) for group in range(len(SIZES))]
    options = {"l1_ratio": 0, "scale_l2_by": None, "fit_intercept": False, "tol": 1e-10}
    yield "alpha=lam", GROUPED, LAM, SGL(alpha=LAM, groups=members, **options).fit(X, y).coef_


def with_asgl():
    from asgl import Regressor

    model = Regressor(penalization="gl", lambda1=LAM, fit_intercept=False, tol=0)
    problem = bc.Problem(X, Y, bc.Partition(SIZES), bc.L2())
    yield "lambda1=lam, three responses", problem, LAM, model.fit(X, Y, GROUPS).coef_


def main():
    peers = (with_sklearn, with_skglm, with_spams, with_group_lasso, with_groupyr, with_asgl)
    for peer in peers:
        package = peer.__name__.removeprefix("with_")
        if find_spec(package) is None:
            print(f"## {package} is not installed\n")
            continue
        try:
            with warnings.catch_warnings(action="ignore"):
                answers = list(peer())
        except Exception as error:  # some do not run on every version of their dependencies
            print(f"## {package} raised {error!r}\n")
            continue
        for call, problem, lam, theta in answers:
            print(f"## {package}: {call}\n{bc.audit(problem, lam, theta)}\n")


if __name__ == "__main__":
    main()
