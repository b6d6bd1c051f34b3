"""Each subsystem as a regression that is free of units and offsets."""

from functools import cached_property

import numpy as np

from blockcvx._utils.arrays import Floats, Indices, Mask, column_squares, remove_span
from blockcvx._utils.validation import checked_column_squares
from blockcvx.core.compression import ALWAYS_QR, basis_of, triangle_of
from blockcvx.core.least_squares import LeastSquares
from blockcvx.core.partition import Axis, Partition
from blockcvx.core.preprocessing import Design, preprocess
from blockcvx.core.problem import Problem
from blockcvx.penalties import Penalty

from .layout import Layout
from .transitions import Transitions

# Projections leave errors of their own, below this share of a variable's deviation.
PROJECTION_ERROR = 1e-11


class Samples:
    """The lags of [x, u], and then x⁺, centred and of unit variance; a constant column is zero.

    `resolution` is the size of each column's rounding, in the same units.
    """

    def __init__(self, data: Transitions, layout: Layout, penalty: Penalty, lags: int) -> None:
        self.layout, self.penalty, self.lags = layout, penalty, lags
        self.axis = layout.lagged_axis(lags)
        self._is_target = data.history >= lags
        targets = data.targets(lags)
        before = data.lagged(targets, lags)
        after = data.values[targets, : data.n_states]
        self.n_samples, self.n_predictors = before.shape
        checked_column_squares("states and inputs", before)
        checked_column_squares("states", after)
        centred = preprocess(
            before, after, fit_intercept=True, standardize=False, sample_weight=None
        )
        self.columns = np.hstack([centred.X, centred.Y])
        self.mean = np.hstack([np.asarray(centred.x_mean), np.asarray(centred.y_mean)])
        deviation = _root_mean_square(self.columns)
        precision = np.append(np.tile(data.precision, lags), data.precision[: data.n_states])
        rounding = precision * np.hypot(self.mean, deviation)
        self.varies = deviation > rounding
        self.deviation = np.where(self.varies, deviation, 1.0)
        self.columns *= self.varies / self.deviation
        self.resolution = PROJECTION_ERROR + self.varies * rounding / self.deviation

    @cached_property
    def compact(self) -> Floats:
        """At most as many rows as columns, with the same mean products of columns."""
        # Noise-free data makes the columns dependent.
        triangle = triangle_of(self.columns, ALWAYS_QR)
        if triangle is self.columns:
            return triangle
        return triangle * np.sqrt(len(triangle) / len(self.columns))

    def offset(self, states: Indices, coefficients: Floats) -> Floats:
        """The offsets that go with these states' coefficients, in the user's units."""
        p = self.n_predictors
        return self.mean[p + states] - coefficients @ self.mean[:p]

    def residual(self, states: Indices, coefficients: Floats) -> Floats:
        """These states' residuals in the user's units, and zero where the past is too short."""
        used = np.flatnonzero(coefficients.any(axis=0))
        responses = self.n_predictors + states
        fitted = self.columns[:, used] @ (coefficients[:, used] * self.deviation[used]).T
        residual = np.zeros((len(self._is_target), len(states)))
        residual[self._is_target] = self.columns[:, responses] * self.deviation[responses] - fitted
        return residual


