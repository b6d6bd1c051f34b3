"""Trajectories, in the forms that users hold them, as one sequence of samples with its gaps."""

from typing import Any

import numpy as np

from blockcvx._utils.arrays import Floats, Indices, Mask
from blockcvx.arguments.dask_frames import is_lazy_frame, load_frames
from blockcvx.arguments.labels import match
from blockcvx.errors import InputError, Option, Part
from blockcvx.sysid.transitions import Names, Transitions

from .columns import RowOptions
from .dates import kind_of
from .inputs import NO_ROW, Run, input_rows, input_runs, runs_of
from .recordings import Recording, Trajectories, as_recordings
from .time_order import Timeline, timelines


def as_transitions(
    states: Trajectories, inputs: Trajectories | None, options: RowOptions, drop_missing: bool
) -> Transitions:
    """The samples in the arguments `states` and `inputs` of `identify`."""
    frames: dict[str, Any] = {"states": states, "inputs": inputs}
    if is_lazy_frame(states) and is_lazy_frame(inputs):  # apart, each would get its own shuffle
        states, inputs = load_frames(frames).values()
    recordings = as_recordings("states", states, options)
    if inputs is None:
        return join_recordings(recordings, None, drop_missing)
    n_runs = sum(len(recording.runs) for recording in recordings)
    return join_recordings(
        recordings, as_recordings("inputs", inputs, options, n_runs=n_runs), drop_missing
    )


def join_recordings(
    states: list[Recording], inputs: list[Recording] | None, drop_missing: bool
) -> Transitions:
    """Every run in the order of time, with its inputs beside it."""
    runs = [run for recording in states for run in runs_of(recording)]
    run_timelines = _timelines(runs)
    state_columns, state_names = _common_columns(states)
    input_columns, input_names = _common_columns(inputs or [])
    paired = [None] * len(runs) if inputs is None else input_runs(states, inputs)

    values = []
    follows = []
    for run, timeline, its_inputs in zip(runs, run_timelines, paired, strict=True):
        rows = run.rows[timeline.order]
        x, is_known = _take(run.recording, rows, state_columns, drop_missing)
        has_next = np.append(timeline.follows[1:] & is_known[:-1] & is_known[1:], False)
        u = np.zeros((len(x), 0))
        if its_inputs is not None:
            rows = input_rows(run, timeline, its_inputs)
            has_next &= rows != NO_ROW
            used, is_known = _take(
                its_inputs.recording, rows[has_next], input_columns, drop_missing
            )
            u = np.zeros((len(x), used.shape[1]))
            u[has_next] = used
            has_next[has_next] = is_known
        values.append(np.hstack([x, u]))
        follows.append(np.roll(has_next, 1))
    history = _history(np.concatenate(follows))
    if not history.any():
        raise InputError(
            "states has no two consecutive samples: pass a row for each time step"
            + "".join(f", and check that {note}" for note in states[0].notes)
        )
    return Transitions(
        values=np.vstack(values),
        precision=np.append(_coarsest_precision(state_columns), _coarsest_precision(input_columns)),
        history=history,
        n_states=states[0].values.shape[1],
        state_names=state_names,
        input_names=input_names,
    )


def _coarsest_precision(columns: dict[Recording, Indices]) -> Floats:
    """For each variable, the largest rounding that it has in any recording."""
    precisions = [recording.precision[order] for recording, order in columns.items()]
    return np.max(precisions, axis=0) if precisions else np.zeros(0)


