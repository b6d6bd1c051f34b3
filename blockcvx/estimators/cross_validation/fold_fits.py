"""One fold's solutions at a few values of λ, and what cross-validation reads from them."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from blockcvx._utils.arrays import Floats, Mask
from blockcvx.core.block_column import Fit
from blockcvx.estimators.refitting import UndeterminedRefitError, refit_column
from blockcvx.solvers.backends import Settings
from blockcvx.solvers.outcome import Outcome

from .folds import Error, Fold
from .residuals import residual_of, separates


class Outlook(NamedTuple):
    """What a fold's last fit says about smaller values of λ.

    Attributes:
        most_blocks: about the most blocks that a block column can select.
        is_saturated: whether a smaller λ would leave the fit much as it is.
        has_signal_left: whether a column in any units follows the residual more closely than
            chance would have it.
    """

    most_blocks: float
    is_saturated: bool
    has_signal_left: bool


class FoldFits:
    """From `points`, which hold an outcome for each λ and block column.

    Args:
        support, refit: as in `cross_validate`.

    Attributes:
        errors, without_outliers, converged, n_blocks: this fold's row of those of `Scores`.
        reached_max_iter: whether that limit stopped some solve.
        separates: whether the last fit separates the classes of the training rows.
    """

    def __init__(
        self,
        fold: Fold,
        points: Sequence[Sequence[Outcome]],
        settings: Settings,
        support: Mask | None,
        refit: bool,
    ) -> None:
        self._fold, self._last = fold, points[-1]
        weights = fold.training.weights
        self._is_free = (
            (weights > 0) & np.isfinite(weights) & (True if support is None else support)
        )
        errors = np.zeros((len(points), len(Error._fields)))
        n_blocks = np.zeros(len(points))
        for j, column in enumerate(zip(*points, strict=True)):
            fits = [outcome.fit for outcome in column]
            if refit:
                errors += _refit_errors(fold, j, fits)
            else:
                errors += [fold.error(j, outcome.fit, outcome.intercept) for outcome in column]
            n_blocks += [np.count_nonzero(self._is_free[:, j][fit.blocks]) for fit in fits]
        self.errors: Floats = errors[:, 0]
        self.without_outliers: Floats = errors[:, 1]
        self.n_blocks: Floats = n_blocks / len(self._last)
        self.converged = [all(o.gap.meets(settings.tol) for o in point) for point in points]
        self.reached_max_iter = any(map(settings.reached_max_iter, points))
        self.separates = separates(fold.training, [outcome.fit for outcome in self._last])

    @cached_property
    def outlook(self) -> Outlook:
        """It takes a pass over X, and so is found only if it is asked for."""
        fold, training = self._fold, self._fold.training
        error = sum(fold.error(j, o.fit, o.intercept).value for j, o in enumerate(self._last))
        residual = residual_of(training, [outcome.fit for outcome in self._last], self._is_free)
        # The tasks of a block column may each use other blocks, so their rows add up.
        combine = np.max if training.task is None else np.sum
        cols = training.blocks.col_axis
        n_rows = [combine(residual.n_rows[cols.block(j)]) for j in range(len(cols))]
        return Outlook(
            most_blocks=np.minimum(self._is_free.sum(axis=0), n_rows).mean(),
            is_saturated=residual.is_saturated(error),
            has_signal_left=residual.has_signal(),
        )

    def release(self) -> Floats:
        """Let go of the fold, and keep only the attributes. Returns the last Θ."""
        self.outlook = self.outlook
        theta = self._fold.training.assemble([outcome.fit for outcome in self._last])
        del self._fold, self._last, self._is_free
        return theta


def _refit_errors(fold: Fold, j: int, fits: Sequence[Fit]) -> list[Error]:
    """The error of each fit's refit in block column j; infinite where the refit is refused."""
    by_support: dict[bytes, Error] = {}
    supports = [np.sort(fit.blocks) for fit in fits]
    for blocks in supports:
        if (key := blocks.tobytes()) not in by_support:
            try:
                by_support[key] = fold.error(j, *refit_column(fold.training, j, blocks))
            except UndeterminedRefitError:
                by_support[key] = Error(np.inf, np.inf)
    return [by_support[blocks.tobytes()] for blocks in supports]
