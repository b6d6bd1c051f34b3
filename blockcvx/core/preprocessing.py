"""The steps from the user's data to a `Design`, and the way back.

| Step, in `preprocess`                      | Its inverse                            |
|--------------------------------------------|----------------------------------------|
| Centre X and Y, for an intercept           | `Design.intercept`                     |
| Divide X's columns by their deviations     | `Design.to_user_units`                 |
| Multiply rows by the root of their weight  | None is needed: Θ is the same          |
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from blockcvx._utils.arrays import (
    Floats,
    Indices,
    Mask,
    Matrix,
    as_dense,
    column_squares,
    is_sparse,
    remove_span,
)
from blockcvx._utils.validation import SMALLEST_MAGNITUDE
from blockcvx.arguments.precision import DOUBLE_PRECISION
from blockcvx.errors import InputError

from .compression import compress

if TYPE_CHECKING:
    from scipy.sparse import csc_array

_CHUNK_ENTRIES = 1 << 16
_CHUNK_ROWS = 1024  # the error of a running sum grows with its length
# What centring, merging summaries and factoring add to a column's error, relative to its norm.
ARITHMETIC_ERROR = 2e-13


@dataclass(frozen=True, eq=False)
class BaseDesign:
    """The data as a solver takes them under any loss, whose sum is divided by `n_samples`."""

    X: Matrix
    Y: Floats
    n_samples: float
    scale: Floats | None = None
    # Each column's sum of squares, if X is still the user's, whose validation found them.
    known_squares: Floats | None = None
    # The typical relative error of the user's values in each column; by default that of doubles.
    precision: Floats | None = None

    @cached_property
    def column_norms(self) -> Floats:
        return np.sqrt(column_squares(self.X) if self.known_squares is None else self.known_squares)

    @property
    def whole(self) -> "BaseDesign":
        """The design whose X this one has. It is another only for a `SubsetDesign`."""
        return self

    def on_whole_rows(self, residual: Floats) -> Floats:
        """A residual as one of `whole`."""
        return residual

    def from_whole_columns(self, product: Floats) -> Floats:
        """A matrix that has a row for each column of `whole`, scaled as this design's are."""
        return product

    def correlate(self, residual: Floats) -> Floats:
        """XᵀR."""
        if is_sparse(self.X):
            return self.X.T @ residual
        return (residual.T @ self.X).T

    def take_columns(self, rows: Indices) -> Matrix:
        """The columns of X for these rows of Θ."""
        # Indexing would walk a row-major X down its columns, a cache miss for each entry.
        by_rows = not is_sparse(self.X) and self.X.flags.c_contiguous
        return self.X.take(rows, axis=1) if by_rows else self.X[:, rows]

    def from_user_units(self, theta: Floats) -> Floats:
        return theta if self.scale is None else theta * self.scale[:, None]

    def to_user_units(self, theta: Floats) -> Floats:
        return theta if self.scale is None else theta / self.scale[:, None]


