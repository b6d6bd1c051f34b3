"""Tell times from measurements by their values alone: times advance in even steps."""

from collections.abc import Collection

import numpy as np

from blockcvx._utils.arrays import Floats, Indices, Mask

# The share of a column's steps that are equal if it holds times with gaps, and without.
WITH_GAPS = 0.6
THROUGHOUT = 0.95
JITTER = 0.1  # of a step
FEWEST_STEPS = 8  # fewer equal steps may be chance


def may_be_even(columns: Floats) -> Mask:
    """A quick test of a whole matrix, which all times pass and few measurements do."""
    with np.errstate(invalid="ignore"):  # infinities are refused later
        steps = np.diff(np.sort(columns, axis=0), axis=0)
    is_forward = steps > 0
    shortest = steps.min(axis=0, where=is_forward, initial=np.inf)
    n_short = (is_forward & (steps <= 2 * shortest)).sum(axis=0)
    return (2 * n_short >= is_forward.sum(axis=0)) & (len(steps) >= FEWEST_STEPS)


def share_of_even_steps(values: Floats, runs: Collection[Indices]) -> float:
    """The share of a column's steps that are the shortest, or 0 if a value repeats in a run."""
    if len(values) - len(runs) < FEWEST_STEPS or not np.isfinite(values).all():
        return 0.0
    if len(runs) == 1 and _is_ramp(np.sort(values)):
        return 1.0
    return _share_of_shortest(np.concatenate([np.diff(np.sort(values[rows])) for rows in runs]))


def rises_and_restarts(values: Floats) -> bool:
    """Whether a column rises in equal steps as it stands, but for starting again."""
    if not np.isfinite(values).all():
        return False
    steps = np.diff(values)
    forward = steps[steps >= 0]
    return 2 * len(forward) > len(steps) and _share_of_shortest(forward) == 1


def _is_ramp(values: Floats) -> bool:
    """Whether rising values are even throughout, but for rounding or jitter."""
    line, step = np.linspace(values[0], values[-1], len(values), retstep=True)
    return bool(np.abs(values - line).max() < JITTER * step)


def _share_of_shortest(steps: Floats) -> float:
    if not (shortest := steps.min()) > 0:
        return 0.0
    return float(np.mean(steps <= shortest * (1 + 1e-4)))
