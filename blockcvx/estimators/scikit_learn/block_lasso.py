"""`BlockLasso`."""

from typing import Self

from blockcvx._utils.arrays import Data
from blockcvx._utils.validation import as_number
from blockcvx.penalties import Penalty
from blockcvx.solvers.backends import MAX_ITER

from .base import BlockRegressor, TrainingData
from .grouping import Groups


class BlockLasso(BlockRegressor):
    """Minimise ‖Y − XΘ − intercept‖²/2d + alpha·Σ w_ij‖Θ^(i,j)‖, as a scikit-learn regressor.

    X may be an array, a data frame, a sparse matrix, a memory map or a Dask array. Tall data of
    the last two kinds is reduced chunk by chunk.

    Args:
        alpha: λ, on the scale of scikit-learn's `Lasso` and `MultiTaskLasso`.
        groups: the blocks of features: one block size, a label per feature, or a mapping from
            column names to labels. By default each feature is a block.
        task_groups: the blocks of responses, likewise. By default they form one block.
        penalty: the norm of a block, `LInf()` by default.
        fit_intercept: add an unpenalised intercept per response.
        weights: "size", None for equal ones, or one per block, as in `Problem`. Blocks go by the
            first appearance of their labels.
        standardize: penalise as if the features had unit variance. `coef_` keeps their units.
        refit: replace the estimate by least squares on its blocks, which removes the shrinkage.
        tol, solver, max_iter, n_jobs: as in `solve`.

    Attributes:
        coef_: Θᵀ, a row per response; a vector if y was one.
        intercept_: one per response.
        blocks_, support_: the `Partition`, and which of its blocks were selected.
        objective_, dual_gap_, n_iter_: of the penalised fit.

    Example:
        The columns are orthogonal with mean square 1, so the least-squares coefficients (3, 0.5)
        are shrunk by alpha.

        >>> import blockcvx as bc
        >>> X = [[1, 1], [1, -1], [-1, 1], [-1, -1]]
        >>> y = [13.5, 12.5, 7.5, 6.5]
        >>> model = bc.BlockLasso(alpha=1.0).fit(X, y)
        >>> model.coef_.round(6).tolist(), float(model.intercept_)
        ([2.0, 0.0], 10.0)
        >>> print(model.certify().verdict)
        success
    """

    def __init__(
        self,
        alpha: float = 1.0,
        groups: Groups | None = None,
        task_groups: Groups | None = None,
        penalty: Penalty | None = None,
        fit_intercept: bool = True,
        tol: float = 1e-8,
        *,
        weights: Data | None = "size",
        standardize: bool = False,
        refit: bool = False,
        solver: str = "auto",
        max_iter: int = MAX_ITER,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.groups = groups
        self.task_groups = task_groups
        self.penalty = penalty
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.weights = weights
        self.standardize = standardize
        self.refit = refit
        self.solver = solver
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    def fit(self, X: Data, y: Data, sample_weight: Data | None = None) -> Self:
        """Fit at `alpha`.

        Args:
            X: a row per sample.
            y: a vector, or a column per response. Labelled rows are paired with X's by label.
            sample_weight: one non-negative weight per row.

        Returns:
            The estimator itself.
        """
        as_number("alpha", self.alpha)
        data = TrainingData(X, y, sample_weight)
        # Unrounded, so that `certify` can refuse an alpha that a double cannot hold.
        return self._fit_at(self._problem(data), self.alpha, data, self.n_jobs)
