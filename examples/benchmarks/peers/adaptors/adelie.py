"""adelie: group lasso paths, and the multi-task lasso."""

import adelie
import numpy as np
from judge import block_starts, lambda_max
from scipy import sparse

from . import decades

PACKAGES = ["adelie"]
TOLERANCES = decades(11, 28)  # it bounds a squared step, so the gap goes as its square root


def variants(case):
    if case.penalty != "l2" or len(case.cols) > 1 or sparse.issparse(case.X):
        return []
    if case.is_path:
        return [{"screen_rule": "pivot"}, {"screen_rule": "strong"}]
    return [{"lead_in": 0}, {"lead_in": 5}]


def prepare(case, screen_rule="pivot", lead_in=0):
    """``lead_in`` larger values of λ come first, since its screening is built for paths."""
    X, (_, p, r) = np.asfortranarray(case.X), case.shape
    larger = np.geomspace(lambda_max(case), case.lams[0], lead_in, endpoint=False)
    lams = np.concatenate([larger, case.lams])

    def solve(tol):
        loss = adelie.glm.gaussian(case.Y[:, 0]) if r == 1 else adelie.glm.multigaussian(case.Y)
        state = adelie.grpnet(
            X,
            loss,
            groups=block_starts(case.rows),
            penalty=np.ones(len(case.rows)),
            lmda_path=lams / r,  # its loss is a mean over the responses
            tol=tol,
            max_iters=10**8,
            intercept=False,
            early_exit=False,
            screen_rule=screen_rule,
            progress_bar=False,
        )
        return state.betas[lead_in:].toarray().reshape(-1, p, r)

    return solve
