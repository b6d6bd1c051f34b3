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

    `rounding` is the size of each column's rounding, in the same units.
    """

    def __init__(self, data: Transitions, layout: Layout, penalty: Penalty, lags: int) -> None:
        self.layout = layout
        self.penalty = penalty
        self.lags = lags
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
        error = precision * np.hypot(self.mean, deviation)
        self.varies = deviation > error
        self.deviation = np.where(self.varies, deviation, 1.0)
        self.columns *= self.varies / self.deviation
        self.rounding = PROJECTION_ERROR + self.varies * error / self.deviation

    @cached_property
    def compressed(self) -> Floats:
        """`columns` on at most as many rows as columns, with the same mean products."""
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

    Attributes:
        own: the subsystem's own blocks.
        states: the positions of its states.
        varies: the columns of `X` that are not zero.
        widths: how many of those each block has.
        x_rounding, y_rounding: the size of the rounding in each column of `X` and of `Y`.
        free_samples: the samples, less those that the offset and the own blocks use up.
    """

    def __init__(self, samples: Samples, subsystem: int) -> None:
        self.samples = samples
        self.axis = samples.axis
        self.own: Mask = samples.layout.owners == subsystem
        self.states = samples.layout.axis.block(subsystem)
        p = samples.n_predictors
        compressed = samples.compressed
        self._responses = p + self.states
        self._own_columns = self.axis.members(np.flatnonzero(self.own))

        own_rounding = samples.rounding[self._own_columns].max()
        basis = _basis(compressed[:, self._own_columns], own_rounding)
        self.free_samples = samples.n_samples - 1 - basis.shape[1]

        columns = np.concatenate([np.arange(p), self._responses])
        rest = remove_span(basis, compressed[:, columns])
        scale = _root_mean_square(rest)
        rounding = np.maximum(samples.rounding[columns], own_rounding)
        varies = scale > rounding
        self._scaling = varies / np.where(varies, scale, 1.0)
        rest *= self._scaling
        self.varies = varies[:p]
        self._response_varies = varies[p:]
        self.X = rest[:, :p]
        self.Y = rest[:, p:][:, self._response_varies]
        rounding = np.where(varies, rounding * self._scaling, 1.0)
        self.x_rounding = rounding[:p]
        self.y_rounding = rounding[p:][self._response_varies]
        self.widths: Indices = np.bincount(self.axis.owner[self.varies], minlength=len(self.axis))

    @property
    def is_trivial(self) -> bool:
        """Whether nothing is left to explain, or nothing to explain it with."""
        return not (self.Y.size and self.varies.any())

    @property
    def correlation_error(self) -> float:
        """The most that rounding in the data can change a correlation."""
        return float(self.x_rounding[self.varies].max(initial=0) + self.y_rounding.max(initial=0))

    def _weights(self) -> Floats:
        """The dual norm of a block of ones, so that λ is on the scale of a correlation.

        Unlike `size_weights`, it counts only the columns that vary, and is not relative to the
        smallest block's.
        """
        weights = np.full(len(self.axis), np.inf)
        for width in np.unique(self.widths[self.widths > 0]):
            ones = np.ones((1, width, max(self.Y.shape[1], 1)))
            self.samples.penalty.require_norm("identify", [ones.shape[1:]])
            weights[self.widths == width] = self.samples.penalty.dual_norm(ones)[0]
        return weights

    def projected_problem(self) -> Problem:
        """The penalised problem, without the subsystem's own blocks."""
        return Problem(self.X, self.Y, Partition(self.axis), self.samples.penalty, self._weights())

    def problem(self) -> Problem:
        """The same problem on every sample, with the own blocks in it and unpenalised."""
        columns = self.samples.columns
        p = self.samples.n_predictors
        scaling = self._scaling[:p].copy()
        scaling[self._own_columns] = 1
        return Problem(
            columns[:, :p] * scaling,
            columns[:, self._responses] * self._scaling[p:],
            Partition(self.axis, Axis(np.array([len(self.states)]), labels=self._label())),
            self.samples.penalty,
            np.where(self.own, 0, self._weights()),
            fit_intercept=True,
        )

    def _label(self) -> tuple[str]:
        return (self.axis.names(None)[self.axis.owner[self.states[0]]],)

    def undetermined(self, blocks: Mask) -> Mask:
        """The other blocks whose columns all follow from the own blocks and `blocks`."""
        chosen = blocks[self.axis.owner] & self.varies
        rest = remove_span(_basis(self.X[:, chosen], self.x_rounding[chosen]), self.X)
        rounding = np.maximum(self.x_rounding, self.x_rounding[chosen].max(initial=0))
        independent = _root_mean_square(rest) > rounding
        return ~(self.axis.nonzero(independent[:, None]) | blocks | self.own)

    def refitted(self, blocks: Mask) -> Floats:
        """The subsystem's coefficients, by least squares on its own blocks and on `blocks`."""
        chosen = np.flatnonzero(blocks[self.axis.owner] & self.varies)
        theta = np.zeros((self.X.shape[1], self.Y.shape[1]))
        if len(chosen):
            precision = np.full(len(theta), PROJECTION_ERROR / 10)
            design = Design(self.X, self.Y, len(self.X), precision=precision)
            theta[chosen] = LeastSquares(design, chosen).solve(self.Y)
        return self.completed(theta)

    def completed(self, theta: Floats) -> Floats:
        """The coefficients in the user's units, from a Θ of `projected_problem`."""
        samples = self.samples
        p = self.samples.n_predictors
        full = np.zeros((p, len(self.states)))
        full[:, self._response_varies] = theta / self._scaling[p:][self._response_varies]
        full *= self._scaling[:p, None]
        own = self._own_columns[samples.varies[self._own_columns]]
        rest = samples.compressed[:, self._responses] - samples.compressed[:, :p] @ full
        # Not `LeastSquares`, which refuses dependent columns that have only a few digits.
        cutoff = samples.rounding[self._own_columns].max()
        full[own] = np.linalg.lstsq(samples.compressed[:, own], rest, rcond=cutoff)[0]
        return full.T * samples.deviation[self._responses, None] / samples.deviation[:p]


class Regressions:
    """The regression of any subsystem with any number of lags.

    Samples grow with their lags, so only the latest are kept.
    """

    def __init__(self, data: Transitions, layout: Layout, penalty: Penalty) -> None:
        self.data = data
        self.layout = layout
        self._penalty = penalty
        self._latest: Samples | None = None

    def of(self, subsystem: int, lags: int) -> Regression:
        samples = self._latest
        if samples is None or samples.lags != lags:
            samples = self._latest = Samples(self.data, self.layout, self._penalty, lags)
        return Regression(samples, subsystem)


def _basis(columns: Floats, rounding: Floats | float) -> Floats:
    """An orthonormal basis of columns at unit mean square, given the rounding in those units."""
    return basis_of(columns, np.full(columns.shape[1], rounding) * np.sqrt(len(columns)))


def _root_mean_square(matrix: Floats) -> Floats:
    return np.sqrt(column_squares(matrix) / len(matrix))