@dataclass(frozen=True, eq=False)
class Design(BaseDesign):
    """Data whose plain loss ½‖Y − XΘ‖², divided by `n_samples`, is the user's loss.

    A sparse X cannot be centred, so it stands for (I − qqᵀ)X, where q is `constant`. Y and
    all residuals are orthogonal to q, which leaves XᵀR unchanged.
    """

    x_mean: Floats | None = None
    y_mean: Floats | None = None
    constant: Floats | None = None
    # The user's rows of positive weight, if `n_samples` counts only the rows that stand for them.
    n_summarised: int | None = None

    @property
    def n_observations(self) -> int:
        """How many of the user's rows have positive weight."""
        return int(self.n_samples) if self.n_summarised is None else self.n_summarised

    def rounding(self, columns: Indices, norms: Floats) -> Floats:
        """The norm of the rounding error in each of `columns`, whose own norms are `norms`."""
        magnitudes = norms
        if self.x_mean is not None and self.y_mean is not None:  # X was centred
            offsets = self.x_mean[columns] / (1 if self.scale is None else self.scale[columns])
            magnitudes = np.hypot(norms, np.sqrt(self.n_samples) * offsets)
        precision = DOUBLE_PRECISION if self.precision is None else self.precision[columns]
        return precision * magnitudes + ARITHMETIC_ERROR * norms

    def predict(self, rows: Indices, values: Floats) -> Floats:
        """XΘ, for the Θ that is `values` on `rows` and zero elsewhere."""
        if 4 * len(rows) < self.X.shape[1] or is_sparse(self.X):
            return remove_span(self.constant, self.take_columns(rows) @ values)
        theta = np.zeros((self.X.shape[1], values.shape[1]))
        theta[rows] = values
        return self.X @ theta

    def residual(self, theta: Floats) -> Floats:
        """Y − XΘ, for a whole Θ in the design's units."""
        rows = np.flatnonzero(theta.any(axis=1))
        return self.Y - self.predict(rows, theta[rows])

    def dense_columns(self, rows: Indices) -> Floats:
        return remove_span(self.constant, as_dense(self.take_columns(rows)))

    def intercept(self, user_theta: Floats) -> Floats:
        """The best intercept for a Θ in the user's units."""
        if self.x_mean is None or self.y_mean is None:
            return np.zeros(user_theta.shape[1])
        return self.y_mean - self.x_mean @ user_theta

    def compressed(self) -> "Design":
        """A dense design of p + 1 rows with the same loss at every Θ, for a tall dense X."""
        X, Y = compress(self.X, self.Y)
        return replace(self, X=X, Y=Y, known_squares=None)


def preprocess(
    X: Matrix,
    Y: Floats,
    *,
    fit_intercept: bool,
    standardize: bool,
    sample_weight: Floats | None,
    constant_columns: Mask | None = None,
    precision: Floats | None = None,
) -> Design:
    """Centre, scale and weight the user's data, without its rows of weight 0. This copies X once.

    Each of `constant_columns` is replaced by its value in the first row of positive weight.
    """
    shares = np.ones(len(Y)) if sample_weight is None else sample_weight / sample_weight.max()
    kept = np.flatnonzero(shares)
    shares = shares[kept] / shares.sum()
    roots = np.sqrt(shares * len(kept))[:, None]

    Y = Y[kept]
    y_mean = centre(Y, shares).sum(axis=0) if fit_intercept else None
    Y *= roots

    X, x_mean, _, scale = standardised_copy(
        X, kept, shares, constant_columns, centred=fit_intercept, scaled=standardize
    )
    if is_sparse(X):
        X.data *= roots[X.indices, 0]
    elif sample_weight is not None:
        X *= roots
    return Design(
        X,
        Y,
        n_samples=len(kept),
        scale=scale,
        x_mean=x_mean,
        y_mean=y_mean,
        constant=np.sqrt(shares)[:, None] if fit_intercept and is_sparse(X) else None,
        precision=precision,
    )


class Standardised(NamedTuple):
    """(X − shift)/scale. The shift is the mean, except in a sparse X, which must stay sparse."""

    X: Matrix
    mean: Floats | None
    shift: Floats | None
    scale: Floats | None


def standardised_copy(
    X: Matrix,
    kept: Indices,
    shares: Floats,
    constant_columns: Mask | None,
    *,
    centred: bool,
    scaled: bool,
) -> Standardised:
    """A copy of the rows `kept`, which are in order and whose `shares` sum to 1."""
    constants = np.empty(0, np.intp) if constant_columns is None else constant_columns.nonzero()[0]
    if is_sparse(X):
        X = _sparse_rows(X, kept, constants)
        anchor, rest, deviations = _sparse_moments(X, shares, shift_full_columns=centred)
        scale = scale_factors(deviations) if scaled else None
        if scale is not None:
            X.data /= scale.repeat(np.diff(X.indptr))
        return Standardised(X, anchor + rest, anchor if centred else None, scale)
    original = X
    X = original[kept] if len(kept) < len(original) else original.copy(order="K")
    X[:, constants] = original[kept[0], constants]
    mean = centre(X, shares).sum(axis=0) if centred or scaled else None
    scale = scale_factors(_deviations(X, shares)) if scaled else None
    if scaled and not centred:  # X was centred only to find the deviations
        np.take(original, kept, axis=0, out=X, mode="clip")
        X[:, constants] = original[kept[0], constants]
    if scale is not None:
        X /= scale
    return Standardised(X, mean, mean if centred else None, scale)