class Regression:
    """One subsystem's next state, against the blocks that may drive it.

    `X` and `Y` are what the subsystem's own blocks leave unexplained, at unit mean square. A
    column of which only rounding is left is zero in `X`, and absent from `Y`.
    """

    def __init__(self, samples: Samples, subsystem: int) -> None:
        self.samples, self.axis = samples, samples.axis
        self.own: Mask = samples.layout.owners == subsystem
        self.states = samples.layout.axis.block(subsystem)
        p, compact = samples.n_predictors, samples.compact
        self._responses = p + self.states
        self._own_columns = self.axis.members(np.flatnonzero(self.own))

        own_resolution = samples.resolution[self._own_columns].max()
        basis = _basis(compact[:, self._own_columns], own_resolution)
        self.free_samples = samples.n_samples - 1 - basis.shape[1]

        columns = np.concatenate([np.arange(p), self._responses])
        rest = remove_span(basis, compact[:, columns])
        scale = _root_mean_square(rest)
        resolution = np.maximum(samples.resolution[columns], own_resolution)
        live = scale > resolution
        self._gain = live / np.where(live, scale, 1.0)
        rest *= self._gain
        self.live, self._live_responses = live[:p], live[p:]
        self.X, self.Y = rest[:, :p], rest[:, p:][:, self._live_responses]
        resolution = np.where(live, resolution * self._gain, 1.0)
        self.x_resolution, self.y_resolution = resolution[:p], resolution[p:][self._live_responses]
        self.widths: Indices = np.bincount(self.axis.owner[self.live], minlength=len(self.axis))

    @property
    def is_settled(self) -> bool:
        """Whether nothing is left to explain, or nothing to explain it with."""
        return not (self.Y.size and self.live.any())

    @property
    def resolution(self) -> float:
        """The most that rounding in the data can change a correlation."""
        return float(self.x_resolution[self.live].max(initial=0) + self.y_resolution.max(initial=0))

    def _weights(self) -> Floats:
        """The dual norm of a block of ones, so that λ is on the scale of a correlation.

        Unlike `size_weights`, it counts only the columns that vary, and is not relative to the
        smallest block's.
        """
        weights = np.full(len(self.axis), np.inf)
        for width in np.unique(self.widths[self.widths > 0]):
            ones = np.ones((1, width, max(self.Y.shape[1], 1)))
            weights[self.widths == width] = self.samples.penalty.dual_norm(ones)[0]
        return weights

    def reduced_problem(self) -> Problem:
        """The penalised problem, without the subsystem's own blocks."""
        return Problem(self.X, self.Y, Partition(self.axis), self.samples.penalty, self._weights())

    def problem(self) -> Problem:
        """The same problem on every sample, with the own blocks in it and unpenalised."""
        columns, p = self.samples.columns, self.samples.n_predictors
        gain = self._gain[:p].copy()
        gain[self._own_columns] = 1
        return Problem(
            columns[:, :p] * gain,
            columns[:, self._responses] * self._gain[p:],
            Partition(self.axis, Axis(np.array([len(self.states)]), labels=self._label())),
            self.samples.penalty,
            np.where(self.own, 0, self._weights()),
            fit_intercept=True,
        )

    def _label(self) -> tuple[str]:
        return (self.axis.names(None)[self.axis.owner[self.states[0]]],)

    def undetermined(self, blocks: Mask) -> Mask:
        """The other blocks whose columns all follow from the own blocks and `blocks`."""
        chosen = blocks[self.axis.owner] & self.live
        rest = remove_span(_basis(self.X[:, chosen], self.x_resolution[chosen]), self.X)
        resolution = np.maximum(self.x_resolution, self.x_resolution[chosen].max(initial=0))
        independent = _root_mean_square(rest) > resolution
        return ~(self.axis.nonzero(independent[:, None]) | blocks | self.own)

    def refitted(self, blocks: Mask) -> Floats:
        """The subsystem's coefficients, by least squares on its own blocks and on `blocks`."""
        chosen = np.flatnonzero(blocks[self.axis.owner] & self.live)
        theta = np.zeros((self.X.shape[1], self.Y.shape[1]))
        if len(chosen):
            precision = np.full(len(theta), PROJECTION_ERROR / 10)
            design = Design(self.X, self.Y, len(self.X), precision=precision)
            theta[chosen] = LeastSquares(design, chosen).solve(self.Y)
        return self.completed(theta)

    def completed(self, theta: Floats) -> Floats:
        """The subsystem's coefficients in the user's units, from a Θ of the reduced problem."""
        samples, p = self.samples, self.samples.n_predictors
        full = np.zeros((p, len(self.states)))
        full[:, self._live_responses] = theta / self._gain[p:][self._live_responses]
        full *= self._gain[:p, None]
        own = self._own_columns[samples.varies[self._own_columns]]
        rest = samples.compact[:, self._responses] - samples.compact[:, :p] @ full
        # Not `LeastSquares`, which refuses dependent columns that have only a few digits.
        cutoff = samples.resolution[self._own_columns].max()
        full[own] = np.linalg.lstsq(samples.compact[:, own], rest, rcond=cutoff)[0]
        return full.T * samples.deviation[self._responses, None] / samples.deviation[:p]


class Regressions:
    """The regression of any subsystem with any number of lags.

    Samples grow with their lags, so only the latest are kept.
    """

    def __init__(self, data: Transitions, layout: Layout, penalty: Penalty) -> None:
        self.data, self.layout, self._penalty = data, layout, penalty
        self._latest: Samples | None = None

    def of(self, subsystem: int, lags: int) -> Regression:
        samples = self._latest
        if samples is None or samples.lags != lags:
            samples = self._latest = Samples(self.data, self.layout, self._penalty, lags)
        return Regression(samples, subsystem)


def _basis(columns: Floats, resolution: Floats | float) -> Floats:
    """An orthonormal basis of columns at unit mean square, given the rounding in those units."""
    return basis_of(columns, np.full(columns.shape[1], resolution) * np.sqrt(len(columns)))


def _root_mean_square(matrix: Floats) -> Floats:
    return np.sqrt(column_squares(matrix) / len(matrix))
