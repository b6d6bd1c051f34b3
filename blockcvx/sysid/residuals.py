"""Whether the residuals of a fit are still correlated in time."""

import numpy as np
from scipy.special import chdtrc

from blockcvx._utils.arrays import Floats, Indices, column_squares

from .transitions import Transitions

MAX_LAGS = 24  # two years of months, or a day of hours
SIGNIFICANCE = 0.01  # the chance that any of a system's states is reported in error
NEGLIGIBLE = 1e-3  # of the deviation of a state's change in one step


def negligible_noise(data: Transitions, states: Indices) -> Floats:
    """For each of these states, the size of a residual that is too small to examine.

    Saved noise-free data leaves such residuals. They are correlated in time, since each rounded
    value enters two steps, but they are no part of the dynamics.
    """
    values = data.values[:, states]
    steps = data.step_deviation[states]
    rounding = data.precision[states] * np.abs(values).max(axis=0)
    # A ramp, or a state that differs only between runs, has no spread in its steps.
    return NEGLIGIBLE * np.where(steps > rounding, steps, values.std(axis=0)) + rounding


def autocorrelation_scores(data: Transitions, residual: Floats, lags: int) -> Floats:
    """A χ² score for each distance from 1 to `MAX_LAGS` (a row) and each state (a column).

    `residual` is that of a fit with these lags, in the form of `SubsystemFit.residual`. Each sum of
    products is scaled by its own terms, so noise whose size varies does not inflate it.
    """
    scores = np.zeros((MAX_LAGS, residual.shape[1]))
    for distance in range(1, min(MAX_LAGS, data.history.max() - lags) + 1):
        products = residual[distance:] * residual[:-distance]
        products[data.history[distance:] < distance] = 0
        variances = column_squares(products)
        scores[distance - 1] = products.sum(axis=0) ** 2 / np.where(variances > 0, variances, 1.0)
    return scores


def is_autocorrelated(data: Transitions, states: Indices, residual: Floats, lags: int) -> bool:
    """A portmanteau test of one subsystem's residuals.

    One sum over all distances would dilute a correlation at the first, so there is a test for each
    of a few horizons, with Bonferroni's correction for those and for the states.
    """
    noise = np.sqrt(np.square(residual).sum(axis=0) / len(data.targets(lags)))
    examined = noise > negligible_noise(data, states)
    horizons = np.array([1, 4, MAX_LAGS])
    statistics = autocorrelation_scores(data, residual[:, examined], lags).cumsum(axis=0)
    p_values = chdtrc(horizons[:, None], statistics[horizons - 1])
    return bool((p_values < SIGNIFICANCE / (len(horizons) * data.n_states)).any())