def _sparse_rows(X: "csc_array", kept: Indices, constants: Indices) -> "csc_array":
    """A copy of the rows `kept`, in which each of the columns `constants` has one value."""
    X = X[kept].tocsc()
    X.sort_indices()
    for j in constants:  # such a column has no zero, so all its rows are stored
        X.data[X.indptr[j] : X.indptr[j + 1]] = X.data[X.indptr[j]]
    return X


def _weighted_sums(matrix: Floats, shares: Floats, power: int) -> Floats:
    # Not BLAS, whose rounding depends on a column's position: equal columns must stay equal.
    step = min(max(_CHUNK_ENTRIES // matrix.shape[1], 1), _CHUNK_ROWS)
    total = np.zeros(matrix.shape[1])
    for start in range(0, len(matrix), step):
        chunk = matrix[start : start + step]
        terms = (chunk if power == 1 else chunk**power) * shares[start : start + step, None]
        total += terms.sum(axis=0)
    return total


def centre(matrix: Floats, shares: Floats) -> Floats:
    """Centre in place; a constant column becomes exactly zero.

    The means come back as two rows to be added, which keeps the digits that a large offset hides.
    """
    anchor = matrix[shares.argmax()].copy()
    matrix -= anchor
    rest = _weighted_sums(matrix, shares, 1)
    matrix -= rest
    return np.array([anchor, rest])


def _deviations(centred: Floats, shares: Floats) -> Floats:
    deviations = np.sqrt(_weighted_sums(centred, shares, 2))
    flat = np.flatnonzero(deviations == 0)
    deviations[flat] = np.abs(centred[:, flat]).max(axis=0, initial=0)  # squares can underflow
    return deviations


def _sparse_moments(
    X: "csc_array", shares: Floats, shift_full_columns: bool
) -> tuple[Floats, Floats, Floats]:
    """A shift, the means less that shift, and the deviations.

    Only a column with no zero can have a mean that dwarfs its deviation, and it can be shifted in
    place without fill.
    """
    counts = np.diff(X.indptr)
    full = counts == len(shares)
    owner = np.arange(len(counts)).repeat(counts)
    anchor = np.zeros(len(counts))
    anchor[full] = X.data[X.indptr[:-1][full]]
    shifted, stored_shares = X.data - anchor[owner], shares[X.indices]

    def column_sums(values: Floats | float) -> Floats:
        return np.bincount(owner, stored_shares * values, len(counts)).astype(float)

    rest = column_sums(shifted)
    absent = np.where(full, 0, 1 - column_sums(1.0))
    for j in np.flatnonzero(~full & (absent < 0.01)):  # there the subtraction cancels
        absent[j] = np.delete(shares, X.indices[X.indptr[j] : X.indptr[j + 1]]).sum()
    variance = column_sums((shifted - rest[owner]) ** 2) + absent * rest**2
    if shift_full_columns:
        X.data = shifted
    return anchor, rest, np.sqrt(variance)


def scale_factors(deviations: Floats) -> Floats:
    tiny = np.flatnonzero((deviations > 0) & (deviations < SMALLEST_MAGNITUDE))
    if len(tiny):
        raise InputError(
            f"column {tiny[0]} of X varies by only {deviations[tiny[0]]:.3g}, too little to "
            "standardize: change its units or drop it"
        )
    return np.where(deviations > 0, deviations, 1.0)
