"""Put the rows of each run in the order of time, and find those that follow one another."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from blockcvx._utils.arrays import Floats, Indices, Mask
from blockcvx.errors import InputError, Option, Part

from .dates import Times

TOLERANCE = 0.25  # of the step: months and times with jitter are within it, a skipped step is not
LEAST_SHARE = 0.1  # of all steps that have the usual length, however many samples are missing
DAY = 86_400.0  # seconds
WORKING_DAYS = 5  # in a week, at least
NAME_THE_COLUMNS: tuple[Part, ...] = (
    "name the right columns with ",
    Option("time", "NAME"),
    " and ",
    Option("run", "NAME"),
    ", or pass ",
    Option("time", "none"),
    " to take the rows as they stand",
)


@dataclass(frozen=True, eq=False)
class Timeline:
    """The rows of one run.

    Attributes:
        order: the rows, the earliest first.
        follows: for each row in that order, whether it is one step after the row before.
    """

    order: Indices
    follows: Mask

    @classmethod
    def unbroken(cls, length: int) -> "Timeline":
        """For rows that stand in order already, and have no gap."""
        return cls(np.arange(length), np.arange(length) > 0)

    def agrees_with(self, other: "Timeline") -> bool:
        same_order = np.array_equal(self.order, other.order)
        return same_order and np.array_equal(self.follows, other.follows)


def timelines(runs: Sequence[Times], names: Sequence[str]) -> list[Timeline]:
    """The timeline of each run. All runs share one step, which a short one may not show."""
    orders = [_order(name, times) for name, times in zip(names, runs, strict=True)]
    ordered = [times[order] for times, order in zip(runs, orders, strict=True)]
    steps = [_lengths(np.diff(times)) for times in ordered]
    usual = _usual_step(np.concatenate(steps))
    if runs[0].dtype.kind == "M" and abs(usual - DAY) <= TOLERANCE * DAY:
        steps = _without_days_off(ordered, steps)
    _require_even(names, steps, usual)
    return [
        Timeline(order, follows=np.append(False, _is_near(its_steps, usual)))
        for order, its_steps in zip(orders, steps, strict=True)
    ]


def has_repeats(times: Times) -> bool:
    in_order = np.sort(times)
    return bool((in_order[1:] == in_order[:-1]).any())


def _order(name: str, times: Times) -> Indices:
    """Distinct times are sorted. Those that repeat are taken to start again for each run."""
    if not has_repeats(times):
        return np.argsort(times)
    steps = _lengths(np.diff(times))
    is_forward = np.count_nonzero(steps > 0) >= np.count_nonzero(steps < 0)
    steps = steps if is_forward else -steps
    if not steps.all() or 2 * _is_near(steps, _usual_step(steps)).sum() < len(steps):
        raise InputError(
            f"the times of {name} repeat, and not as in runs that stand one after another",
            remedy=[
                "join the columns that give the time into one, drop any repeated rows, ",
                *NAME_THE_COLUMNS,
            ],
        )
    return np.arange(len(times))[:: 1 if is_forward else -1]


def _lengths(steps: Times) -> Floats:
    """Differences of times as numbers, those of dates in seconds."""
    return steps / np.timedelta64(1, "s") if steps.dtype.kind == "m" else steps.astype(float)


def _is_near(steps: Floats, usual: float) -> Mask:
    return np.abs(steps - usual) <= TOLERANCE * usual


def _usual_step(steps: Floats) -> float:
    """The shortest step that is common. With many samples missing, the median is a gap."""
    forward = steps[steps > 0]
    if not len(forward):
        return 1.0
    short = np.quantile(forward, LEAST_SHARE, method="lower")
    return float(np.median(forward[_is_near(forward, short / (1 - TOLERANCE / 2))]))


def _without_days_off(ordered: list[Times], steps: list[Floats]) -> list[Floats]:
    """The steps of daily data, less the one or two days of the week that it never has."""
    days = [np.rint(_lengths(times - ordered[0][0]) / DAY).astype(np.int64) for times in ordered]
    is_worked = np.bincount(np.concatenate(days) % 7, minlength=7) > 0
    if is_worked.sum() < WORKING_DAYS:
        return steps
    days_off = np.cumsum(~is_worked)
    return [
        its_steps - DAY * np.diff(day // 7 * days_off[-1] + days_off[day % 7])
        for its_steps, day in zip(steps, days, strict=True)
    ]


def _require_even(names: Sequence[str], steps: list[Floats], usual: float) -> None:
    """A long gap may have any length, but a short one should be a whole number of steps."""
    n_even = [np.count_nonzero(_is_near(its_steps, usual)) for its_steps in steps]
    multiples = np.concatenate(steps) / usual
    short = multiples[(multiples > 0) & (multiples < 3)]
    n_odd = np.count_nonzero(np.abs(short - np.maximum(np.rint(short), 1)) > TOLERANCE)
    if 2 * n_odd > sum(n_even):
        raise InputError(
            f"the times of {names[0]} do not advance in even steps",
            remedy=["resample it, ", *NAME_THE_COLUMNS],
        )
    for name, its_steps, count in zip(names, steps, n_even, strict=True):
        if not count and len(its_steps) * LEAST_SHARE >= 1:
            raise InputError(
                f"{name} has another time step than the other runs: resample them to one step"
            )
