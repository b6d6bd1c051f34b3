"""`BlockLasso`."""

from typing import Any, Self

from blockcvx._utils.validation import as_number
from blockcvx.penalties import Penalty
from blockcvx.solvers.backends import MAX_ITER

from .base import BlockRegressor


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
    """

    def __init__(
        self,
        alpha: float = 1.0,
        groups: Any = None,
        task_groups: Any = None,
        penalty: Penalty | None = None,
        fit_intercept: bool = True,
        tol: float = 1e-8,
        *,
        weights: Any = "size",
        standardize: bool = False,
        refit: bool = False,
        solver: str = "auto",
        max_iter: int = MAX_ITER,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha, self.groups, self.task_groups = alpha, groups, task_groups
        self.penalty, self.fit_intercept, self.tol = penalty, fit_intercept, tol
        self.weights, self.standardize, self.refit = weights, standardize, refit
        self.solver, self.max_iter, self.n_jobs = solver, max_iter, n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit at `alpha`."""
        as_number("alpha", self.alpha)
        problem = self._problem(X, y, sample_weight)
        # Unrounded, so that `certify` can refuse an alpha that a double cannot hold.
        return self._fit_at(problem, self.alpha, (X, y, sample_weight), self.n_jobs)
