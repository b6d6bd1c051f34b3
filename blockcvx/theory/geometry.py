"""Coherence, block coherence and the spectral norm, one tile of XᵀX at a time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from blockcvx._utils.arrays import Data, Floats, Indices, Matrix, as_dense
from blockcvx._utils.progress import Progress
from blockcvx._utils.records import Record
from blockcvx._utils.text import plain, printable
from blockcvx.core.partition import Partition
from blockcvx.core.problem import Problem
from blockcvx.errors import InputError, SizeLimitError

from .gram import tiles
from .setting import as_setting

MOST_COLUMNS = 1_000_000
LARGEST_DENSE_EIGENPROBLEM = 2048


@dataclass(frozen=True, repr=False)
class Coherence(Record):
    """Measures of X after each column is scaled to unit norm.

    Attributes:
        mu: the largest |⟨column, other column⟩|, inside blocks too.
        mu_block: the largest of ‖X_iᵀX_j‖₂ over distinct blocks and ‖X_iᵀX_i − I‖₂.
        spectral_norm: ‖X‖₂.
        mu_columns, mu_blocks: the names of the pairs that attain them; None if the value is 0.

    Example:
        >>> import blockcvx as bc
        >>> print(bc.theory.coherence([[1, 3], [0, 4]]))
        Coherence, with unit columns
          mu                 0.6 at columns 0 and 1
          mu_block           0.6 at blocks 0 and 1
          spectral_norm      1.265
    """

    mu: float
    mu_block: float
    spectral_norm: float
    mu_columns: tuple[str, str] | None
    mu_blocks: tuple[str, str] | None

    @printable
    def __repr__(self) -> str:
        def place(kind: str, pair: tuple[str, str] | None) -> str:
            return f" at {kind} {plain(pair[0])} and {plain(pair[1])}" if pair else ""

        return (
            "Coherence, with unit columns\n"
            f"  mu                 {self.mu:.4g}{place('columns', self.mu_columns)}\n"
            f"  mu_block           {self.mu_block:.4g}{place('blocks', self.mu_blocks)}\n"
            f"  spectral_norm      {self.spectral_norm:.4g}"
        )


def coherence(X: Data, blocks: Partition | None = None) -> Coherence:
    """μ, μ_B and ‖X‖₂ of X with unit columns. Memory beyond X does not grow with p².

    Args:
        X: d×p array, DataFrame or sparse matrix.
        blocks: the grid, or None for one block per predictor. Only its block rows matter, since
            X ⊗ I has the same three values as X.

    Returns:
        The three values, and where the first two are attained.

    Example:
        The cosine between the columns is 3/5:

        >>> import blockcvx as bc
        >>> measures = bc.theory.coherence([[1, 3], [0, 4]])
        >>> round(measures.mu, 6), round(measures.spectral_norm**2, 6)
        (0.6, 1.6)
    """
    return coherence_of(as_setting(X, blocks))


def coherence_of(setting: Problem) -> Coherence:
    """`coherence` for checked arguments."""
    X = setting.X
    if X.shape[1] > MOST_COLUMNS:
        raise SizeLimitError(
            f"X has {X.shape[1]:,} columns, over the limit of {MOST_COLUMNS:,} for comparing "
            "every pair: pass a subset"
        )
    names = setting.feature_names or range(X.shape[1])
    norms = setting.preprocessed.design.column_norms
    if not norms.all():
        raise InputError(
            f"column {plain(names[int(norms.argmin())])} of X is zero, so it cannot be scaled to "
            "unit norm: drop it"
        )
    parts = tiles(setting.blocks.row_axis, X)
    mu = mu_block = 0.0
    columns = blocks = None
    with Progress("Comparing columns", len(parts) * (len(parts) + 1) // 2) as progress:
        for k, (left_blocks, left_members) in enumerate(parts):
            left = _unit_columns(X, norms, left_members.ravel())
            for right_blocks, right_members in parts[k:]:
                same = right_members is left_members
                right = left if same else _unit_columns(X, norms, right_members.ravel())
                tile = as_dense(left.T @ right)
                if same:
                    np.fill_diagonal(tile, 0)
                a, b = np.unravel_index(np.abs(tile).argmax(), tile.shape)
                if abs(tile[a, b]) > mu:
                    mu = float(abs(tile[a, b]))
                    columns = int(left_members.flat[a]), int(right_members.flat[b])
                grid = tile.reshape(*left_members.shape, *right_members.shape)
                value, i, j = _largest_block(grid, mu_block)
                if value > mu_block:
                    mu_block = value
                    blocks = left_blocks[i], right_blocks[j]
                progress.advance()
    return Coherence(
        mu=min(mu, 1.0),
        mu_block=mu_block,
        spectral_norm=_spectral_norm(X, norms, [members.ravel() for _, members in parts]),
        mu_columns=_named(columns, names),
        mu_blocks=_named(blocks, setting.block_names[0]),
    )


def _named(pair: tuple[int, int] | None, names: Sequence[object]) -> tuple[str, str] | None:
    return None if pair is None else (str(names[min(pair)]), str(names[max(pair)]))


def _unit_columns(X: Matrix, norms: Floats, members: Indices) -> Matrix:
    return X[:, members] / norms[members]


def _largest_block(grid: Floats, lower_bound: float) -> tuple[float, int, int]:
    """The largest spectral norm of a grid[i, :, j, :], and i and j, if it exceeds `lower_bound`.

    Schatten norms bound it from above at the cost of a product, so few blocks need an SVD.
    """
    squares = np.einsum("iajb,iajb->ij", grid, grid)
    if 1 in (grid.shape[1], grid.shape[3]):
        row, column = np.unravel_index(squares.argmax(), squares.shape)
        return float(np.sqrt(squares[row, column])), int(row), int(column)
    i, j = np.nonzero(squares > lower_bound**2)
    power = grid[i, :, j, :]
    power = power if power.shape[1] >= power.shape[2] else power.mT
    for order in (4, 8, 16):
        power = power.mT @ power
        keep = np.einsum("kab,kab->k", power, power) ** (1 / order) > lower_bound
        i = i[keep]
        j = j[keep]
        power = power[keep]
    if not len(i):
        return 0.0, 0, 0
    values = np.linalg.svdvals(grid[i, :, j, :])[:, 0]
    best = values.argmax()
    return float(values[best]), int(i[best]), int(j[best])


def _spectral_norm(X: Matrix, norms: Floats, parts: list[Indices]) -> float:
    """‖X‖₂ with unit columns, from the smaller Gram matrix. `parts` splits up the columns."""
    d, p = X.shape
    if min(d, p) > LARGEST_DENSE_EIGENPROBLEM:
        from scipy.sparse.linalg import LinearOperator, eigsh

        gram = LinearOperator((d, d), lambda v: X @ (X.T @ v / norms**2), dtype=float)
        start = np.random.default_rng(0).standard_normal(d)
        with Progress("Spectral norm"):
            return float(np.sqrt(eigsh(gram, 1, v0=start, tol=1e-12)[0][0]))
    if p <= d:
        gram = as_dense(X.T @ X) / np.outer(norms, norms)
    else:
        units = (_unit_columns(X, norms, members) for members in parts)
        gram = sum(as_dense(unit @ unit.T) for unit in units)
    return float(np.sqrt(np.linalg.eigvalsh(gram)[-1]))
