"""The folds' paths and their held-out errors, continued a stage at a time."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from blockcvx._utils.arrays import Floats, Mask, column_squares
from blockcvx._utils.progress import Progress
from blockcvx._utils.threads import one_blas_thread
from blockcvx.core.block_column import Fit
from blockcvx.estimators.refitting import UndeterminedRefitError, refit_column
from blockcvx.solvers.backends import Settings
from blockcvx.solvers.path import trace_path

from .folds import Fold

if TYPE_CHECKING:
    from joblib import Parallel

# A path is saturated once its residual is this near to orthogonal to every column (a cosine), or
# its training error this far below the held-out one. Neither depends on the columns' units.
ORTHOGONAL = 1e-4
INTERPOLATING = 1e-3
SIGNIFICANCE = 0.01  # about the chance that a residual of noise is taken to hold signal


class _FoldStage(NamedTuple):
    """One fold's part of the `Scores` of a stage, and the Θ from which the next stage starts."""

    errors: Floats
    converged: Mask
    reached_max_iter: bool
    n_blocks: Floats
    most_blocks: float
    is_saturated: bool
    has_signal_left: bool
    theta: Floats


class Scores:
    """What the folds have found so far.

    Args:
        builders: as from `plan_folds`.
        support, refit: as in `cross_validate`.

    Attributes:
        lams: the values tried.
        errors, converged: folds × λ, as in `CrossValidation`.
        reached_max_iter: whether that limit stopped some solve.
        n_blocks: folds × λ: the selected penalised blocks, averaged over the block columns.
        most_blocks: for each fold, about the most that `n_blocks` can reach.
        is_saturated: for each fold, whether a smaller λ would leave its fit much as it is.
        has_signal_left: for each fold, whether a column in any units follows its residual more
            closely than chance would have it.
    """

    most_blocks: Floats
    is_saturated: Mask
    has_signal_left: Mask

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
        self.converged = np.hstack([self.converged, [fold.converged for fold in folds]])
        self.reached_max_iter |= any(fold.reached_max_iter for fold in folds)
        self.n_blocks = np.hstack([self.n_blocks, [fold.n_blocks for fold in folds]])
        self.most_blocks = np.array([fold.most_blocks for fold in folds])
        self.is_saturated = np.array([fold.is_saturated for fold in folds])
        self.has_signal_left = np.array([fold.has_signal_left for fold in folds])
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
        path = trace_path(training, lams, settings, support, start)
        is_free = (training.weights > 0) & np.isfinite(training.weights)
        if support is not None:
            is_free &= support
        errors = np.zeros(len(lams))
        n_blocks = np.zeros(len(lams))
        for j in range(training.blocks.shape[1]):
            fits = [outcomes[j].fit for outcomes in path.outcomes]
            errors += _refit_errors(fold, j, fits) if refit else [fold.error(j, f) for f in fits]
            n_blocks += [is_free[fit.blocks, j].sum() for fit in fits]
        last = [outcome.fit for outcome in path.outcomes[-1]]
        residual = _Residual(fold, last, is_free)
        n_observations = training.preprocessed.design.n_observations
        return _FoldStage(
            errors=errors,
            converged=path.converged,
            reached_max_iter=path.reached_max_iter,
            n_blocks=n_blocks / training.blocks.shape[1],
            most_blocks=np.minimum(is_free.sum(axis=0), n_observations).mean(),
            is_saturated=residual.is_saturated(),
            has_signal_left=residual.has_signal(),
            theta=training.preprocessed.assemble(last),
        )


def _refit_errors(fold: Fold, j: int, fits: Sequence[Fit]) -> list[float]:
    """The error of each fit's refit in block column j; infinite where the refit is refused."""
    by_support: dict[bytes, float] = {}
    supports = [np.sort(fit.blocks) for fit in fits]
    for blocks in supports:
        if (key := blocks.tobytes()) not in by_support:
            try:
                by_support[key] = fold.error(j, refit_column(fold.training, j, blocks))
            except UndeterminedRefitError:
                by_support[key] = np.inf
    return [by_support[blocks.tobytes()] for blocks in supports]


class _Residual:
    """What each block column's fit leaves of a fold's training rows, for the blocks `is_free`."""

    def __init__(self, fold: Fold, fits: Sequence[Fit], is_free: Mask) -> None:
        training = fold.training
        design = training.preprocessed.design
        rows = training.blocks.row_axis
        cols = training.blocks.col_axis
        residual = design.Y.copy()
        for j, fit in enumerate(fits):
            residual[:, cols.block(j)] -= design.predict(rows.members(fit.blocks), fit.values)
        correlation = design.correlate(residual)
        if training.penalty.constrains:  # a coefficient held at zero has nothing to fit
            theta = design.from_user_units(training.preprocessed.assemble(fits))
            correlation[(theta == 0) & (training.penalty.nearest_feasible(correlation) == 0)] = 0
        correlation[~is_free[rows.owner][:, cols.owner]] = 0
        column_norms = np.where(design.column_norms > 0, design.column_norms, 1.0)
        self._design = design
        self._squares = column_squares(residual)
        # p×r: how much of each response's sum of squares each column alone would fit.
        self._explained = np.square(correlation / column_norms[:, None])
        self._held_out_error = sum(fold.error(j, fit) for j, fit in enumerate(fits))

    def is_saturated(self) -> bool:
        """Whether there is nothing left to fit."""
        if self._squares.mean() / self._design.n_samples <= INTERPOLATING * self._held_out_error:
            return True
        return bool(self._explained.sum(axis=1).max() <= ORTHOGONAL**2 * self._squares.sum())

    def has_signal(self) -> bool:
        """Whether a column explains more of a response than noise would, by a χ² bound."""
        bound = 2 * np.log(self._explained.size / SIGNIFICANCE)
        return bool((self._design.n_observations * self._explained > bound * self._squares).any())
