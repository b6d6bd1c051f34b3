"""`BlockLassoCV`."""

import re
from numbers import Integral
from typing import Any, Self

from ..errors import InputError
from ..penalties import Penalty
from ..selection import cross_validate
from ..solving.backends import MAX_ITER
from .base import BlockRegressor

_OUR_NAMES = {"n_lams": "alphas", "lams": "alphas", "folds": "cv", "min_ratio": "eps"}


class BlockLassoCV(BlockRegressor):
    """`BlockLasso` with alpha chosen by `cross_validate`, and then fitted on all the rows.

    Args:
        alphas: the values to try, or how many to space from λ_max down to `eps`·λ_max.
        cv: a number of folds of consecutive rows, any splitter, or (train, test) pairs.
        rule: "min" for the least mean error, or "1se" for the largest alpha within one standard
            error of it.
        eps: by default 0.01, and then a further decade at a time, down to 1e-6, for as long as
            the smallest alpha has the least error.
        refit: refit by least squares on the selected blocks, in every fold too.
        n_jobs: joblib workers over the folds. Every count gives the same result.

    The other arguments and attributes are those of `BlockLasso`.

    Attributes:
        alpha_: the chosen value.
        alphas_, mse_path_: the values tried, and the held-out errors with a column per fold.
        cv_result_: the `CrossValidation`.
    """

    def __init__(
        self,
        alphas: Any = 50,
        groups: Any = None,
        task_groups: Any = None,
        penalty: Penalty | None = None,
        fit_intercept: bool = True,
        tol: float = 1e-8,
        *,
        cv: Any = None,
        rule: str = "min",
        eps: float | None = None,
        weights: Any = None,
        standardize: bool = False,
        refit: bool = False,
        solver: str = "auto",
        max_iter: int = MAX_ITER,
        n_jobs: int | None = None,
    ) -> None:
        self.alphas, self.cv, self.rule, self.eps = alphas, cv, rule, eps
        self.groups, self.task_groups, self.weights = groups, task_groups, weights
        self.penalty, self.standardize, self.refit = penalty, standardize, refit
        self.fit_intercept, self.tol, self.solver = fit_intercept, tol, solver
        self.max_iter, self.n_jobs = max_iter, n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose alpha and fit. These `groups` label the rows, for a splitter like `GroupKFold`."""
        problem, grid = self._problem(X, y, sample_weight), {}
        if self.alphas is not None:
            grid["n_lams" if isinstance(self.alphas, Integral) else "lams"] = self.alphas
        try:
            result = cross_validate(
                problem,
                folds=5 if self.cv is None else self.cv,
                rule=self.rule,
                refit=self.refit,
                min_ratio=self.eps,
                groups=groups,
                solver=self.solver,
                tol=self.tol,
                max_iter=self.max_iter,
                n_jobs=self.n_jobs,
                **grid,
            )
        except InputError as error:
            message = re.sub(r"^\w+", lambda word: _OUR_NAMES.get(word[0], word[0]), str(error))
            raise type(error)(message) from None
        self.cv_result_, self.alpha_ = result, result.lam
        self.alphas_, self.mse_path_ = result.lams, result.errors.T
        # One thread, so that the last digits do not depend on `n_jobs`.
        return self._fit_at(problem, result.lam, (X, y, sample_weight), n_jobs=1)
