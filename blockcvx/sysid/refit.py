"""Least squares on a changing set of blocks, through an updated QR factorisation."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from blockcvx._utils.arrays import Floats, Indices

from .regression import Regression


@dataclass(frozen=True, eq=False)
class Refit:
    """Y = basis·coordinates + residual, where the columns of `blocks` are basis·triangle.

    Every column, of X and of Y, gets one more row that holds only its rounding error. So no set
    of columns is dependent, and no fit is better than the precision of the data.
    """

    regression: Regression
    blocks: Indices
    basis: Floats
    triangle: Floats
    coordinates: Floats
    residual: Floats

    @classmethod
    def empty(cls, regression: Regression) -> Self:
        Y = regression.Y
        residual = np.vstack([Y, np.diag(regression.y_resolution * np.sqrt(len(Y)))])
        basis, no_blocks = np.empty((len(residual), 0)), np.empty(0, np.intp)
        return cls(regression, no_blocks, basis, np.empty((0, 0)), Y[:0], residual)

    def adding(self, blocks: Indices) -> "Refit":
        regression = self.regression
        members, rows = regression.axis.members(blocks), len(regression.X)
        (height, old), new = self.basis.shape, len(members)
        columns = np.zeros((height + new, new))
        columns[:rows] = regression.X[:, members]
        columns[height:] = np.diag(regression.x_resolution[members] * np.sqrt(rows))
        basis, triangle = np.zeros((height + new, old + new)), np.zeros((old + new, old + new))
        basis[:height, :old], triangle[:old, :old] = self.basis, self.triangle
        for _ in range(2):  # one pass of Gram-Schmidt leaves similar columns far from orthogonal
            overlap = self.basis.T @ columns[:height]
            columns[:height] -= self.basis @ overlap
            triangle[:old, old:] += overlap
        basis[:, old:], triangle[old:, old:] = np.linalg.qr(columns)
        explained = basis[:height, old:].T @ self.residual
        residual = -basis[:, old:] @ explained
        residual[:height] += self.residual
        return Refit(
            regression,
            np.concatenate([self.blocks, blocks]),
            basis,
            triangle,
            np.vstack([self.coordinates, explained]),
            residual,
        )

    def restricted_to(self, blocks: Indices) -> "Refit":
        return self.empty(self.regression).adding(blocks)

    @cached_property
    def _spread(self) -> Floats:
        return np.asarray(np.linalg.qr(self.residual, mode="r"))

    @cached_property
    def log_volume(self) -> float:
        """log det of the residual's covariance, up to a constant."""
        return 2 * float(np.log(np.abs(self._spread.diagonal())).sum())

    def losses(self) -> Floats:
        """How far `log_volume` would rise without each of `blocks`."""
        whitened = self.coordinates @ np.linalg.inv(self._spread)

        def loss(inverse_rows: Floats) -> Floats:
            # These rows span the directions that only this block supplies.
            directions = np.linalg.qr(inverse_rows.mT)[0]
            return np.log1p(np.linalg.svdvals(directions.mT @ whitened) ** 2).sum(axis=1)

        axis = self.regression.axis.select(self.blocks)
        return axis.per_block(loss, np.linalg.inv(self.triangle))

    def gains(self) -> Floats:
        """About how far `log_volume` would fall with each block of X: enough to rank them."""
        X = self.regression.X
        whitened = self.residual[: len(X)] @ np.linalg.inv(self._spread)

        def gain(columns: Floats, overlap: Floats, correlation: Floats) -> Floats:
            gram = columns @ columns.mT - overlap @ overlap.mT
            gram += 1e-13 * len(X) * np.eye(gram.shape[1])
            shares = np.linalg.eigvalsh(correlation.mT @ np.linalg.solve(gram, correlation))
            return -np.log1p(-shares.clip(0, 1 - 1e-12)).sum(axis=1)

        return self.regression.axis.per_block(gain, X.T, X.T @ self.basis[: len(X)], X.T @ whitened)
