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
        """The refit on no blocks."""
        Y = regression.Y
        residual = np.vstack([Y, np.diag(regression.y_rounding * np.sqrt(len(Y)))])
        basis = np.empty((len(residual), 0))
        no_blocks = np.empty(0, np.intp)
        return cls(regression, no_blocks, basis, np.empty((0, 0)), Y[:0], residual)

    def adding(self, blocks: Indices) -> "Refit":
        """The refit with these blocks too, from an update of the factorisation."""
        regression = self.regression
        members = regression.axis.members(blocks)
        rows = len(regression.X)
        height, old = self.basis.shape
        new = len(members)
        columns = np.zeros((height + new, new))
        columns[:rows] = regression.X[:, members]
        columns[height:] = np.diag(regression.x_rounding[members] * np.sqrt(rows))
        basis = np.zeros((height + new, old + new))
        triangle = np.zeros((old + new, old + new))
        basis[:height, :old] = self.basis
        triangle[:old, :old] = self.triangle
        for _ in range(2):  # one pass of Gram-Schmidt leaves similar columns far from orthogonal
            projection = self.basis.T @ columns[:height]
            columns[:height] -= self.basis @ projection
            triangle[:old, old:] += projection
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
        """The refit on these blocks alone, factorised anew."""
        return self.empty(self.regression).adding(blocks)

    @cached_property
    def _residual_triangle(self) -> Floats:
        return np.asarray(np.linalg.qr(self.residual, mode="r"))

    @cached_property
    def log_det(self) -> float:
        """log det of the residual's covariance, up to a constant."""
        return 2 * float(np.log(np.abs(self._residual_triangle.diagonal())).sum())

    def rise_if_dropped(self) -> Floats:
        """How far `log_det` would rise without each of `blocks`."""
        whitened = self.coordinates @ np.linalg.inv(self._residual_triangle)

        def rise(inverse_rows: Floats) -> Floats:
            # These rows span the directions that only this block supplies.
            directions = np.linalg.qr(inverse_rows.mT)[0]
            return np.log1p(np.linalg.svdvals(directions.mT @ whitened) ** 2).sum(axis=1)

        axis = self.regression.axis.select(self.blocks)
        return axis.per_block(rise, np.linalg.inv(self.triangle))

    def fall_if_added(self) -> Floats:
        """About how far `log_det` would fall with each block of X: enough to rank them."""
        X = self.regression.X
        whitened = self.residual[: len(X)] @ np.linalg.inv(self._residual_triangle)

        def fall(columns: Floats, projection: Floats, correlation: Floats) -> Floats:
            gram = columns @ columns.mT - projection @ projection.mT
            gram += 1e-13 * len(X) * np.eye(gram.shape[1])
            shares = np.linalg.eigvalsh(correlation.mT @ np.linalg.solve(gram, correlation))
            return -np.log1p(-shares.clip(0, 1 - 1e-12)).sum(axis=1)

        return self.regression.axis.per_block(fall, X.T, X.T @ self.basis[: len(X)], X.T @ whitened)
