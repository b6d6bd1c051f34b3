"""adelie: group lasso paths, also for classes, and the multi-task lasso."""

import adelie
import numpy as np
from judge import block_starts, lambda_max
from scipy import sparse

from . import decades, standardise

PACKAGES = ["adelie"]
TOLERANCES = decades(11, 28)
POWER = 0.5  # the tolerance bounds a squared step


def variants(case):
    if case.penalty != "l2" or len(case.cols) > 1 or sparse.issparse(case.X):
        return []
    if case.loss != "squared":
        return [
            {"screen_rule": "pivot"},
            {"screen_rule": "strong"},
            {"screen_rule": "strong", "inner_tol": 1e-12},
        ]
    if case.is_path:
        return [{"screen_rule": "pivot"}, {"screen_rule": "strong"}]
    return [{"lead_in": 0}, {"lead_in": 5}]


def _family(case):
    if case.loss == "squared":
        single, multiple = adelie.glm.gaussian, adelie.glm.multigaussian
    else:
        single, multiple = adelie.glm.binomial, adelie.glm.multinomial
    return single(case.Y[:, 0]) if case.Y.shape[1] == 1 else multiple(case.Y)


def prepare(case, screen_rule="pivot", lead_in=0, inner_tol=None):
    """``lead_in`` larger values of λ come first, since its screening is built for paths.

    ``inner_tol`` fixes the tolerance of each reweighted least-squares fit, which otherwise
    follows that of the reweighting.
    """
    X, (_, p, r) = np.asfortranarray(case.X), case.shape
    larger = np.geomspace(lambda_max(case), case.lams[0], lead_in, endpoint=False)
    lams = np.concatenate([larger, case.lams])

    def solve(tol):
        design, scale = standardise(X) if case.standardised else (X, None)
        accuracy = {
            "tol": inner_tol or tol,
            "irls_tol": tol,
            "max_iters": 10**8,
            "irls_max_iters": 10**8,
            "early_exit": False,
        }
        state = adelie.grpnet(
            design,
            _family(case),
            groups=block_starts(case.rows),
            penalty=np.ones(len(case.rows)),
            lmda_path=lams / r,  # its loss is a mean over the responses
            intercept=case.standardised,
            screen_rule=screen_rule,
            progress_bar=False,
            **({} if tol is None else accuracy),
        )
        thetas = state.betas[lead_in:].toarray().reshape(-1, p, r)
        return thetas / scale if case.standardised else thetas

    return solve
