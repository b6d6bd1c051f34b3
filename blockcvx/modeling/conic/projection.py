"""Projection on the cones of a program, for many copies of it at once."""

import numpy as np

from blockcvx._utils.arrays import Floats, Indices

from .form import Cones


class Projection:
    """Maps each line of a matrix to its nearest point in the cones.

    The rows of exponential and power cones, which come last, have no formula and mean nothing.
    """

    def __init__(self, cones: Cones) -> None:
        self._cones = cones
        self._second_order = _rows_by_size(cones.first_row("soc"), np.array(cones.soc, np.intp))
        lengths = np.array([side * (side + 1) // 2 for side in cones.psd], np.intp)
        self._semidefinite = _rows_by_size(cones.first_row("psd"), lengths)

    @staticmethod
    def has_formula(cones: Cones) -> bool:
        return not (cones.exp or cones.p3d or cones.pnd)

    def __call__(self, points: Floats) -> Floats:
        projected = np.maximum(points, 0.0)
        projected[:, : self._cones.zero] = 0
        for rows in self._second_order:
            projected[:, rows] = _on_second_order_cone(points[:, rows])
        for rows in self._semidefinite:
            projected[:, rows] = _on_semidefinite_cone(points[:, rows])
        return projected


def _rows_by_size(first_row: int, sizes: Indices) -> list[Indices]:
    """For each size, the rows of the cones that have it, one line a cone."""
    starts = first_row + sizes.cumsum() - sizes
    return [starts[sizes == size, None] + np.arange(size) for size in np.unique(sizes)]


def _on_second_order_cone(points: Floats) -> Floats:
    """Of (t, x) along the last axis, on ‖x‖ ≤ t."""
    t = points[..., :1]
    norms = np.sqrt(np.einsum("...i,...i->...", points[..., 1:], points[..., 1:]))[..., None]
    height = np.maximum((t + norms) / 2, 0.0)
    projected = points * np.minimum(height / np.where(norms, norms, 1.0), 1.0)
    projected[..., :1] = np.maximum(height, t)
    return projected


def _on_semidefinite_cone(points: Floats) -> Floats:
    """Of a triangle along the last axis, whose entries off the diagonal are times √2."""
    side = int(np.sqrt(2 * points.shape[-1]))
    i, j = np.tril_indices(side)
    factors = np.where(i == j, 1.0, np.sqrt(2))
    matrices = np.zeros((*points.shape[:-1], side, side))
    matrices[..., i, j] = points / factors
    values, vectors = np.linalg.eigh(matrices)  # which reads the lower triangle
    projected = (vectors * np.maximum(values, 0.0)[..., None, :]) @ np.matrix_transpose(vectors)
    return projected[..., i, j] * factors
