"""The design of some of a problem's rows, which shares that problem's X in place of a copy."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from blockcvx._utils.arrays import Floats, Indices, column_squares, remove_span

from .preprocessed import Preprocessed
from .preprocessing import Design, preprocess, scale_factors
from .problem import Problem

# A column's sum of squares on the subset is found by subtraction, which must leave this share.
LEAST_SHARE_OF_SQUARES = 1e-3


@dataclass(frozen=True, eq=False, kw_only=True)
class SubsetDesign(Design):
    """It stands for (I − qqᵀ)·X[samples]·diag(factors), where q is `constant`.

    Only the prox solver takes it, and only if X is dense and not worth compressing.

    Attributes:
        norms: of those columns.
    """

    of: Design
    samples: Indices
    factors: Floats
    norms: Floats

    @cached_property
    def column_norms(self) -> Floats:
        return self.norms

    @property
    def whole(self) -> Design:
        return self.of

    def on_whole_rows(self, residual: Floats) -> Floats:
        padded = np.zeros((len(self.X), residual.shape[1]))
        padded[self.samples] = residual
        return padded

    def from_whole_columns(self, product: Floats) -> Floats:
        return product * self.factors[:, None]

    def correlate(self, residual: Floats) -> Floats:
        return self.from_whole_columns(self.of.correlate(self.on_whole_rows(residual)))

    def take_columns(self, rows: Indices) -> Floats:
        return self.of.take_columns(rows)[self.samples] * self.factors[rows]

    def predict(self, rows: Indices, values: Floats) -> Floats:
        fitted = self.of.predict(rows, values * self.factors[rows, None])
        return remove_span(self.constant, fitted[self.samples])


def share_design(subset: Problem, problem: Problem) -> bool:
    """Give `subset` a `SubsetDesign`, unless that would lose digits. Returns whether it did.

    It must be `problem`, on a dense X, but for some rows whose `sample_weight` has become zero.
    """
    if problem.standardize and not problem.fit_intercept:
        return False
    whole, d = problem.preprocessed.design, len(problem.Y)
    assert subset.sample_weight is not None
    weights = np.ones(d) if problem.sample_weight is None else problem.sample_weight
    weights = weights / weights.max()
    is_kept, shares = subset.sample_weight[weights > 0] > 0, weights[weights > 0] / weights.sum()
    samples, share = is_kept.nonzero()[0], shares[is_kept].sum()

    whole_squares = np.square(whole.column_norms)
    squares = whole_squares - column_squares(whole.X[~is_kept])
    constant = x_mean = None
    if whole.x_mean is not None:
        roots = np.sqrt(shares * is_kept / share)
        constant, along = roots[samples, None], roots @ whole.X
        squares -= np.square(along)
        shift = along / np.sqrt(len(shares) * share)
        x_mean = whole.x_mean + shift * (1 if whole.scale is None else whole.scale)

    # Columns that lose nearly all their variation can be shared only if they lose all of it.
    is_flat = (squares <= LEAST_SHARE_OF_SQUARES * whole_squares) | subset.constant_columns
    checked = np.append(is_flat.nonzero()[0], 0)  # one more, as there must be some
    own = preprocess(
        problem.X[:, checked],
        problem.Y,
        fit_intercept=problem.fit_intercept,
        standardize=False,
        sample_weight=subset.sample_weight,
        constant_columns=subset.constant_columns[checked],
    )
    if own.X[:, :-1].any() or len(own.Y) != len(samples):
        return False
    norms = np.sqrt(np.where(is_flat, 0.0, squares))
    factors = np.where(is_flat, 0.0, np.sqrt(len(samples) / (len(shares) * share)))
    scale = None
    if whole.scale is not None:
        scale = scale_factors(whole.scale * norms * factors / np.sqrt(len(samples)))
        factors *= whole.scale / scale
    design = SubsetDesign(
        whole.X,
        own.Y,
        len(samples),
        scale,
        precision=problem.precision,
        x_mean=x_mean,
        y_mean=own.y_mean,
        constant=constant,
        of=whole,
        samples=samples,
        factors=factors,
        norms=norms * factors,
    )
    vars(subset)["solver_form"] = Preprocessed(
        design, subset.blocks, subset.penalty, subset.weights
    )
    return True
