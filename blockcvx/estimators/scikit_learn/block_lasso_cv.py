"""`BlockLassoCV`."""

import re
from numbers import Integral
from typing import Any, ClassVar, Self

from sklearn import get_config
from sklearn.utils import metadata_routing

from blockcvx.arguments.labelled import in_row_order
from blockcvx.core.problem import Problem
from blockcvx.errors import InputError
from blockcvx.estimators.cross_validation import cross_validate
from blockcvx.estimators.cross_validation.folds import rows_of
from blockcvx.penalties import Penalty
from blockcvx.solvers.backends import MAX_ITER

from .base import BlockRegressor

_OUR_NAMES = {"n_lams": "alphas", "lams": "alphas", "folds": "cv", "min_ratio": "eps"}


class BlockLassoCV(BlockRegressor):
    """`BlockLasso` with alpha chosen by `cross_validate`, and then fitted on all the rows.

    Args:
        alphas: the values to try, all of them; or the `n_lams` of `cross_validate`.
        cv: a number of folds, to which the rows are dealt by a fixed shuffle; any splitter, such
            as `TimeSeriesSplit` or `KFold` for a time series; or (train, test) pairs.
        rule: "min" for the least mean error, or "1se" for the largest alpha within one standard
            error of it.
        eps: the smallest alpha over λ_max. By default the values go on for as long as a smaller
            one may have less error.
        refit: refit by least squares on the selected blocks, in every fold too.
        n_jobs: joblib workers over the folds. Every count gives the same result.

    The other arguments and attributes are those of `BlockLasso`.

    Attributes:
        alpha_: the chosen value.
        alphas_, mse_path_: the values tried, and the held-out errors with a column per fold.
        cv_result_: the `CrossValidation`.
    """

    # Under metadata routing it is the splitter that asks for `groups`.
    __metadata_request__fit: ClassVar = {"groups": metadata_routing.UNUSED}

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
        weights: Any = "size",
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

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, **params: Any
    ) -> Self:
        """Choose alpha and fit.

        These `groups` label the rows, for a splitter like `GroupKFold`. Under scikit-learn's
        metadata routing, the splitter gets what it requests of them and of `params`.
        """
        problem, grid = self._problem(X, y, sample_weight), {}
        folds = 5 if self.cv is None else self.cv
        if get_config()["enable_metadata_routing"]:
            folds = self._routed_folds(
                problem, folds, sample_weight=sample_weight, groups=groups, **params
            )
            groups = None
        elif params:
            raise InputError(
                f"fit got {', '.join(params)}, which only metadata routing can deliver: call "
                "sklearn.set_config(enable_metadata_routing=True)"
            )
        if self.alphas is not None:
            grid["n_lams" if isinstance(self.alphas, Integral) else "lams"] = self.alphas
        try:
            result = cross_validate(
                problem,
                folds=folds,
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

    def _routed_folds(self, problem: Problem, folds: Any, /, **metadata: Any) -> Any:
        """The splits of a splitter that gets the metadata it requests; other folds as they are."""
        given = {name: value for name, value in metadata.items() if value is not None}
        routed = metadata_routing.process_routing(self, "fit", **given)
        if not hasattr(folds, "split"):
            return folds
        requested = {
            name: in_row_order(name, value, problem.row_labels)
            for name, value in routed["splitter"]["split"].items()
        }
        rows = rows_of(problem)
        return folds.split(rows.X, problem.shaped(rows.Y), **requested)

    def get_metadata_routing(self) -> metadata_routing.MetadataRouter:
        """`fit` takes `sample_weight` itself, and passes on what the splitter requests."""
        router = metadata_routing.MetadataRouter(owner=type(self).__name__).add_self_request(self)
        if hasattr(self.cv, "split"):
            mapping = metadata_routing.MethodMapping().add(caller="fit", callee="split")
            router.add(splitter=self.cv, method_mapping=mapping)
        return router
