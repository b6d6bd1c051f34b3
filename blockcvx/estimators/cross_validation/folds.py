"""Each fold's training problem, and its held-out rows measured from the training means."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from blockcvx._utils.arrays import Floats, Matrix, is_sparse
from blockcvx.core.block_column import Fit
from blockcvx.core.problem import Problem
from blockcvx.core.streaming import ReducedProblem, Rows, Summary
from blockcvx.core.streaming.summary import merge
from blockcvx.errors import InputError, SizeLimitError

from .splits import Split

MAX_SUMMARISED_COLUMNS = 2000  # for data in memory; past it, passes over X are cheaper
MAX_SUMMARY_ENTRIES = 1 << 29
LEAST_SUMMARISED_ENTRIES = 50_000  # a smaller X is cheaper to solve on directly


@dataclass(frozen=True, eq=False)
class Fold:
    """The held-out error of Θ is Σ shares·(Y − (X − x_offset)Θ)², over the number of responses."""

    training: Problem
    X: Matrix
    Y: Floats
    shares: Floats
    x_offset: Floats | None = None  # only a sparse X is not shifted beforehand

    def error(self, j: int, fit: Fit) -> float:
        """The part of the error that block column j makes."""
        blocks = self.training.blocks
        scale = self.training.scale
        rows = blocks.row_axis.members(fit.blocks)
        values = fit.values if scale is None else fit.values / scale[rows, None]
        residual = self.Y[:, blocks.col_axis.block(j)] - self.X[:, rows] @ values
        if self.x_offset is not None:
            residual += self.x_offset[rows] @ values
        return float(self.shares @ np.square(residual).sum(axis=1)) / self.Y.shape[1]


def rows_of(problem: Problem) -> Rows:
    """The user's own samples, also those behind a reduced problem."""
    if isinstance(problem, ReducedProblem):
        assert problem.rows is not None
        return problem.rows
    return Rows(problem.X, problem.Y, problem.sample_weight)


def plan_folds(problem: Problem, splits: Sequence[Split]) -> list[Callable[[], Fold]]:
    """For each split that holds out some weight, a function that builds its fold on a worker."""
    rows = rows_of(problem)
    d, p = rows.X.shape
    r = rows.Y.shape[1]
    if (weights := rows.weights) is not None:
        for k, split in enumerate(splits):
            if not weights @ split.train_counts(d) > 0:
                raise InputError(
                    f"sample_weight is zero on every training row of fold {k}: use other folds"
                )
        splits = [split for split in splits if weights[split.test].any()]
        if not splits:
            raise InputError("sample_weight is zero on every held-out row: use other folds")
    is_tall = d >= max(len(splits), 4) * (p + r) and d * p > LEAST_SUMMARISED_ENTRIES
    if isinstance(problem, ReducedProblem) or (
        is_tall and p + r <= MAX_SUMMARISED_COLUMNS and not is_sparse(rows.X)
    ):
        if 2 * len(splits) * (p + r) ** 2 > max(MAX_SUMMARY_ENTRIES, 2 * problem.X.size):
            raise SizeLimitError(
                f"{len(splits):,} folds of {p + r:,} columns need summaries past the limit of "
                f"{MAX_SUMMARY_ENTRIES:,} numbers: use fewer folds"
            )
        pairs = _summarise_splits(rows, splits)
        like = ReducedProblem(problem, pairs[0][1])  # small, so cheap to send to a worker
        return [partial(_from_summaries, like, train, test) for train, test in pairs]
    return [partial(_from_rows, problem, split) for split in splits]


def _from_rows(problem: Problem, split: Split) -> Fold:
    """The fold as the whole problem, with a weight of zero on the rows that it leaves out."""
    d = len(problem.Y)
    weights = np.ones(d) if problem.sample_weight is None else problem.sample_weight
    # Rows of zero weight are dropped before centring and scaling, in the same single copy of X.
    training = problem.restated(sample_weight=weights * split.train_counts(d), copy_X=False)
    design = training.preprocessed.design
    X = problem.X[split.test]
    Y = problem.Y[split.test]
    x_offset = design.x_mean if problem.fit_intercept else None
    if design.y_mean is not None:
        Y = Y - design.y_mean
    if not is_sparse(X):
        X = np.subtract(X, 0 if x_offset is None else x_offset, order="F")
        x_offset = None
    shares = weights[split.test] / weights[split.test].sum()
    return Fold(training, X, Y, shares, x_offset)


def _from_summaries(like: Problem, train: Summary, test: Summary) -> Fold:
    """The fold on compressed rows, with the grid and the options of `like`."""
    shift = test.mean_above(train) if like.fit_intercept else test.mean
    data = np.asfortranarray(np.vstack([test.factor / np.sqrt(test.weight), shift]))
    X, Y = np.hsplit(data, [like.X.shape[1]])
    return Fold(ReducedProblem(like, train), X, Y, shares=np.ones(len(data)))


def _summarise_splits(rows: Rows, splits: Sequence[Split]) -> list[tuple[Summary, Summary]]:
    """The summaries (train, test) of each split, from one pass over the rows."""
    d = rows.X.shape[0]
    test_rows = [split.test for split in splits]
    times_tested = np.bincount(np.concatenate(test_rows), minlength=d)
    if times_tested.max() == 1 and all(split.train is None for split in splits):
        # As in k-fold, each training set is the other test sets and the rows in none.
        parts = rows.summarise([*test_rows, np.flatnonzero(times_tested == 0)])
        trains = [merge(parts[:k] + parts[k + 1 :]) for k in range(len(splits))]
        tests = parts[:-1]
    else:
        train_rows = [
            np.delete(np.arange(d), split.test) if split.train is None else split.train
            for split in splits
        ]
        parts = rows.summarise(train_rows + test_rows)
        trains = parts[: len(splits)]
        tests = parts[len(splits) :]
    # None stands for no weight, and `plan_folds` has left no such split.
    return list(zip(filter(None, trains), filter(None, tests), strict=True))
