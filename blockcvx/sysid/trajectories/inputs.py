"""Find the row of inputs that belongs to each row of states."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from blockcvx._utils.arrays import Indices
from blockcvx.arguments.labels import Labels, match, pair
from blockcvx.errors import InputError

from .columns import is_default
from .dates import Times, kind_of
from .recordings import Recording
from .time_order import Timeline, has_repeats, timelines

NO_ROW = -1  # in place of a row of inputs
BY_POSITION = (
    "to pair them by position, as for a lag, give the inputs no row labels, as in an array"
)


@dataclass(frozen=True, eq=False)
class Run:
    """Some rows of a recording, in the order in which they were given."""

    name: str
    recording: Recording
    rows: Indices

    def __len__(self) -> int:
        return len(self.rows)

    def times(self, reading: int = 0) -> Times | None:
        """None if the rows have no times, or are only numbered from 0."""
        time_column = self.recording.time_column
        if time_column is None:
            return None
        times = time_column.readings[reading % len(time_column.readings)][self.rows]
        return (
            None
            if time_column.is_counter and np.array_equal(times, np.arange(len(self)))
            else times
        )

    @property
    def is_counted(self) -> bool:
        return self.recording.time_column is not None and self.recording.time_column.is_counter

    @property
    def labels(self) -> Labels | None:
        if self.recording.index is None:
            return None
        if self.recording.has_default_index or is_default(self.recording.index[self.rows]):
            return Labels(pd.RangeIndex(len(self)), is_default=True)
        return Labels(self.recording.index[self.rows])


def runs_of(recording: Recording) -> list[Run]:
    """Each run of a recording, with a name for messages."""
    if not recording.has_runs:
        return [Run(recording.name, recording, recording.runs[None])]
    return [
        Run(f"run {str(label)!r} of {recording.name}", recording, rows)
        for label, rows in recording.runs.items()
    ]


def input_runs(states: list[Recording], inputs: list[Recording]) -> list[Run]:
    """The inputs of each run of `states`."""
    if len(states) == len(inputs):
        return [run for x, u in zip(states, inputs, strict=True) for run in _matching_runs(x, u)]
    runs = [run for recording in inputs for run in runs_of(recording)]
    if len(runs) != (count := sum(len(recording.runs) for recording in states)):
        raise InputError(
            f"states holds {count} trajectories and inputs {len(runs)}: pass one for each"
        )
    return runs


def _matching_runs(states: Recording, inputs: Recording) -> Iterator[Run]:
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


def _rows_of_whole_table(states: Recording, inputs: Recording) -> Indices:
    """The row of inputs for each row of states, where only the states name the runs."""
    every = np.arange(len(states.values))
    order = pair(
        Run(inputs.name, inputs, every).labels,
        Run(states.name, states, every).labels,
        what=f"the row labels of {inputs.name} are not those of {states.name}",
        remedy=f"give both the same run and time columns; {BY_POSITION}",
    )
    return every if order is None else order


def input_rows(states: Run, timeline: Timeline, inputs: Run) -> Indices:
    """For each row of `states` in the order of time, its row in the recording of `inputs`."""
    x_times = states.times()
    u_times = inputs.times()
    if x_times is not None and u_times is not None and states.is_counted == inputs.is_counted:
        found = _by_time(states, timeline, inputs)
    else:
        found = _by_label(states, timeline, inputs)
    return np.append(inputs.rows, NO_ROW)[found]


def _by_time(states: Run, timeline: Timeline, inputs: Run) -> Indices:
    """The row of inputs at the time of each state. A time that the inputs lack is a gap."""
    x_column = states.recording.time_column
    u_column = inputs.recording.time_column
    assert x_column is not None
    assert u_column is not None
    if {x_column.has_time_zone, u_column.has_time_zone} == {True, False}:
        raise InputError(
            f"only one of {states.name} and {inputs.name} has a time zone: give both theirs"
        )
    pairings = [
        _at_equal_times(x[states.rows], timeline, u[inputs.rows], inputs.name)
        for x in x_column.readings
        for u in u_column.readings
    ]
    best = max(pairings, key=lambda found: np.count_nonzero(found != NO_ROW))
    if len(states) > 2 and (best == NO_ROW).all():
        raise InputError(
            f"{inputs.name} and {states.name} have no time in common: take both from the same "
            f"times; {BY_POSITION}"
        )
    return best


def _at_equal_times(wanted: Times, timeline: Timeline, given: Times, name: str) -> Indices:
    found = np.full(len(wanted), NO_ROW)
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
    return np.append(order, NO_ROW)[found]


def _by_label(states: Run, timeline: Timeline, inputs: Run) -> Indices:
    """By the labels of the two indexes, or by position if one has none."""
    wanted = states.labels
    given = inputs.labels
    what = f"the row labels of {inputs.name} are not those of {states.name}"
    remedy = f"take both from the same rows; {BY_POSITION}"
    if wanted is None or given is None:
        return _by_position(states, timeline, inputs)
    wanted_index = pd.Index(wanted.values)
    given_index = pd.Index(given.values)
    if wanted_index.equals(given_index):
        # Times that only the inputs have must still agree with the order of the rows.
        has_own_times = inputs.recording.time_column is not None and not inputs.is_counted
        return _by_position(states, timeline, inputs) if has_own_times else timeline.order
    if wanted.is_default or given.is_default:
        order = pair(given, wanted, what=what, remedy=remedy)
        is_shuffled = order is not None and (np.diff(order) != 1).any()
        # Numbers from 1 beside numbers from 0 may be a shift in time, or another way to count.
        is_shifted = not given.is_default and given_index.isin(wanted_index).any()
        if is_shuffled or (is_shifted and not given_index.equals(wanted_index[:-1])):
            raise InputError(f"{what}, and one index may have been reset: {remedy}")
        return _by_position(states, timeline, inputs)
    found = np.full(len(states), NO_ROW)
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
    return np.where(timeline.order < len(inputs), timeline.order, NO_ROW)
