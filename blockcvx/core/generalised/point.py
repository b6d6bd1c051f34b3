"""The loss of a block column, its Hessian H and its dual point, at one linear predictor z.

Hessians in Θ are *batched*: r×k×k with one matrix for each response or, for a loss that couples
the responses, 1×kr×kr with Θ taken row after row.
"""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from blockcvx._utils.arrays import Floats, as_dense, is_sparse

from .design import GeneralisedDesign

if TYPE_CHECKING:
    from .column import GeneralisedColumn

SUFFICIENT_DECREASE = 1e-4  # the share of the first-order decrease that a step must achieve
ROUNDING = 1e-12  # a relative rise of the objective that does not count against a step
RESOLUTION = 1e-15  # of the gap, as a share of P(0)
MAX_HALVINGS = 80
LEAST_DAMPING = 1e-7
DAMPING_DECAY = 0.1  # after a whole step
# Ratios of the least to the largest curvature among the unpenalised coordinates.
REFINED_BELOW = 1e-5
SINGULAR_BELOW = 1e-14
CHUNK_ENTRIES = 1 << 20


class Step(NamedTuple):
    """A change of the linear predictor, and the change of the unpenalised coordinates in it."""

    z: Floats
    coordinates: Floats


class Point:
    """Everything that depends on z alone. Arrays over the observations include their shares.

    Args:
        damping: as in `Loss.derivatives`.
        expected: the residual that the last Newton step predicted, if the loss bounds it. Each
            observation is damped by as much as it missed that, which is primal-dual Newton: without
            it, Huber's loss with a small δ would find its kinks one step at a time.

    Attributes:
        loss: Σ shares·ℓ; NaN or infinite where it overflows.
        residual, curvature: R and h of `Derivatives`.
    """

    def __init__(
        self,
        column: "GeneralisedColumn",
        z: Floats,
        coordinates: Floats,
        damping: float,
        expected: Floats | None = None,
    ) -> None:
        self.column = column
        self.z = z
        self.coordinates = coordinates
        self.damping = damping
        self._fenchel_gaps: dict[float, float] = {}
        self._shares = shares = column.design.shares
        self._is_coupled = column.loss.couples_responses
        with np.errstate(all="ignore"):
            at = column.loss.derivatives(column.Y, z, damping)
            if expected is not None:
                surprise = np.abs(at.residual - expected) / column.loss.largest_residual
                at = column.loss.derivatives(column.Y, z, np.maximum(surprise, damping))
            self.derivatives = at
            self.loss = float((shares * at.value).sum())
            self.residual = shares * at.residual
            self.curvature = shares * at.curvature

    # The Hessian

    def _unweighted_hessian_times(self, change: Floats) -> Floats:
        curvature = self.derivatives.curvature
        if self._is_coupled:
            change = change - (curvature * change).sum(axis=1, keepdims=True) / self._row_totals
        return curvature * change

    def hessian_times(self, change: Floats) -> Floats:
        """H times a change of z."""
        return self._shares * self._unweighted_hessian_times(change)

    @cached_property
    def _row_totals(self) -> Floats:
        return self.derivatives.curvature.sum(axis=1, keepdims=True)

    @cached_property
    def coupling(self) -> Floats:
        """The m for which each row's Hessian is diag(h) − mmᵀ, if the responses are coupled."""
        return self.derivatives.curvature * np.sqrt(self._shares / self._row_totals)

    def gram(self, columns: GeneralisedDesign) -> Floats:
        """XᵀHX, batched, for the X of `columns`."""
        if not self._is_coupled:
            return columns.grams(self.curvature)
        return self._coupled_gram(columns, np.empty((0, columns.X.shape[1] * self.z.shape[1])))

    def _coupled_gram(self, columns: GeneralisedDesign, cross: Floats) -> Floats:
        """XᵀHX − CᵀC, for a C whose rows sum to zero over the responses."""
        X = columns.X
        (d, k), r = X.shape, self.z.shape[1]
        X = X.tocsr() if is_sparse(X) else X
        step = max(CHUNK_ENTRIES // (k * r), k * r)

        def products(start: int, more_rows: Floats) -> Floats:
            coupling, chunk = self.coupling[start : start + step], as_dense(X[start : start + step])
            factor = np.empty((k * r, len(chunk) + len(more_rows)))
            factor[:, len(chunk) :] = more_rows.T
            by_class = factor.reshape(k, r, -1)[:, :, : len(chunk)]
            np.multiply(chunk.T[:, None], coupling.T, out=by_class)
            return factor @ factor.T

        gram = products(0, cross)
        for start in range(step, d, step):
            gram += products(start, cross[:0])
        # Each row of the Hessian sums to zero, which gives its diagonal without cancellation.
        by_class = gram.reshape(k, r, k, r)
        diagonal = np.einsum("acbc->acb", by_class)  # a view
        diagonal[:] = 0
        diagonal[:] = (by_class.reshape(-1, r) @ np.full(r, -1.0)).reshape(k, r, k)
        return np.negative(gram, out=gram)[None]

    def reduced_gram(self, columns: GeneralisedDesign) -> Floats:
        """`gram` for changes of Θ that the unpenalised coordinates follow at their best."""
        if not self.column.free.size:
            return self.gram(columns)
        cross = self.cross(columns)
        if self._is_coupled:
            return self._coupled_gram(columns, cross[0])
        gram = self.gram(columns)
        gram -= cross.mT.copy() @ cross  # a copy, as symmetry is slow to use on so few rows
        return gram

    def cross(self, columns: GeneralisedDesign) -> Floats:
        """The batched C for which `reduced_gram` is `gram` − CᵀC."""
        r = self.column.design.n_responses
        lines = []
        for q in self.column.free.basis.X.T[:, :, None]:
            if not self._is_coupled:
                lines.append(columns.correlate(self.curvature * q).T[:, None])
                continue
            weighted = self.coupling * q
            # One product gives a few classes' lines, as far as memory allows.
            step = max(CHUNK_ENTRIES // weighted.size, 1)
            for classes in np.split(np.arange(r), range(step, r, step)):
                pairs = (self.coupling.T[classes, None] * weighted.T).reshape(-1, len(q))
                line = -columns.correlate(pairs.T).reshape(-1, len(classes), r).swapaxes(0, 1)
                diagonal = classes - classes[0], slice(None), classes
                line[diagonal] = 0
                line[diagonal] = -line.sum(axis=2)
                lines.append(line.reshape(1, len(classes), -1))
        return self._whitening[0] @ np.concatenate(lines, axis=1)

    def fitted_by_unpenalised(self, columns: GeneralisedDesign) -> Floats:
        """The weighted least-squares fit of each column, for a block column of one response."""
        return self.column.free.basis.X @ (self._whitening[0].mT @ self.cross(columns))[0]

    def _batched(self, matrix: Floats) -> Floats:
        return matrix.reshape(1, -1, 1) if self._is_coupled else matrix.T[:, :, None]

    @cached_property
    def _whitening(self) -> tuple[Floats, float]:
        """A batched W with WᵀW = (QᵀHQ)⁻¹, and the worst ratio of that matrix's eigenvalues."""
        free = self.column.free
        gram = self.gram(free.basis)
        if gram.shape[1] == 1:
            return 1 / np.sqrt(np.where(gram > 0, gram, np.inf)), float(gram.min() > 0)
        sizes = gram.max(axis=(1, 2), keepdims=True)
        values, vectors = np.linalg.eigh(gram + np.where(sizes, sizes, 1.0) * free.null_projectors)
        values = np.maximum(values, SINGULAR_BELOW * values[:, -1:] + np.finfo(float).tiny)
        return vectors.mT / np.sqrt(values)[:, :, None], float((values[:, 0] / values[:, -1]).min())

    def unpenalised_step(self, residual: Floats) -> Step:
        """The Newton step of the unpenalised coordinates that takes them out of `residual`."""
        free = self.column.free
        if not free.size:
            return Step(np.zeros_like(self.z), self.coordinates)
        whitening, _ = self._whitening
        step = whitening.mT @ (whitening @ self._batched(free.basis.correlate(residual)))
        coordinates = step.reshape(free.size, -1) if self._is_coupled else step[:, :, 0].T
        return Step(free.basis.predict(coordinates), coordinates)

    # The dual point

    @cached_property
    def newton_step(self) -> Step:
        """`unpenalised_step` for the residual."""
        step = self.unpenalised_step(self.residual)
        if self.column.free.size and self._whitening[1] < REFINED_BELOW:
            more = self.unpenalised_step(self.residual - self.hessian_times(step.z))
            step = Step(step.z + more.z, step.coordinates + more.coordinates)
        return step

    @cached_property
    def _correction(self) -> Floats:
        """R − U, without the shares."""
        return self._unweighted_hessian_times(self.newton_step.z)

    @cached_property
    def dual(self) -> Floats:
        """U: the residual, projected off the unpenalised columns with the Hessian as weights.

        XᵀU is also the negative gradient that goes with `reduced_gram`.
        """
        return self.residual - self._shares * self._correction

    @property
    def largest_scale(self) -> float:
        if self.column.free.size and self._whitening[1] < 2 * SINGULAR_BELOW:
            return 0.0  # U is not reliably orthogonal to the unpenalised columns
        bound = self.column.loss.largest_residual
        if bound == np.inf:
            return 1.0
        # Past the bound by rounding alone, U would give a gap in proportion to the outliers.
        largest = np.abs(self.derivatives.residual - self._correction).max()
        return 1.0 if largest <= bound * (1 + 1e-15) else float(bound / largest)

    @property
    def resolution(self) -> float:
        # Where the residual is bounded, an outlier adds to the loss but not to the gap's rounding.
        return RESOLUTION * min(self.column.null_objective, self.column.loss.largest_residual**2)

    def fenchel_gap(self, scale: float) -> float:
        if scale not in self._fenchel_gaps:
            self._fenchel_gaps[scale] = self._find_fenchel_gap(scale)
        return self._fenchel_gaps[scale]

    def _find_fenchel_gap(self, scale: float) -> float:
        at = self.derivatives
        shortfall = (1 - scale) * at.residual + scale * self._correction
        with np.errstate(all="ignore"):
            gaps = self.column.loss.fenchel_gap(self.column.Y, self.z, at, shortfall)
            total = float((self._shares * gaps).sum())
        return max(total, 0.0) if abs(total) < np.inf else np.inf

    # Steps

    def line_search(
        self, step: Step, penalty: Callable[[float], float] = lambda length: 0.0
    ) -> tuple["Point", float]:
        """Halve `step` until it lowers the loss plus the `penalty` at that length.

        Returns:
            The new point and the length, which is 0 if no step will do.
        """
        before, after = penalty(0.0), penalty(1.0)
        objective = self.loss + before
        decrease = max(float(np.vdot(self.residual.T, step.z.T)) + before - after, 0.0)
        length = 1.0
        damping = max(self.damping * DAMPING_DECAY, LEAST_DAMPING)
        expected = None
        if (bound := self.column.loss.largest_residual) < np.inf:
            change = self._unweighted_hessian_times(step.z)
            expected = (self.derivatives.residual - change).clip(-bound, bound)
        for _ in range(MAX_HALVINGS):
            coordinates = self.coordinates + length * step.coordinates
            trial = Point(self.column, self.z + length * step.z, coordinates, damping, expected)
            allowed = objective * (1 + ROUNDING) - SUFFICIENT_DECREASE * length * decrease
            if trial.loss + after <= allowed:
                return trial, length
            length /= 2
            after = penalty(length)
            damping = min(self.damping / length, 1.0)
        return self, 0.0
