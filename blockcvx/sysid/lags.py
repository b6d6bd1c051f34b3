"""Compare numbers of lags for one subsystem, by the criterion that selects its blocks.

A selection is costly, so the residuals of the present fit suggest a few numbers of lags, and least
squares on its blocks decides whether one of those deserves a selection of its own.
"""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from blockcvx._utils.arrays import Floats, Indices, Mask, column_squares

from .layout import Layout
from .residuals import MAX_LAGS, autocorrelation_scores, negligible_noise
from .selection import block_cost, few_samples_factor
from .transitions import MAX_VARIABLES, Transitions

LEAST_SHARE = 0.25  # of the steps must still have a long enough past
# With fewer steps than variables, a subsystem's own past stands in for drivers that are not found.
LEAST_SHARE_IF_SCARCE = 0.9
SUGGESTIONS = 3  # lags taken from the cross-correlations, for each fit
RIDGE = 1e-9  # of a column's norm: keeps constant and duplicate columns from explaining anything


@dataclass(frozen=True, eq=False)
class Terms:
    """The predictors of one subsystem: this many lags of its own blocks and of `blocks`."""

    lags: int
    blocks: Mask


def most_lags(data: Transitions, layout: Layout) -> int:
    """The most lags that the search may try."""
    n_steps = len(data.targets(1))
    width = data.values.shape[1]
    least = n_steps * (LEAST_SHARE if n_steps > width else LEAST_SHARE_IF_SCARCE)
    limit = min(MAX_LAGS, MAX_VARIABLES // width)
    for lags in range(2, limit + 1):
        if len(data.targets(lags)) < max(least, layout.samples_needed(lags)):
            return lags - 1
    return limit


class LagSearch:
    """Suggests and compares numbers of lags, on data that all subsystems share."""

    def __init__(self, data: Transitions, layout: Layout, gamma: float) -> None:
        self._data = data
        self._layout = layout
        self._block_cost = block_cost(layout, gamma)
        # As for blocks, the second term of the extended BIC counts all subsystems' candidates.
        self._lags_cost = 2 * gamma * math.log(layout.n_subsystems * MAX_LAGS)
        self._most = most_lags(data, layout)

    def suggestion(
        self, subsystem: int, terms: Terms, residual: Floats, tried: Collection[int]
    ) -> int | None:
        """The untried number of lags that promises most, if one promises enough.

        `residual` is that of `terms`, in the form of `SubsystemFit.residual`.
        """
        best_lags = None
        best_net_gain = 0.0
        for trial in self._trials(terms, residual):
            if trial.lags in tried or not 1 <= trial.lags <= self._most:
                continue
            gain, complexity = self._change(subsystem, terms, trial)
            # A selection may find cheaper blocks than the trial has.
            net_gain = gain - min(complexity, complexity / 2)
            if net_gain > best_net_gain:
                best_lags = trial.lags
                best_net_gain = net_gain
        return best_lags

    def is_better(self, subsystem: int, terms: Terms, trial: Terms) -> bool:
        """Whether the criterion falls from `terms` to `trial`."""
        gain, complexity = self._change(subsystem, terms, trial)
        return gain > complexity

    def _trials(self, terms: Terms, residual: Floats) -> Iterator[Terms]:
        """One lag fewer, one more, and those that the residual's correlations point to."""
        lags = terms.lags
        blocks = terms.blocks
        yield Terms(lags - 1, blocks)
        yield Terms(lags + 1, blocks)
        if lags >= self._most:
            return
        bic_cost = math.log(len(residual))

        scores = autocorrelation_scores(self._data, residual, lags).max(axis=1)
        if scores.max() > bic_cost + 2 * math.log(len(scores)):
            # Residuals that follow those k steps before call for k more lags. Until those are in,
            # other subsystems stand in for them.
            for more in {1, 2, int(scores.argmax()) + 1}:
                yield Terms(lags + more, np.zeros_like(blocks))
                yield Terms(lags + more, blocks)

        scores = self._cross_correlation_scores(residual, lags)
        for row in np.argsort(-scores.max(axis=1))[:SUGGESTIONS]:
            if scores[row].max() > bic_cost + 2 * math.log(scores.size):
                wider = blocks.copy()
                wider[self._layout.axis.owner[scores[row].argmax()]] = True
                yield Terms(lags + 1 + int(row), wider)

    @cached_property
    def _prewhitened(self) -> Floats:
        """What each state and input has that its next value lacks, at unit variance.

        A slow variable is nearly equal at all lags, and only this part of it is new to a fit.
        """
        rows = self._data.targets(2) - 2
        earlier = self._data.values[rows]
        later = self._data.values[rows + 1]
        earlier -= earlier.mean(axis=0)
        later -= later.mean(axis=0)
        later = _unit_columns(later)
        earlier -= later * np.einsum("ij,ij->j", earlier, later)
        whitened = np.zeros_like(self._data.values)
        whitened[rows] = _unit_columns(earlier) * math.sqrt(len(rows))
        return whitened

    def _cross_correlation_scores(self, residual: Floats, lags: int) -> Floats:
        """A χ² score for each further lag (a row) of each state and input (a column)."""
        further = range(lags + 1, self._most + 1)
        scores = np.zeros((len(further), self._data.values.shape[1]))
        for series in residual.T:
            shifted = np.zeros((len(further), len(series)))
            for row, lag in enumerate(further):
                np.multiply(series[lag:], self._data.history[lag:] >= lag, out=shifted[row, :-lag])
            scores = np.maximum(scores, np.square(_unit_columns(shifted.T).T @ self._prewhitened))
        return scores

    def _change(self, subsystem: int, terms: Terms, trial: Terms) -> tuple[float, float]:
        """How far the criterion's first term falls, and its others rise, from `terms` to `trial`.

        Both are fitted to the same steps: those that have a long enough past for either.
        """
        targets = self._data.targets(max(terms.lags, trial.lags))
        deviance, complexity = self._criterion(subsystem, terms, targets)
        trial_deviance, trial_complexity = self._criterion(subsystem, trial, targets)
        if math.isinf(complexity) or math.isinf(trial_complexity):
            return 0.0, math.inf
        lags_cost = math.copysign(self._lags_cost, trial.lags - terms.lags)
        return deviance - trial_deviance, trial_complexity - complexity + lags_cost

    def _criterion(self, subsystem: int, terms: Terms, targets: Indices) -> tuple[float, float]:
        """The two parts of the extended BIC, in which the own blocks count too."""
        axis = self._layout.axis
        own = self._layout.owners == subsystem
        states = axis.block(subsystem)
        variables = axis.members(np.flatnonzero(own | terms.blocks))
        width = len(variables) * terms.lags
        samples = len(targets) - 1 - len(states) / 2
        if width > samples - len(states):
            return math.inf, math.inf

        predictors = self._data.lagged(targets, terms.lags, variables)
        columns = np.hstack([predictors, self._data.values[np.ix_(targets, states)]])
        columns -= columns.mean(axis=0)
        floors = RIDGE * np.linalg.norm(columns, axis=0)
        floors[width:] += negligible_noise(self._data, states) * math.sqrt(len(targets))
        triangle = np.linalg.qr(np.vstack([columns, np.diag(floors + (floors == 0))]), mode="r")
        log_det = 2 * float(np.log(np.abs(np.diagonal(triangle)[width:])).sum())

        cost = width * len(states) * math.log(len(targets))
        cost += self._block_cost * np.count_nonzero(terms.blocks & ~own)
        return samples * log_det, cost * few_samples_factor(width / samples)


def _unit_columns(matrix: Floats) -> Floats:
    """Scale each column that is not zero to norm 1, in place."""
    norms = np.sqrt(column_squares(matrix))
    matrix /= np.where(norms > 0, norms, 1.0)
    return matrix
