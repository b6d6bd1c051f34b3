"""A guess at the next point of a path, by a straight line through the last two."""

from collections import deque
from typing import NamedTuple

import numpy as np

from blockcvx._utils.arrays import Floats, Indices

from .working_set import WorkingSet

LONGEST_STRETCH = 1.5  # of the last step in λ


class _Point(NamedTuple):
    lam: float
    rows: Indices
    theta: Floats
    levels: Floats


class Trend:
    def __init__(self) -> None:
        self._points: deque[_Point] = deque(maxlen=2)

    def record(self, lam: float, working: WorkingSet, levels: Floats) -> None:
        self._points.append(_Point(lam, working.rows, working.theta, levels))

    def advance(self, lam: float, working: WorkingSet) -> Floats | None:
        """Move `working.theta`, which is the last point's, and return the likely entry levels."""
        if len(self._points) < 2:
            return None
        before, last = self._points
        if not 0 < last.lam - lam < LONGEST_STRETCH * (before.lam - last.lam):
            return None
        stretch = (last.lam - lam) / (before.lam - last.lam)
        places = np.full(working.column.axis.length, len(before.rows))
        places[before.rows] = np.arange(len(before.rows))
        earlier = np.vstack([before.theta, np.zeros(before.theta.shape[1])])[places[last.rows]]
        working.theta = last.theta + stretch * (last.theta - earlier) * (last.theta != 0)
        return np.maximum(last.levels + stretch * (last.levels - before.levels), 0)
