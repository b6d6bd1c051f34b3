"""The held-out errors of all folds so far."""

from collections.abc import Sequence

import numpy as np

from blockcvx._utils.arrays import Floats, Mask
from blockcvx.core.block_column import Fit

from .fold_fits import FoldFits


class Scores:
    """What the folds have found on the first few of `all_lams`.

    Attributes:
        folds: their fits in the last stage.
        best_fits: each one's fit where the mean error is least.
        errors, without_outliers, converged: folds × λ, as in `CrossValidation`.
        reached_max_iter: whether that limit stopped some solve.
        n_blocks: folds × λ: the selected penalised blocks, averaged over the block columns.
    """

    def __init__(self, n_folds: int, all_lams: Floats) -> None:
        self._all_lams = all_lams
        self.folds: Sequence[FoldFits] = ()
        self.best_fits: Sequence[Sequence[Fit]] = ()
        self.errors: Floats = np.empty((n_folds, 0))
        self.without_outliers = self.n_blocks = self.errors
        self.converged: Mask = np.empty((n_folds, 0), dtype=bool)
        self.reached_max_iter = False

    @property
    def lams(self) -> Floats:
        """The values tried."""
        return self._all_lams[: self.errors.shape[1]]

    def extend(self, folds: Sequence[FoldFits]) -> None:
        """Add a stage."""
        self.folds, earlier = folds, len(self.lams)
        self.errors = np.hstack([self.errors, [fold.errors for fold in folds]])
        if (best := int(self.errors.mean(axis=0).argmin()) - earlier) >= 0:
            self.best_fits = [fold.fits[best] for fold in folds]
        without_outliers = [fold.without_outliers for fold in folds]
        self.without_outliers = np.hstack([self.without_outliers, without_outliers])
        self.converged = np.hstack([self.converged, [fold.converged for fold in folds]])
        self.reached_max_iter |= any(fold.reached_max_iter for fold in folds)
        self.n_blocks = np.hstack([self.n_blocks, [fold.n_blocks for fold in folds]])
