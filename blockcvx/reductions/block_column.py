"""One block column as an independent problem, with its unpenalised blocks projected out."""

from typing import Any, NamedTuple

import numpy as np

from ..duality import Assessment, duality_gap, penalty_term
from ..errors import InputError
from ..partition import Axis
from ..penalties import Penalty
from ..validation import Floats, Indices, Mask, is_sparse
from .design import Design, remove_span
from .least_squares import LeastSquares


class Fit(NamedTuple):
    """One block column of Θ in the design's units: `values` on the rows of `blocks`."""

    blocks: Indices
    values: Floats

    def only(self, kept: Mask, axis: Axis) -> "Fit":
        """The part where `kept`, a mask over `blocks`, is true. `axis` is the whole grid's."""
        return Fit(self.blocks[kept], self.values[kept.repeat(axis.sizes[self.blocks])])


class Outcome(NamedTuple):
    """What a solver found for one block column, and how good it is."""

    fit: Fit
    assessment: Assessment
    iterations: int
    dual_residual: Floats | None = None  # CVXPY's dual variable, where it was the solver


class BlockColumn:
    """Minimise ½‖target − (I − QQᵀ)XΘ‖² + n·λ·Σ w_i‖Θ_i‖ over the blocks with 0 < w_i < ∞.

    Q is `basis`: it spans the unpenalised columns, which `complete` fits afterwards.
    """

    def __init__(
        self, design: Design, axis: Axis, responses: Indices, penalty: Penalty, weights: Floats
    ) -> None:
        self.design, self.axis, self.responses = design, axis, responses
        self.penalty, self.weights = penalty, weights
        self.Y = self.target = design.Y.take(responses, axis=1)
        self.null_objective = 0.5 * _squares(self.Y) / design.n_samples
        self.basis = design.constant
        self.unpenalised = (weights == 0).nonzero()[0]
        # Zero for every block that the solvers leave alone.
        self.inverse_weights = 1 / (
            np.where(weights, weights, np.inf) if len(self.unpenalised) else weights
        )
        # The unpenalised columns that follow from the others, but for rounding.
        self.dependent: Indices = np.empty(0, np.intp)
        if len(self.unpenalised):
            self._project_out(axis.members(self.unpenalised))

    def _project_out(self, rows: Indices) -> None:
        self._least_squares = LeastSquares(self.design, rows)
        self.dependent, spanned = self._least_squares.dependent, self._least_squares.basis
        self.basis = spanned if self.basis is None else np.hstack([self.basis, spanned])
        self.target = self.project(self.Y)

    @property
    def zero(self) -> Fit:
        return Fit(np.empty(0, np.intp), np.empty((0, len(self.responses))))

    @property
    def model_entries(self) -> int:
        """The number of coefficients in this block column's CVXPY model."""
        X, rows = self.design.X, self.axis.members(np.flatnonzero(np.isfinite(self.weights)))
        stored = (
            np.diff(X.indptr)[rows].sum() if is_sparse(X) else len(rows) * min(len(rows), len(X))
        )
        return int(stored) * len(self.responses)

    def restricted_to(self, blocks: Mask) -> "BlockColumn":
        """The same problem with the other penalised blocks held at zero."""
        weights = np.where(blocks | (self.weights == 0), self.weights, np.inf)
        return BlockColumn(self.design, self.axis, self.responses, self.penalty, weights)

    def thresholds(self, lam: float, blocks: Indices) -> Floats:
        return self.design.n_samples * lam * self.weights[blocks]

    def fit_of(self, theta: Floats) -> Fit:
        """The non-zero blocks that a whole Θ, in the design's units, has in this block column."""
        values = theta[:, self.responses]
        blocks = self.axis.nonzero(values).nonzero()[0]
        return Fit(blocks, values[self.axis.members(blocks)])

    def penalised_part(self, fit: Fit) -> Fit:
        """The blocks of `fit` that the solvers work on."""
        return fit.only(self.inverse_weights[fit.blocks] > 0, self.axis)

    def residual(self, fit: Fit) -> Floats:
        return self.Y - self.design.predict(self.axis.members(fit.blocks), fit.values)

    def solver_columns(self, rows: Indices) -> Any:
        """Columns of X, the dependent ones as zeros: a solver would fit their rounding."""
        X = self.design.X[:, rows]
        return X * ~np.isin(rows, self.dependent) if len(self.dependent) else X

    def _on_independent_columns(self, fit: Fit) -> Fit:
        """The fit in which each dependent column's part is moved to the columns it follows from."""
        if not len(self.dependent):
            return fit
        theta = np.zeros((self.axis.length, len(self.responses)))
        theta[self.axis.members(fit.blocks)] = fit.values
        factors = self._least_squares
        theta[factors.independent] += factors.combinations @ theta[self.dependent]
        theta[self.dependent] = 0
        blocks = np.union1d(fit.blocks, self.unpenalised)
        return Fit(blocks, theta[self.axis.members(blocks)])

    def complete(self, fit: Fit) -> Fit:
        """Add the least-squares values of the unpenalised blocks, of least norm."""
        if not len(self.unpenalised):
            return fit
        values = self._least_squares.solve(self.residual(fit))
        nonzero = self.axis.select(self.unpenalised).nonzero(values)
        added = Fit(self.unpenalised, values).only(nonzero, self.axis)
        return Fit(
            np.concatenate([fit.blocks, added.blocks]), np.vstack([fit.values, added.values])
        )

    def entry_levels(self, correlation: Floats) -> Floats:
        """‖X_iᵀR‖_* / (n·w_i): block i violates optimality at every smaller λ."""
        if not self.penalty.rigorous and not self.inverse_weights.all():
            # A derived dual norm costs a solve for each block that is not zero.
            correlation = correlation * (self.inverse_weights > 0)[self.axis.owner, None]
        norms = self.axis.per_block(self.penalty.dual_norm, correlation)
        return norms * self.inverse_weights / self.design.n_samples

    def assessment(
        self,
        lam: float,
        *,
        residual_squares: float,
        penalty: float,
        alignment: float,
        highest_level: float,
        unexplained: float = 0.0,
    ) -> Assessment:
        """`unexplained` is the part of the loss that better unpenalised blocks would remove."""
        # Hölder's inequality. A dual norm that is too small breaks it, and would shrink the gap.
        if not self.penalty.rigorous and alignment * lam > 1.00001 * penalty * highest_level > 0:
            raise InputError(
                f"the dual norm of {self.penalty!r} is too small for its expression on this "
                "problem's blocks: correct dual_norm and prox, or leave them out"
            )
        gap = duality_gap(
            residual_squares=residual_squares,
            penalty=penalty,
            alignment=alignment,
            infeasibility=highest_level / lam if highest_level else 0.0,
        )
        n, objective = self.design.n_samples, 0.5 * residual_squares + penalty
        loss = (0.5 * residual_squares + unexplained) / n
        return Assessment(
            objective=(objective + unexplained) / n,
            gap=(gap + unexplained) / n,
            null_objective=self.null_objective,
            changeable=abs(self.null_objective - loss) + penalty / n,
        )

    def objective(self, lam: float, fit: Fit) -> float:
        """The objective of any Θ, for any convex penalty."""
        if np.isinf(self.weights[fit.blocks]).any():
            return np.inf
        residual = remove_span(self.design.constant, self.residual(fit))
        blocks, values = fit
        if not self.penalty.is_homogeneous:  # then a zero block may cost something
            whole = np.zeros((self.axis.length, len(self.responses)))
            whole[self.axis.members(blocks)] = values
            blocks = np.flatnonzero(np.isfinite(self.weights))
            values = whole[self.axis.members(blocks)]
        axis, thresholds = self.axis.select(blocks), self.thresholds(lam, blocks)
        penalty = penalty_term(self.penalty, axis, values, thresholds)
        return (0.5 * _squares(residual) + penalty) / self.design.n_samples

    def assess(self, lam: float, fit: Fit) -> Assessment:
        """The objective and the gap of any Θ, from the data."""
        if np.isinf(self.weights[fit.blocks]).any():
            return Assessment(np.inf, np.inf, self.null_objective)
        return self.examine(lam, fit)[0]

    def examine(self, lam: float, fit: Fit) -> tuple[Assessment, Floats]:
        """`assess` for a Θ that is zero where it must be, and the entry levels at its residual."""
        residual = self.residual(self._on_independent_columns(fit))
        projected = self.project(residual)
        return self.weigh(lam, fit, residual, projected, self.design.correlate(projected))

    def project(self, residual: Floats) -> Floats:
        """What the unpenalised blocks cannot fit. Twice, as it may be a tiny share."""
        return remove_span(self.basis, remove_span(self.basis, residual))

    def weigh(
        self, lam: float, fit: Fit, residual: Floats, projected: Floats, correlation: Floats
    ) -> tuple[Assessment, Floats]:
        """`examine`, given the residual, its projection and the product of Xᵀ with that."""
        axis, thresholds = self.axis.select(fit.blocks), self.thresholds(lam, fit.blocks)
        on_penalised = axis.expand(thresholds > 0)
        rows = self.axis.members(fit.blocks)[on_penalised]
        levels = self.entry_levels(correlation)
        assessment = self.assessment(
            lam,
            residual_squares=_squares(projected),
            penalty=penalty_term(self.penalty, axis, fit.values, thresholds),
            alignment=float(np.vdot(fit.values[on_penalised], correlation[rows])),
            highest_level=float(levels.max()),
            unexplained=0.0 if self.basis is None else 0.5 * _squares(residual - projected),
        )
        return assessment, levels


def _squares(matrix: Floats) -> float:
    return float(np.vdot(matrix, matrix))
