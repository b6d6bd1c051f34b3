"""Sets of positive λ, as lists of (low, high)."""

import math
from collections.abc import Iterable

Interval = tuple[float, float]
Intervals = list[Interval]


def union(*sets: Iterable[Interval]) -> Intervals:
    """Closed intervals, sorted, with those that touch joined."""
    joined: Intervals = []
    for low, high in sorted(interval for intervals in sets for interval in intervals):
        if joined and low <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(joined[-1][1], float(high))
        else:
            joined.append((float(low), float(high)))
    return joined


def complement(*sets: Iterable[Interval]) -> Intervals:
    """The open intervals that none of the closed ones meets."""
    ends = [0.0, *(end for interval in union(*sets) for end in interval), math.inf]
    return [(low, high) for low, high in zip(ends[::2], ends[1::2], strict=True) if low < high]


def intersection(first: Intervals, second: Intervals) -> Intervals:
    """The closed intervals that lie in both sets."""
    return union((max(a, c), min(b, d)) for a, b in first for c, d in second if a <= d and c <= b)


def without(intervals: Intervals, *removed: Intervals) -> Intervals:
    """The open intervals that are left when the closed `removed` ones are taken out."""
    return complement(complement(intervals), *removed)


def wide(intervals: Intervals, end_width: float) -> Intervals:
    """Those that are more than the relative width of an end."""
    return [(low, high) for low, high in intervals if low < high * (1 - end_width)]


def covers(intervals: Intervals, low: float, high: float) -> bool:
    """Whether one of the intervals holds all of [low, high]."""
    return any(start <= low and high <= stop for start, stop in intervals)


def around(intervals: Intervals, lam: float) -> Interval | None:
    """The interval that holds `lam`, if any."""
    return next((interval for interval in intervals if covers([interval], lam, lam)), None)


def midpoint(low: float, high: float) -> float:
    """A λ well inside an interval, whose ends may be 0 and ∞."""
    if high == math.inf:
        return 2 * low or 1.0
    return math.sqrt(low) * math.sqrt(high) if low else high / 2
