"""The folds' paths and their held-out errors, continued a stage at a time."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from blockcvx._utils.arrays import Floats, Mask
from blockcvx._utils.progress import Progress
from blockcvx._utils.threads import one_blas_thread
from blockcvx.core.block_column import Fit
from blockcvx.errors import SeparationError
from blockcvx.estimators.refitting import UndeterminedRefitError, refit_column
from blockcvx.solvers.backends import Settings
from blockcvx.solvers.path import trace_path

from .folds import Error, Fold
from .residuals import residual_of

if TYPE_CHECKING:
    from joblib import Parallel


class _FoldStage(NamedTuple):
    """One fold's part of the `Scores` of a stage, and the Θ from which the next stage starts."""

    errors: Floats
    without_outliers: Floats
    converged: Mask
    reached_max_iter: bool
    n_blocks: Floats
    most_blocks: float
    is_saturated: bool
    has_signal_left: bool
    separates: bool
    theta: Floats


class Scores:
    """What the folds have found so far.

    Args:
        builders: as from `plan_folds`.
        support, refit: as in `cross_validate`.

    Attributes:
        lams: the values tried.
        errors, without_outliers, converged: folds × λ, as in `CrossValidation`.
        reached_max_iter: whether that limit stopped some solve.
        n_blocks: folds × λ: the selected penalised blocks, averaged over the block columns.
        most_blocks: for each fold, about the most that `n_blocks` can reach.
        is_saturated: for each fold, whether a smaller λ would leave its fit much as it is.
        has_signal_left: for each fold, whether a column in any units follows its residual more
            closely than chance would have it.
        separates: for each fold, whether its fit separates the classes of its training rows.
    """

    most_blocks: Floats
    is_saturated: Mask
    has_signal_left: Mask
    separates: Mask

    def __init__(
        self,
        builders: Sequence[Callable[[], Fold]],
        settings: Settings,
        *,
        support: Mask | None,
        refit: bool,
        parallel: "Parallel",
    ) -> None:
        self._builders = builders
        self._settings = settings
        self._support = support
        self._refit = refit
        self._parallel = parallel
        self._starts: list[Floats | None] = [None] * len(builders)
        self.lams: Floats = np.empty(0)
        self.errors: Floats = np.empty((len(builders), 0))
        self.without_outliers = self.errors
        self.converged: Mask = np.empty((len(builders), 0), dtype=bool)
        self.reached_max_iter = False
        self.n_blocks: Floats = np.empty((len(builders), 0))

    def extend(self, lams: Floats, progress: Progress) -> None:
        """Score `lams` in every fold, starting from the fold's last solution."""
        from joblib import delayed

        def jobs() -> Iterator[object]:
            for build_fold, start in zip(self._builders, self._starts, strict=True):
                yield delayed(_score)(
                    build_fold, lams, self._settings, self._support, self._refit, start
                )
                progress.advance()

        folds: list[_FoldStage] = self._parallel(jobs())
        self.lams = np.append(self.lams, lams)
        self.errors = np.hstack([self.errors, [fold.errors for fold in folds]])
        without_outliers = [fold.without_outliers for fold in folds]
        self.without_outliers = np.hstack([self.without_outliers, without_outliers])
        self.converged = np.hstack([self.converged, [fold.converged for fold in folds]])
        self.reached_max_iter |= any(fold.reached_max_iter for fold in folds)
        self.n_blocks = np.hstack([self.n_blocks, [fold.n_blocks for fold in folds]])
        self.most_blocks = np.array([fold.most_blocks for fold in folds])
        self.is_saturated = np.array([fold.is_saturated for fold in folds])
        self.has_signal_left = np.array([fold.has_signal_left for fold in folds])
        self.separates = np.array([fold.separates for fold in folds])
        self._starts = [fold.theta for fold in folds]


def _score(
    build_fold: Callable[[], Fold],
    lams: Floats,
    settings: Settings,
    support: Mask | None,
    refit: bool,
    start: Floats | None,
) -> _FoldStage:
    """Build a fold, solve its path from `start`, and measure the held-out errors."""
    # BLAS rounds differently on different numbers of threads.
    with one_blas_thread():
        fold = build_fold()
        training = fold.training
        try:
            path = trace_path(training, lams, settings, support, start)
        except SeparationError as error:
            where = "on the training rows of a fold "
            raise SeparationError(where, *error.parts, remedy=error.remedy) from None
        is_free = (training.weights > 0) & np.isfinite(training.weights)
        if support is not None:
            is_free &= support
        errors = np.zeros((len(lams), len(Error._fields)))
        n_blocks = np.zeros(len(lams))
        for j in range(training.blocks.shape[1]):
            column = [outcomes[j] for outcomes in path.outcomes]
            fits = [outcome.fit for outcome in column]
            if refit:
                errors += _refit_errors(fold, j, fits)
            else:
                errors += [fold.error(j, outcome.fit, outcome.intercept) for outcome in column]
            n_blocks += [is_free[fit.blocks, j].sum() for fit in fits]
        last = path.outcomes[-1]
        last_error = sum(fold.error(j, o.fit, o.intercept).value for j, o in enumerate(last))
        fits = [outcome.fit for outcome in last]
        residual = residual_of(training, fits, is_free)
        # The tasks of a block column may each use other blocks, so their rows add up.
        combine = np.max if training.task is None else np.sum
        cols = training.blocks.col_axis
        n_rows = [combine(residual.n_rows[cols.block(j)]) for j in range(len(cols))]
        return _FoldStage(
            errors=errors[:, 0],
            without_outliers=errors[:, 1],
            converged=path.converged,
            reached_max_iter=path.reached_max_iter,
            n_blocks=n_blocks / training.blocks.shape[1],
            most_blocks=np.minimum(is_free.sum(axis=0), n_rows).mean(),
            is_saturated=residual.is_saturated(last_error),
            has_signal_left=residual.has_signal(),
            separates=residual.separates,
            theta=training.assemble(fits),
        )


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
