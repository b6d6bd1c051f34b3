"""f, which is the loss with its other variables and its constraints, as a cone program."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np
from scipy import sparse

from blockcvx._utils.arrays import Floats, Indices, Mask
from blockcvx.modeling.conic import ConicForm, ConicStatus, joined, solve_conic
from blockcvx.modeling.conic.equilibration import equilibrate, outliers_of
from blockcvx.modeling.conic.solution import ROUNDING


class LossSolution(NamedTuple):
    """f's part of a solution.

    Attributes:
        multiplier: p×r, minus a subgradient of f. On the entries that are held at zero, it is the
            dual variable of (41b).
        x, z: the primal and the dual solution of all of f; for least squares, z is the residual.
    """

    multiplier: Floats
    x: Floats
    z: Floats


class RestrictedLoss(NamedTuple):
    """f with some entries of Θ held at zero. The others come first in `form`, column by column."""

    form: ConicForm
    read: Callable[[Floats, Floats], LossSolution]  # from the x and z of `form`
    outliers: Indices = np.empty(0, np.intp)  # its rows in which b is out of scale


class LossForm(Protocol):
    is_smooth: bool  # f is known to be differentiable, so that there is only one multiplier
    is_polyhedral: bool  # its constraints are all linear

    @property
    def n_coefficients(self) -> int:
        """Of the cone program with no entry held at zero."""

    def on_entries(self, entries: Mask) -> RestrictedLoss:
        """f with Θ zero outside the p×r mask `entries`."""

    def root_curvatures(self, cost_unit: float) -> Floats:
        """p×r: √c, where moving one entry of Θ by δ moves its multiplier by about cδ at most.

        `cost_unit` is that of the whole objective, in case f has none or a much smaller one.
        """

    @property
    def typical_size(self) -> float:
        """Of `root_curvatures(0)` times a Θ that changes f by a typical amount."""

    def value(self, theta: Floats) -> tuple[float, float]:
        """f(Θ) and its error. It is infinite if Θ is infeasible, and NaN if the solver fails."""

    def nearest_feasible(self, theta: Floats) -> Floats:
        """A nearest Θ that meets the constraints; NaN if the solver finds none."""


class ConicLoss:
    """f from a cone program whose first variables are the entries of Θ, column by column."""

    def __init__(self, form: ConicForm, shape: tuple[int, int], is_smooth: bool) -> None:
        self.form = form
        self.is_smooth = is_smooth
        self.is_polyhedral = form.cones.first_row("soc") == len(form.b)
        self.n_coefficients = form.n_coefficients
        self._shape = shape
        self._P = form.P.tocsr()
        self._A_transposed = form.A.T.tocsr()
        # Only the whole program shows them: without Θ, a row can take in any b.
        self._outliers = outliers_of(form)
        self._gains, self._cost_unit = self._typical_sizes()

    def _typical_sizes(self) -> tuple[Floats, float]:
        """Once f is scaled, every coefficient is near one, and so is the curvature in each row."""
        form = self.form
        scaling = equilibrate(form, outliers=self._outliers)
        scaled = scaling.apply(form)
        squares = np.bincount(scaled.A.col, scaled.A.data**2, form.n_variables)
        squares = squares + scaled.P.diagonal()
        # A copy of Θ, or a variable that is tied to it, is curved by the rows that it leads to.
        gains = np.where(squares > 0, np.sqrt(squares.max()) / scaling.units, 0.0)
        has_cost = form.P.nnz or form.c.any()
        return self._as_matrix(gains), scaling.cost_unit if has_cost else 0.0

    def _as_matrix(self, values: Floats) -> Floats:
        return values[: self._shape[0] * self._shape[1]].reshape(self._shape, order="F")

    def root_curvatures(self, cost_unit: float) -> Floats:
        return self._gains * np.sqrt(max(self._cost_unit, cost_unit))

    def on_entries(self, entries: Mask) -> RestrictedLoss:
        # (41b), by substitution. Its dual variable is then the reduced cost of each entry.
        kept = np.ones(self.form.n_variables, dtype=bool)
        kept[: entries.size] = entries.ravel(order="F")
        form, rows = self.form.on_variables(kept).without_constant_rows()

        def read(x_kept: Floats, z_kept: Floats) -> LossSolution:
            x = np.zeros(len(kept))
            z = np.zeros(len(rows))
            x[kept] = x_kept
            z[rows] = z_kept
            gradient = self.form.c + self._P @ x + self._A_transposed @ z
            return LossSolution(-self._as_matrix(gradient), x, z)

        return RestrictedLoss(form, read, np.flatnonzero(self._outliers[rows]))

    @property
    def typical_size(self) -> float:
        return float(np.sqrt(self._cost_unit))

    def value(self, theta: Floats) -> tuple[float, float]:
        found = solve_conic(self.form.with_fixed(theta.ravel(order="F")))
        if found.is_solved:
            return found.objective, found.error + ROUNDING * abs(found.objective)
        return (np.inf if found.status is ConicStatus.INFEASIBLE else np.nan), 0.0

    def nearest_feasible(self, theta: Floats) -> Floats:
        # In the sum of magnitudes, as a solver resolves a sharp minimum better than a smooth one.
        n = self.form.n_variables
        size = theta.size
        changes = self.form.without_cost().shifted(theta.ravel(order="F"))
        change = sparse.eye_array(size, n + size)
        bound = sparse.eye_array(size, n + size, k=n)
        bounds = sparse.vstack([change - bound, -change - bound])
        costs = np.pad(self._gains.ravel(order="F"), (n, 0))
        distance = replace(ConicForm.of_inequalities(bounds, np.zeros(2 * size)), c=costs)
        found = solve_conic(joined([changes.renumbered(np.arange(n), n + size), distance])[0])
        return theta + (self._as_matrix(found.x) if found.is_solved else np.nan)
