"""Find the row of inputs that belongs to each row of states."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from blockcvx._utils.arrays import Indices
from blockcvx.arguments.labels import Labels, match, pair
from blockcvx.errors import InputError

from .clocks import is_default
from .dates import Times, kind_of
from .records import Record
from .timeline import Timeline, has_repeats, timelines

ABSENT = -1  # in place of a row of inputs
BY_POSITION = (
    "to pair them by position, as for a lag, give the inputs no row labels, as in an array"
)


@dataclass(frozen=True, eq=False)
class Run:
    """Some rows of a record, in the order in which they were given."""

    name: str
    record: Record
    rows: Indices

    def __len__(self) -> int:
        return len(self.rows)

    def times(self, reading: int = 0) -> Times | None:
        """None if the rows have no times, or are only numbered from 0."""
        clock = self.record.clock
        if clock is None:
            return None
        times = clock.readings[reading % len(clock.readings)][self.rows]
        return None if clock.is_counter and np.array_equal(times, np.arange(len(self))) else times

    @property
    def is_counted(self) -> bool:
        return self.record.clock is not None and self.record.clock.is_counter

    @property
    def labels(self) -> Labels | None:
        if self.record.index is None:
            return None
        if self.record.has_default_index or is_default(self.record.index[self.rows]):
            return Labels(pd.RangeIndex(len(self)), is_default=True)
        return Labels(self.record.index[self.rows])


def runs_of(record: Record) -> list[Run]:
    if not record.has_runs:
        return [Run(record.name, record, record.runs[None])]
    return [
        Run(f"run {str(label)!r} of {record.name}", record, rows)
        for label, rows in record.runs.items()
    ]


def input_runs(states: list[Record], inputs: list[Record]) -> list[Run]:
    """The inputs of each run of `states`."""
    if len(states) == len(inputs):
        return [run for x, u in zip(states, inputs, strict=True) for run in _matching_runs(x, u)]
    runs = [run for record in inputs for run in runs_of(record)]
    if len(runs) != (count := sum(len(record.runs) for record in states)):
        raise InputError(
            f"states holds {count} trajectories and inputs {len(runs)}: pass one for each"
        )
    return runs


def _matching_runs(states: Record, inputs: Record) -> Iterator[Run]:
    runs = runs_of(inputs)
    if states.has_runs and inputs.has_runs:
        order = match(
            list(inputs.runs),
            list(states.runs),
            what=f"the runs of {inputs.name} are not those of {states.name}",
            remedy="give both the same runs",
            allow_extra=True,
        )
        yield from (runs[k] for k in order)
    elif len(states.runs) == len(inputs.runs):
        yield from runs
    elif states.has_runs and len(inputs.values) == len(states.values):
        rows = _rows_of_whole_table(states, inputs)
        yield from (Run(inputs.name, inputs, rows[own]) for own in states.runs.values())
    else:
        raise InputError(
            f"{states.name} and {inputs.name} hold different runs ({len(states.runs)} and "
            f"{len(inputs.runs)}): give both the same run and time columns"
        )


def _rows_of_whole_table(states: Record, inputs: Record) -> Indices:
    """For inputs that leave it to the states to name the runs."""
    every = np.arange(len(states.values))
    order = pair(
        Run(inputs.name, inputs, every).labels,
        Run(states.name, states, every).labels,
        what=f"the row labels of {inputs.name} are not those of {states.name}",
        remedy=f"give both the same run and time columns; {BY_POSITION}",
    )
    return every if order is None else order


def input_rows(states: Run, timeline: Timeline, inputs: Run) -> Indices:
    """For each row of `states` in the order of time, its row in the record of `inputs`."""
    x_times, u_times = states.times(), inputs.times()
    if x_times is not None and u_times is not None and states.is_counted == inputs.is_counted:
        found = _by_time(states, timeline, inputs)
    else:
        found = _by_label(states, timeline, inputs)
    return np.append(inputs.rows, ABSENT)[found]


def _by_time(states: Run, timeline: Timeline, inputs: Run) -> Indices:
    """A time that the inputs lack is a gap."""
    x_clock, u_clock = states.record.clock, inputs.record.clock
    assert x_clock is not None
    assert u_clock is not None
    if {x_clock.has_time_zone, u_clock.has_time_zone} == {True, False}:
        raise InputError(
            f"only one of {states.name} and {inputs.name} has a time zone: give both theirs"
        )
    pairings = [
        _at_equal_times(x[states.rows], timeline, u[inputs.rows], inputs.name)
        for x in x_clock.readings
        for u in u_clock.readings
    ]
    best = max(pairings, key=lambda found: np.count_nonzero(found != ABSENT))
    if len(states) > 2 and (best == ABSENT).all():
        raise InputError(
            f"{inputs.name} and {states.name} have no time in common: take both from the same "
            f"times; {BY_POSITION}"
        )
    return best


def _at_equal_times(wanted: Times, timeline: Timeline, given: Times, name: str) -> Indices:
    found = np.full(len(wanted), ABSENT)
    if kind_of(wanted) != kind_of(given):
        return found
    if np.array_equal(wanted, given):
        return timeline.order
    if not (has_repeats(wanted) or has_repeats(given)):
        return _positions(wanted[timeline.order], given)
    used = np.sort(timeline.order[:-1][timeline.follows[1:]])
    if not np.array_equal(wanted[used], given):
        raise InputError(
            f"the times of {name} or of its states repeat, and differ between the two: give both "
            "the same rows, or a column that names the run"
        )
    found[used] = np.arange(len(used))
    return found[timeline.order]


def _positions(wanted: Times, given: Times) -> Indices:
    """Where each time stands among distinct ones. 0.1 + 0.2 and 0.3 are the same time."""
    if "f" not in (wanted.dtype.kind, given.dtype.kind) or len(given) < 2:
        return pd.Index(given).get_indexer(pd.Index(wanted))
    order = np.argsort(given)
    ordered = given[order].astype(float)
    found = pd.Index(ordered).get_indexer(
        pd.Index(wanted.astype(float)), method="nearest", tolerance=1e-3 * np.diff(ordered).min()
    )
    return np.append(order, ABSENT)[found]


def _by_label(states: Run, timeline: Timeline, inputs: Run) -> Indices:
    """By the labels of the two indexes, or by position if one has none."""
    wanted, given = states.labels, inputs.labels
    what = f"the row labels of {inputs.name} are not those of {states.name}"
    remedy = f"take both from the same rows; {BY_POSITION}"
    if wanted is None or given is None:
        return _by_position(states, timeline, inputs)
    wanted_index, given_index = pd.Index(wanted.values), pd.Index(given.values)
    if wanted_index.equals(given_index):
        # Times that only the inputs have must still agree with the order of the rows.
        has_own_times = inputs.record.clock is not None and not inputs.is_counted
        return _by_position(states, timeline, inputs) if has_own_times else timeline.order
    if wanted.is_default or given.is_default:
        order = pair(given, wanted, what=what, remedy=remedy)
        is_shuffled = order is not None and (np.diff(order) != 1).any()
        # Numbers from 1 beside numbers from 0 may be a shift in time, or another way to count.
        is_shifted = not given.is_default and given_index.isin(wanted_index).any()
        if is_shuffled or (is_shifted and not given_index.equals(wanted_index[:-1])):
            raise InputError(f"{what}, and one index may have been reset: {remedy}")
        return _by_position(states, timeline, inputs)
    found = np.full(len(states), ABSENT)
    used = np.flatnonzero(timeline.follows) - 1
    labels = wanted_index[timeline.order[used]]
    found[used] = match(given_index, labels, what=what, remedy=remedy, allow_extra=True)
    return found


def _by_position(states: Run, timeline: Timeline, inputs: Run) -> Indices:
    count = len(states)
    if len(inputs) not in (count, count - 1):
        raise InputError(
            f"{inputs.name} has {len(inputs)} rows for {count} rows of {states.name}: pass "
            f"{count - 1}, or {count} of which the last is not used"
        )
    if len(inputs) < count and (np.diff(timeline.order) != 1).any():
        raise InputError(
            f"{states.name} is not in the order of time, and {inputs.name} has a row fewer and no "
            "times: sort both, or give both the same times"
        )
    times = inputs.times()
    if times is not None and not timelines([times], [inputs.name])[0].agrees_with(
        Timeline.unbroken(len(inputs))
    ):
        raise InputError(
            f"the times of {inputs.name} go back or have gaps, and {states.name} has none to "
            "match them: give both the same times"
        )
    return np.where(timeline.order < len(inputs), timeline.order, ABSENT)
