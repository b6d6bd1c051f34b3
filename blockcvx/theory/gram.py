"""Parts of XᵀX/d, or of a covariance, without forming the whole."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from blockcvx._utils.arrays import Floats, Indices, Matrix, as_dense, is_sparse
from blockcvx.core.partition import Axis
from blockcvx.errors import InputError, SizeLimitError

LARGEST_SUPPORT = 10_000
LARGEST_COVARIANCE = 20_000
# Past this condition number, of the matrix scaled to unit diagonal, an inverse keeps few digits.
LARGEST_CONDITION = 1e10
# A tile is a set of columns that is copied out at once.
TILE_COLUMNS = 1024
TILE_ENTRIES = 2**23
LEAST_TILE_COLUMNS = 16
# A covariance is compared with its transpose this many rows at a time.
BAND_ROWS = 128
# Both are for a covariance scaled to unit diagonal.
SYMMETRY_TOLERANCE = 1e-6
EIGENVALUE_TOLERANCE = 1e-8


@dataclass(frozen=True, eq=False)
class Gram:
    """The second moments of the predictors. `matrix` is X, or the covariance itself."""

    matrix: Matrix
    is_covariance: bool = False

    def __post_init__(self) -> None:
        if self.is_covariance:
            _check_covariance(self.matrix)

    def columns(self, members: Indices) -> Floats:
        """These columns of the Gram matrix."""
        if self.is_covariance:
            return as_dense(self.matrix[:, members])
        return as_dense(self.matrix.T @ self.matrix[:, members]) / self.matrix.shape[0]

    def diagonal_blocks(self, rows: Axis) -> Iterator[tuple[Indices, Floats]]:
        """Yield some blocks of one size and the stack of their own Gram matrices."""
        matrix = self.matrix
        for blocks, members in tiles(rows, matrix):
            if self.is_covariance:
                part = as_dense(matrix[np.ix_(members.ravel(), members.ravel())])
                yield blocks, diagonal_stack(part, len(blocks))
            elif is_sparse(matrix):
                part = matrix[:, members.ravel()]
                yield blocks, diagonal_stack(as_dense(part.T @ part), len(blocks)) / part.shape[0]
            else:
                stack = matrix.T[members]
                yield blocks, stack @ stack.mT / len(matrix)

    def regress_on(self, members: Indices) -> tuple[Floats, Floats] | None:
        """G⁻¹ of these predictors, and the coefficients of every predictor on them.

        None if G is singular to working precision.
        """
        if len(members) > self.matrix.shape[0]:
            return None
        if len(members) > LARGEST_SUPPORT:
            raise SizeLimitError(
                f"support has {len(members):,} active predictors in one block column, over the "
                f"limit of {LARGEST_SUPPORT:,}: pass a smaller support"
            )
        columns = self.columns(members)
        inverse = inverse_of(columns[members])
        return None if inverse is None else (inverse, columns @ inverse)


def inverse_of(gram: Floats) -> Floats | None:
    """The inverse, or None if `gram` is singular to working precision.

    It is scaled to unit diagonal first, so that the units of a predictor cannot make it singular.
    """
    if not len(gram):
        return gram
    if not (gram.diagonal() > 0).all():
        return None
    scale = np.sqrt(gram.diagonal())
    values, vectors = np.linalg.eigh(gram / np.outer(scale, scale))
    if values[0] * LARGEST_CONDITION <= values[-1]:
        return None
    root = vectors / np.sqrt(values) / scale[:, None]
    return root @ root.T


def tiles(rows: Axis, matrix: Matrix) -> list[tuple[Indices, Indices]]:
    """Runs of blocks of one size, and their members, few enough to copy out of `matrix`."""
    height = 1 if is_sparse(matrix) else matrix.shape[0]
    width = min(TILE_COLUMNS, max(TILE_ENTRIES // height, LEAST_TILE_COLUMNS))
    found = []
    for blocks, members in rows.size_classes:
        step = max(1, width // members.shape[1])
        found += [
            (blocks[k : k + step], members[k : k + step]) for k in range(0, len(blocks), step)
        ]
    return found


def diagonal_stack(square: Floats, n_blocks: int) -> Floats:
    """The equal diagonal blocks of a square matrix, as a stack."""
    size = len(square) // n_blocks
    return np.einsum("iaib->iab", square.reshape(n_blocks, size, n_blocks, size))


def _check_covariance(matrix: Matrix) -> None:
    from scipy.linalg import lapack

    if matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"covariance has shape {matrix.shape}: pass a p×p matrix")
    if matrix.shape[0] > LARGEST_COVARIANCE:
        raise SizeLimitError(
            f"covariance has {matrix.shape[0]:,} rows, over the limit of {LARGEST_COVARIANCE:,}: "
            "pass that of fewer predictors"
        )
    scale = np.sqrt(np.abs(matrix.diagonal()))
    scale[scale == 0] = 1
    correlation = np.divide(as_dense(matrix), scale, order="C")  # the only copy
    correlation /= scale[:, None]
    bands = (slice(k, k + BAND_ROWS) for k in range(0, len(scale), BAND_ROWS))
    asymmetries = (np.abs(correlation[band] - correlation.T[band]).max() for band in bands)
    if any(asymmetry > SYMMETRY_TOLERANCE for asymmetry in asymmetries):
        raise InputError("covariance is not symmetric: pass rows and columns in the same order")
    correlation[np.diag_indices_from(correlation)] += EIGENVALUE_TOLERANCE
    if lapack.dpotrf(correlation.T, clean=False, overwrite_a=True)[1]:
        raise InputError(
            "covariance has a negative eigenvalue: pass a positive semidefinite matrix"
        )
