"""What the estimators share: data in, a fitted model out, and its certificate."""

import math
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from blockcvx._utils.arrays import Data, Floats, Matrix, as_dense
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
from blockcvx.penalties import Penalty
from blockcvx.solvers import solve

from .fold_labels import pair_fold_rows
from .grouping import Groups, as_axis

if TYPE_CHECKING:
    from blockcvx.certificate import Certificate

FOR_PROOF = "a proof needs its own numbers"
PROOF_REMEDY = "call certify(numpy.asarray(X), y)"
# As shares of P(0): how far the fit's objective may move, and its gap grow, on the "same" data.
OBJECTIVE_SLACK = 1e-9
GAP_SLACK = 1e-6


class TrainingData(NamedTuple):
    """The arguments of `fit`, as the user gave them."""

    X: Data
    y: Data | None
    sample_weight: Data | None


class BlockRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """The base of `BlockLasso` and `BlockLassoCV`."""

    groups: Groups | None
    task_groups: Groups | None
    penalty: Penalty | None
    weights: Data | None
    fit_intercept: bool
    standardize: bool
    refit: bool
    solver: str
    tol: float
    max_iter: int
    n_jobs: int | None
    _features: Labels | None = None  # the labels of the columns of the fit's X and y
    _responses: Labels | None = None

    def _problem(self, data: TrainingData, *, fitting: bool = True) -> Problem:
        """The data as a problem.

        Args:
            fitting: record the columns' labels, and reduce the rows of tall data that is not in
                memory. False is for `certify`, which needs the user's own numbers.
        """
        if data.y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        x_table, y_table, weight_table = self._paired(data, fitting)
        if fitting:
            self._features = x_table.columns
            self._responses = y_table.columns
            X = x_table.values
            y = y_table.values
        else:
            X = in_order("X", x_table, rows=None, columns=self._features)
            y = in_order("y", y_table, rows=None, columns=self._responses)
        # Before Dask's array, or scikit-learn's, gives all the columns one type.
        precision = precision_of(data.X if is_lazy_frame(data.X) and is_lazy(X) else X)
        # Problem checks the values of plain arrays, in a pass that the solver needs anyway.
        if not (fitting and _is_plain(X, ndims=(2,)) and _is_plain(y, ndims=(1, 2))):
            X, y = self._converted(X, y, fitting)
        if fitting:
            self._validate_columns(self._features, X.shape[1], reset=True)
        sample_weight = weight_table.values
        if sample_weight is not None and np.isscalar(sample_weight):
            sample_weight = np.full(X.shape[0], sample_weight)

        feature_names = names_of(self._features)
        response_names = names_of(self._responses)
        p = X.shape[1]
        r = 1 if y.ndim == 1 else y.shape[1]
        groups = 1 if self.groups is None else self.groups
        task_groups = r if self.task_groups is None else self.task_groups
        blocks = Partition(
            rows=as_axis("groups", groups, p, feature_names),
            cols=as_axis("task_groups", task_groups, r, response_names),
        )
        # The problem of a fit does not outlive the call, so nobody can edit its X.
        in_memory = partial(Problem, copy_X=not fitting)
        build = reduce_rows if fitting and should_stream(X, r) else in_memory
        return build(
            Labelled(X, x_table.rows),
            Labelled(y),
            blocks,
            penalty=self.penalty,
            weights=self.weights,
            fit_intercept=self.fit_intercept,
            standardize=self.standardize,
            sample_weight=Labelled(sample_weight),
            feature_names=feature_names,
            response_names=response_names,
            precision=precision,
        )

    def _paired(self, data: TrainingData, fitting: bool) -> list[Labelled]:
        """The data with its rows paired. Only a Dask X whose rows a fit reduces is not loaded."""
        arguments = data._asdict()
        tables = pair_fold_rows(arguments, load=False)
        X = as_sized(tables[0].values)
        y = tables[1].values
        if is_lazy(X):
            if fitting and should_stream(X, n_responses=math.prod(np.shape(y)[1:])):
                return [replace(tables[0], values=X), *tables[1:]]
            reason = "it is too wide, or not tall enough, to reduce" if fitting else FOR_PROOF
            require_loadable("X", X, reason, "pass X.compute()" if fitting else PROOF_REMEDY)
        return pair_rows(arguments) if is_lazy(X) or is_lazy(y) else tables

    def _converted(self, X: Matrix, y: Matrix, fitting: bool) -> tuple[Matrix, Matrix]:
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

    def _checked_X(self, X: Matrix, *, ensure_all_finite: bool) -> Matrix:
        """`check_array`, except that a Dask array or a memory map is not read."""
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
        blank = np.empty((0, count))
        if columns is not None and all(isinstance(name, str) for name in columns.values):
            import pandas as pd

            blank = pd.DataFrame(blank, columns=list(map(str, columns.values)))
        validate_data(self, blank, reset=reset, skip_check_array=True)

    def _fit_at(self, problem: Problem, lam: float, data: TrainingData, n_jobs: int | None) -> Self:
        """Solve at `lam`, and set the fitted attributes."""
        refits = as_flag("refit", self.refit)
        solution = solve(problem, lam, self.solver, self.tol, max_iter=self.max_iter, n_jobs=n_jobs)
        model = refit(problem, solution.support) if refits else solution
        self.coef_ = model.theta.T
        self.intercept_ = model.intercept
        self.support_ = solution.support
        self.blocks_ = problem.blocks
        self.objective_ = solution.objective
        self.dual_gap_ = solution.gap
        self.n_iter_ = max(solution.iterations, 1)  # a pass over X shows that zero is optimal
        self._lam = lam
        self._penalised = solution.theta
        self._data = data
        return self

    def predict(self, X: Data) -> Floats:
        """X·coef_ᵀ + intercept_.

        Args:
            X: a row per sample. A memory map is read in chunks.

        Returns:
            A row per sample, or a vector if y was one. A Dask array gives a Dask array.
        """
        check_is_fitted(self, "coef_")
        (table,) = pair_rows({"X": X}, load=False)
        checked = self._checked_X(table.values, ensure_all_finite=True)
        self._validate_columns(table.columns, checked.shape[1], reset=False)
        labelled = Labelled(checked, columns=table.columns)
        matrix = in_order("X", labelled, rows=None, columns=self._features)
        if not is_mapped(matrix):
            return matrix @ self.coef_.T + self.intercept_
        predictions: Floats = np.empty((len(matrix), *self.coef_.shape[:-1]))
        for start, stop in row_ranges(*matrix.shape):
            predictions[start:stop] = checked_chunk("X", matrix[start:stop], start) @ self.coef_.T
        return predictions + self.intercept_

    def score(self, X: Data, y: Data, sample_weight: Data | None = None) -> float:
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
        self,
        X: Data | None = None,
        y: Data | None = None,
        sample_weight: Data | None = None,
        **options: Any,
    ) -> "Certificate":
        """The primal-dual witness of the penalised fit, on the training data's own numbers.

        Args:
            X, y, sample_weight: the training data. The estimator refers to it but does not pickle
                it, so pass it again only after loading or copying one.
            options: those of `blockcvx.certify`: `support`, `truth` (a p×r Θ, so the transpose of
                `coef_`) and `solver`.

        Returns:
            The certificate at the fitted alpha.

        Raises:
            InputError: if the data or the parameters are not those of the fit.
        """
        from blockcvx.certificate import certify

        check_is_fitted(self, "coef_")
        data = self._kept_data() if X is None else TrainingData(X, y, sample_weight)
        problem = self._problem(data, fitting=False)
        self._require_fitted_to(problem)
        return certify(problem, self._lam, **options)

    def _kept_data(self) -> TrainingData:
        """The data of the fit, if the estimator still has it and it can be held in memory."""
        if "_data" not in vars(self):
            raise InputError("a copied estimator has no training data: call certify(X, y)")
        if is_mapped(self._data.X):
            require_loadable("X", self._data.X, FOR_PROOF, PROOF_REMEDY)
        return self._data

    def _require_fitted_to(self, problem: Problem) -> None:
        """Refuse a problem on which the estimate has another objective, or a larger gap."""
        theta = problem.as_theta(self._penalised)
        lam = float(self._lam)
        null_objective = problem.loss_at(0 * theta)
        difference = abs(problem.objective(theta, lam) - self.objective_)
        is_same = difference <= OBJECTIVE_SLACK * null_objective
        is_optimal = problem.gap(theta, lam) <= self.dual_gap_ + GAP_SLACK * null_objective
        if not (is_same and is_optimal):
            raise InputError(
                "the data or the parameters differ from those of the fit: pass the same X, y and "
                "sample_weight, or fit again"
            )

    def __getstate__(self) -> dict[str, object]:
        return {key: value for key, value in super().__getstate__().items() if key != "_data"}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _is_plain(array: object, ndims: tuple[int, ...]) -> bool:
    """Whether this is a non-empty NumPy array of floats, which needs no conversion."""
    return (
        type(array) is np.ndarray
        and array.dtype.kind == "f"
        and array.ndim in ndims
        and array.size > 0
    )
