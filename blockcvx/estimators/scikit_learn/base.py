"""What the estimators share: data in, a fitted model out, and its certificate."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from blockcvx._utils.arrays import Floats, as_dense
from blockcvx._utils.validation import as_flag, as_real_array
from blockcvx.arguments.dask_frames import is_lazy, is_lazy_frame
from blockcvx.arguments.doubles import find_rounding, require_unrounded
from blockcvx.arguments.labelled import Labelled, in_order, pair_rows
from blockcvx.arguments.labels import Labels, names_of
from blockcvx.arguments.precision import precision_of
from blockcvx.core.partition import Partition
from blockcvx.core.problem import Problem
from blockcvx.core.streaming import is_mapped, reduce_rows, should_stream
from blockcvx.core.streaming.rows import as_sized, checked_chunk, require_loadable, row_ranges
from blockcvx.errors import InputError, import_extra
from blockcvx.estimators.refitting import refit
from blockcvx.solvers import solve

from .grouping import as_axis
from .searches import pair_fold_rows

if TYPE_CHECKING:
    from blockcvx.certificate import Certificate

FOR_PROOF = "a proof needs its own numbers"
PROOF_REMEDY = "call certify(numpy.asarray(X), y)"


class BlockRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """The base of `BlockLasso` and `BlockLassoCV`."""

    groups: Any
    task_groups: Any
    penalty: Any
    weights: Any
    fit_intercept: bool
    standardize: bool
    refit: bool
    solver: str
    tol: float
    max_iter: int
    n_jobs: int | None
    _features: Labels | None = None  # the labels of the columns of the fit's X and y
    _responses: Labels | None = None

    def _problem(self, X: Any, y: Any, sample_weight: Any, *, fitting: bool = True) -> Problem:
        """The data as a problem; a fit reduces the rows of tall data that is not in memory."""
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        x_table, y_table, weight_table = self._paired(X, y, sample_weight, fitting)
        if fitting:
            self._features, self._responses = x_table.columns, y_table.columns
            x_values, y = x_table.values, y_table.values
        else:
            x_values = in_order("X", x_table, rows=None, columns=self._features)
            y = in_order("y", y_table, rows=None, columns=self._responses)
        # Before Dask's array, or scikit-learn's, gives all the columns one type.
        precision = precision_of(X if is_lazy_frame(X) and is_lazy(x_values) else x_values)
        X, sample_weight = x_values, weight_table.values
        # Problem checks the values of plain arrays, in a pass that the solver needs anyway.
        if not (fitting and _is_plain(X, (2,)) and _is_plain(y, (1, 2))):
            X, y = self._converted(X, y, fitting)
        if fitting:
            self._validate_columns(self._features, X.shape[1], reset=True)
        names, response_names = names_of(self._features), names_of(self._responses)
        if sample_weight is not None and np.isscalar(sample_weight):
            sample_weight = np.full(X.shape[0], sample_weight)
        p, r = X.shape[1], 1 if y.ndim == 1 else y.shape[1]
        blocks = Partition(
            as_axis("groups", 1 if self.groups is None else self.groups, p, names),
            as_axis(
                "task_groups",
                r if self.task_groups is None else self.task_groups,
                r,
                response_names,
            ),
        )
        streams = fitting and should_stream(X, r)
        # The problem of a fit does not outlive the call, so nobody can edit its X.
        build: Callable[..., Problem] = partial(Problem, copy_X=not fitting)
        return (reduce_rows if streams else build)(
            *(Labelled(X, x_table.rows), Labelled(y), blocks, self.penalty, self.weights),
            *(self.fit_intercept, self.standardize, Labelled(sample_weight)),
            feature_names=names,
            response_names=response_names,
            precision=precision,
        )

    def _paired(self, X: Any, y: Any, sample_weight: Any, fitting: bool) -> list[Labelled]:
        """The data with its rows paired. Only a Dask X whose rows a fit reduces is not loaded."""
        arguments = {"X": X, "y": y, "sample_weight": sample_weight}
        tables = pair_fold_rows(arguments, load=False)
        X, y = as_sized(tables[0].values), tables[1].values
        if is_lazy(X):
            if fitting and should_stream(X, n_responses=math.prod(np.shape(y)[1:])):
                return [replace(tables[0], values=X), *tables[1:]]
            reason = "it is too wide, or not tall enough, to reduce" if fitting else FOR_PROOF
            require_loadable("X", X, reason, "pass X.compute()" if fitting else PROOF_REMEDY)
        return pair_rows(arguments) if is_lazy(X) or is_lazy(y) else tables

    def _converted(self, X: Any, y: Any, fitting: bool) -> tuple[Any, Any]:
        """X and y as arrays, by scikit-learn's conventions."""
        given = {"X": X, "y": y}
        X = self._checked_X(X, ensure_all_finite=False)
        if is_lazy(y) or is_mapped(y):
            y = as_sized(y)
        else:
            y = as_real_array("y", y) if np.ma.isMaskedArray(y) else as_dense(y)
            y = check_array(y, ensure_2d=False, ensure_all_finite=False, input_name="y")
        for name, value in given.items():  # scikit-learn rounds them before Problem can see them
            if not fitting:
                require_unrounded(find_rounding(name, value))
            elif not (is_lazy(value) or is_mapped(value)):
                find_rounding(name, value)
        return X, y

    def _checked_X(self, X: Any, *, ensure_all_finite: bool) -> Any:
        if np.ma.isMaskedArray(X):
            X = as_real_array("X", X)  # scikit-learn would drop the mask
        if not (is_lazy(X) or is_mapped(X)):
            return check_array(
                X,
                accept_sparse=["csr", "csc", "coo"],
                ensure_all_finite=ensure_all_finite,
                estimator=self,
                input_name="X",
            )
        if X.ndim != 2:
            raise InputError(f"X has shape {X.shape}: pass a matrix with one row per sample")
        return as_sized(X)

    def _validate_columns(self, columns: Labels | None, count: int, *, reset: bool) -> None:
        """Set or check `n_features_in_` and `feature_names_in_`, which knows only text names."""
        if reset and columns is None:  # scikit-learn's checks would slow a small fit
            self.n_features_in_ = count
            if hasattr(self, "feature_names_in_"):
                del self.feature_names_in_
            return
        blank: Any = np.empty((0, count))
        if columns is not None and all(isinstance(name, str) for name in columns.values):
            import pandas as pd

            blank = pd.DataFrame(blank, columns=list(map(str, columns.values)))
        validate_data(self, blank, reset=reset, skip_check_array=True)

    def _fit_at(self, problem: Problem, lam: float, data: Any, n_jobs: int | None) -> Self:
        refits = as_flag("refit", self.refit)
        solution = solve(problem, lam, self.solver, self.tol, max_iter=self.max_iter, n_jobs=n_jobs)
        model = refit(problem, solution.support) if refits else solution
        self.coef_, self.intercept_ = model.theta.T, model.intercept
        self.support_, self.blocks_ = solution.support, problem.blocks
        self.objective_, self.dual_gap_ = solution.objective, solution.gap
        self.n_iter_ = max(solution.iterations, 1)  # a pass over X shows that zero is optimal
        self._lam, self._penalised, self._data = lam, solution.theta, data
        return self

    def predict(self, X: Any) -> Any:
        """X·coef_ᵀ + intercept_. A Dask array gives a Dask array, and a file is read in chunks."""
        check_is_fitted(self, "coef_")
        (table,) = pair_rows({"X": X}, load=False)
        X = self._checked_X(table.values, ensure_all_finite=True)
        self._validate_columns(table.columns, X.shape[1], reset=False)
        X = in_order("X", Labelled(X, columns=table.columns), rows=None, columns=self._features)
        if not is_mapped(X):
            return X @ self.coef_.T + self.intercept_
        predictions: Floats = np.empty((len(X), *self.coef_.shape[:-1]))
        for start, stop in row_ranges(*X.shape):
            predictions[start:stop] = checked_chunk("X", X[start:stop], start) @ self.coef_.T
        return predictions + self.intercept_

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² of the predictions, with labelled rows and responses paired as in `fit`."""
        check_is_fitted(self, "coef_")
        arguments = {"X": X, "y": y, "sample_weight": sample_weight}
        x_table, y_table, weight_table = pair_fold_rows(arguments, load=False)
        y = in_order("y", y_table, rows=None, columns=self._responses)
        predictions = self.predict(x_table)
        if is_lazy(predictions):  # together, as a shuffle orders its rows anew each time
            predictions, y = import_extra("dask", "dask").compute(predictions, y)
        return r2_score(y, predictions, sample_weight=weight_table.values)

    def certify(
        self, X: Any = None, y: Any = None, sample_weight: Any = None, **options: Any
    ) -> "Certificate":
        """The primal-dual witness of the penalised fit, on the training data's own numbers.

        The estimator refers to its training data but does not pickle it: after loading one, pass
        that data again. `options` are those of `blockcvx.certify`: `support`, `truth` (a p×r Θ,
        so the transpose of `coef_`) and `solver`.
        """
        from blockcvx.certificate import certify

        check_is_fitted(self, "coef_")
        if X is None:
            if "_data" not in vars(self):
                raise InputError("a copied estimator has no training data: call certify(X, y)")
            X, y, sample_weight = self._data
            if is_mapped(X):
                require_loadable("X", X, FOR_PROOF, PROOF_REMEDY)
        problem = self._problem(X, y, sample_weight, fitting=False)
        theta, lam = problem.as_theta(self._penalised), float(self._lam)
        objective, gap, null, _ = np.sum(problem.preprocessed.duality_gaps(theta, lam).gaps, axis=0)
        if not (
            abs(objective - self.objective_) <= 1e-9 * null and gap <= self.dual_gap_ + 1e-6 * null
        ):
            raise InputError(
                "the data or the parameters differ from those of the fit: pass the same X, y and "
                "sample_weight, or fit again"
            )
        return certify(problem, self._lam, **options)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in super().__getstate__().items() if key != "_data"}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _is_plain(array: Any, dimensions: tuple[int, ...]) -> bool:
    return (
        type(array) is np.ndarray
        and array.dtype.kind == "f"
        and array.ndim in dimensions
        and array.size > 0
    )