def _timelines(runs: list[Run]) -> list[Timeline]:
    """The one arrangement of the runs that every reading of their dates gives."""
    for run in runs:
        _require_counting_up(run)
    n_readings = max(
        len(run.recording.time_column.readings) if run.recording.time_column else 1 for run in runs
    )
    arrangements = []
    errors = []
    for reading in range(n_readings):
        try:
            arrangements.append(_timelines_of_reading(runs, reading))
        except InputError as error:
            errors.append(error)
    if not arrangements:
        raise errors[0]
    for other in arrangements[1:]:
        for run, first, second in zip(runs, arrangements[0], other, strict=True):
            if not first.agrees_with(second):
                assert run.recording.time_column is not None
                example = str(run.recording.time_column.key.values[-1])
                raise InputError(
                    f"the dates of {run.name}, such as {example!r}, have another order or other "
                    "gaps if the day, the month or the year comes first",
                    remedy=[
                        "write them as 2020-01-31, or pass ",
                        Option("date_format", "%d/%m/%Y"),
                        " or the like",
                    ],
                )
    return arrangements[0]


def _timelines_of_reading(runs: list[Run], reading: int) -> list[Timeline]:
    times = {run: found for run in runs if (found := run.times(reading)) is not None}
    if len(set(map(kind_of, times.values()))) > 1:
        raise InputError("the runs of states have times of different kinds: give all dates or none")
    if times and all(run.is_counted for run in times):  # runs without a gap show the step too
        times = {run: times.get(run, np.arange(len(run))) for run in runs}
    arranged = timelines(list(times.values()), [run.name for run in times]) if times else []
    by_run = dict(zip(times, arranged, strict=True))
    return [by_run.get(run) or Timeline.unbroken(len(run)) for run in runs]


def _require_counting_up(run: Run) -> None:
    """Numbers that nothing shows to be times may mark gaps, but must not reorder the rows."""
    times = run.times()
    if run.is_counted and times is not None and (np.diff(times) <= 0).any():
        assert run.recording.time_column is not None
        key = run.recording.time_column.key
        sort: list[Part] = ["sort the rows by it"]
        if key.title is not None:
            sort = ["pass ", Option("time", str(key.title))]
        raise InputError(
            f"{run.name}: {key} repeats or goes back, and may be no time. If it is the time, ",
            *sort,
            "; if the rows are in order, pass ",
            Option("time", "none"),
            "; if runs are stacked, give them apart or name each row's run",
        )


def _common_columns(recordings: list[Recording]) -> tuple[dict[Recording, Indices], Names]:
    """The columns of each recording in one order, and the names of those."""
    orders = {}
    names: Names = None
    for recording in recordings:
        width = recording.values.shape[1]
        first = recordings[0]
        orders[recording] = np.arange(width)
        if recording.columns and names and recording.columns != names:
            orders[recording] = match(
                recording.columns,
                names,
                what=f"the columns of {recording.name} differ from those before",
                remedy="give every run the same columns",
            )
        if width != first.values.shape[1]:
            raise InputError(
                f"{recording.name} has {width} columns and {first.name} has "
                f"{first.values.shape[1]}: pass a row for each time step, with the same columns "
                "in every run"
            )
        names = names or recording.columns
    return orders, names


def _take(
    recording: Recording, rows: Indices, columns: dict[Recording, Indices], drop_missing: bool
) -> tuple[Floats, Mask]:
    """These rows, with 0 for a missing value, and which of them are complete."""
    values = recording.values[rows][:, columns[recording]]
    is_finite = np.isfinite(values)
    if not is_finite.all():
        for i, j in np.argwhere(np.isinf(values) if drop_missing else ~is_finite)[:1]:
            place = recording.locate(rows[i], columns[recording][j])
            if np.isinf(values[i, j]):
                raise InputError(f"{place} is {values[i, j]}: correct it, or mark it as missing")
            raise InputError(
                f"{place} is NaN",
                remedy=[
                    "fill it in, or end the run at each missing value with ",
                    Option("drop_missing", True),
                ],
            )
        values[~is_finite] = 0
    return values, np.all(is_finite, axis=1)


def _history(follows: Mask) -> Indices:
    """How many rows lead up to each without a gap."""
    rows = np.arange(len(follows))
    return rows - np.maximum.accumulate(np.where(follows, 0, rows))
