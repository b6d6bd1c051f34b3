"""Trajectories from files: a file for each run, or a table with a column that names the run."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from ..errors import InputError
from ..io import ReadOptions, Table, read_table
from ..io.keys import is_index_title
from ..io.second_file import read_beside
from ..io.table import AmbiguousError, count, find_columns, split_columns
from ..labels import match
from ..text import printable
from ..validation import Floats, Indices, as_dense
from .transitions import Names

_RUN_TITLE = re.compile(r"(run|traj|trajectory|trial|episode|experiment)([ _.]?(id|no))?", re.I)
_TIME_TITLE = re.compile(r"t|k|(?i:(time|step|time[ _]?step|timestamp)( ?[(\[].*[)\]]|_\w{1,3})?)")
Read = Callable[[ReadOptions], Table]
UNEVEN = 0.25  # a step of time further than this from the usual one is a break


@dataclass(frozen=True)
class Recording:
    """Runs in the form that `identify` takes. It prints what was read."""

    states: list[Any]
    inputs: list[Any] | None
    state_names: Names
    input_names: Names
    notes: list[str]

    @printable
    def __str__(self) -> str:
        return "\n".join(self.notes)


@dataclass(frozen=True, kw_only=True)
class Reader:
    """How to find the runs in files.

    Attributes:
        options, input_options: for the files of states, and for those of inputs.
        run, time: columns by name or position from 1, or "none". By default their titles tell.
        input_columns: the columns that are inputs.
        blank_rows: "break" if an empty row ends a run, "ignore" if it means nothing.
        drop_missing: end a run at a row with a missing value, instead of raising.
    """

    options: ReadOptions
    input_options: ReadOptions = field(default_factory=ReadOptions)
    run: str | None = None
    time: str | None = None
    input_columns: Sequence[str] = ()
    blank_rows: str | None = None
    drop_missing: bool = False

    def read(self, files: Sequence[str], input_files: Sequence[str] = ()) -> Recording:
        import pandas as pd

        if input_files and (self.input_columns or len(input_files) != len(files)):
            raise InputError(
                f"{count(len(files), 'file')} of states and {len(input_files)} of inputs: give "
                "--inputs once for each file of states, or else name the columns with --input"
            )
        states, inputs, notes = [], [], []
        names: list[tuple[Names, Names]] = []
        for k, file in enumerate(files):
            x, runs = self._read_runs(file)
            if input_files:
                u, input_runs = self._read_runs(input_files[k], like=x)
                input_runs = _paired(x, runs, u, input_runs)
            else:
                (x, u), input_runs = split_columns(x, self.input_columns, "input"), runs
            notes += [f"States from {x}"] + [f"Inputs from {u}"] * bool(u.values.shape[1])
            names.append((x.columns, u.columns))
            for label, rows in runs.items():
                for part in self._complete_parts(x, rows, u, input_runs[label]):
                    states.append(pd.DataFrame(part[0], columns=x.columns))
                    inputs.append(pd.DataFrame(part[1], columns=u.columns))
        if not states:
            raise InputError("no run has two complete rows in succession: check the run column")
        return Recording(states, inputs if inputs[0].shape[1] else None, *names[0], notes)

    def _read_runs(self, file: str, like: Table | None = None) -> tuple[Table, dict[Any, Indices]]:
        """The table without its run and time columns, and the rows of each unbroken run."""
        if like is None:
            table, labels = self._read_labelled(partial(read_table, file), self.options)
        else:
            read = partial(read_beside, like, self.options, file)
            table, labels = self._read_labelled(read, self.input_options)
        table, times = _take_column(table, self.time or _capital_clock(table), _TIME_TITLE, "time")
        if labels is None and times is None and table.rows and self.time != "none":
            times = _as_numbers(table.rows)
        by_label: dict[Any, list[int]] = {}
        for row in range(len(table.values)):
            by_label.setdefault(None if labels is None else labels[row], []).append(row)
        gaps = self._gaps(table, ordered=labels is not None or times is not None)
        members = list(map(np.array, by_label.values()))
        if times is not None and labels is not None:
            members = [rows[times[rows].argsort(kind="stable")] for rows in members]
        step = 0.0 if times is None else _usual_step(table, [times[rows] for rows in members])
        runs = {}
        for label, rows in zip(by_label, members, strict=True):
            breaks = np.isin(rows[1:], gaps)
            if times is not None:  # a sample is skipped, or the clock starts again
                breaks |= np.abs(np.diff(times[rows]) - step) > UNEVEN * step
            for k, part in enumerate(np.split(rows, breaks.nonzero()[0] + 1)):
                runs[label, k] = part
        return table.noting(count(len(runs), "run")), runs

    def _read_labelled(self, read: Read, options: ReadOptions) -> tuple[Table, Any]:
        try:
            table = read(options)
        except InputError as error:
            # The reader takes labels that repeat for a fault, unless it is told what they are.
            if options.row_names is None and (found := self._read_repeating(read, options)):
                return found
            raise error
        return self._labelled(table)

    def _read_repeating(self, read: Read, options: ReadOptions) -> tuple[Table, Any] | None:
        for row_names in (False, True):
            try:
                table, labels = self._labelled(read(replace(options, row_names=row_names)))
            except InputError:
                continue
            if labels is not None:
                kept = [j for j, name in enumerate(table.columns or ()) if not is_index_title(name)]
                if table.columns and len(kept) < len(table.columns):
                    table = table.take_columns(kept).noting("a column of row numbers is not data")
                return table, labels
        return None

    def _labelled(self, table: Table) -> tuple[Table, Any]:
        table = replace(table, values=np.array(as_dense(table.values), dtype=float))
        title = table.row_title
        if title and (title == self.run or (self.run is None and _RUN_TITLE.fullmatch(title))):
            return table.noting(f"column {title!r} gives the run"), table.rows
        return _take_column(table, self.run, _RUN_TITLE, "run")

    def _gaps(self, table: Table, ordered: bool) -> tuple[int, ...]:
        gaps = tuple(gap for gap in table.gaps if 0 < gap < len(table.values))
        if gaps and self.blank_rows is None and not ordered:
            raise AmbiguousError(
                f"{table.source}: the empty row after data row {gaps[0]} may end a run: give "
                "--blank-rows break, or --blank-rows ignore"
            )
        return gaps if self.blank_rows == "break" else ()

    def _complete_parts(
        self, x: Table, rows: Indices, u: Table, input_rows: Indices
    ) -> list[tuple[Floats, Floats]]:
        """The stretches of a run that have no missing value."""
        if len(rows) - len(input_rows) not in (0, 1):
            raise InputError(
                f"{u.source} has {len(input_rows)} rows for a run of {len(rows)} in {x.source}: "
                "give as many, or one fewer"
            )
        input_rows = input_rows[: len(rows) - 1]
        states, inputs = x.values[rows], u.values[input_rows]
        for table, taken, values in ((x, rows, states), (u, input_rows, inputs)):
            bad = np.isinf(values) if self.drop_missing else ~np.isfinite(values)
            for i, j in np.argwhere(bad)[:1]:
                raise InputError(
                    f"{table.locate(taken[i], j)} has no finite value: fill it in, or end the run "
                    "at each missing value with drop_missing=True"
                )
        known = np.isfinite(states).all(axis=1)
        usable = known[:-1] & known[1:] & np.isfinite(inputs).all(axis=1)
        bounds = [-1, *np.flatnonzero(~usable), len(usable)]
        return [
            (states[start + 1 : stop + 1], inputs[start + 1 : stop])
            for start, stop in pairwise(bounds)
            if stop > start + 1
        ]


def _take_column(
    table: Table, key: str | None, pattern: re.Pattern[str], role: str
) -> tuple[Table, Floats | None]:
    """Set aside the column that `key` names, or else the one whose title fits `pattern`."""
    width = table.values.shape[1]
    if key == "none":
        return table, None
    if key is None:
        found = [j for j, title in enumerate(table.columns or ()) if pattern.fullmatch(title)]
    elif any(f"column {key!r}" in note for note in table.notes):
        return table, None  # the reader has made row names of it
    else:
        found = find_columns(table.columns, width, [key])
    if len(found) > 1:
        raise AmbiguousError(f"{table.source}: several columns may give the {role}: set --{role}")
    if not found:
        return table, None
    (j,) = found
    for i in np.flatnonzero(~np.isfinite(table.values[:, j]))[:1]:
        raise InputError(f"{table.locate(i, j)} has no value: every row needs its {role}")
    title = table.columns[j] if table.columns else j + 1
    rest = table.take_columns(np.delete(np.arange(width), j))
    return rest.noting(f"column {title!r} gives the {role}"), table.values[:, j]


def _capital_clock(table: Table) -> str | None:
    """T is as often a temperature, so it is the time only if it ticks evenly and has no rival."""
    titles = table.columns or ()
    if "T" not in titles or any(map(_TIME_TITLE.fullmatch, titles)):
        return None
    steps = np.diff(table.values[:, titles.index("T")])
    steps = steps[~(steps < 0)]
    return "T" if len(steps) and steps[0] > 0 and np.allclose(steps, steps[0], atol=0) else None


def _as_numbers(names: Sequence[str]) -> Floats | None:
    try:
        return np.array(names, dtype=float)
    except ValueError:
        return None


def _usual_step(table: Table, clocks: list[Floats]) -> float:
    steps = np.concatenate([np.diff(clock) for clock in clocks])
    usual = np.quantile(steps[steps > 0], 0.5, method="lower") if (steps > 0).any() else 0.0
    if not steps.all() or 2 * (np.abs(steps - usual) <= UNEVEN * usual).sum() < len(steps):
        raise InputError(
            f"{table.source}: time does not advance in even steps: sort the rows, name the right "
            "columns with --run and --time, or give --time none if that column is data"
        )
    return float(usual)


def _paired(
    x: Table, runs: dict[Any, Indices], u: Table, input_runs: dict[Any, Indices]
) -> dict[Any, Indices]:
    """The rows of `u` for each run of `x`."""
    if x.rows and u.rows and len(runs) == 1 and set(u.rows) <= set(x.rows) and len(set(u.rows)) > 1:
        what = f"the rows of {u.source} do not match those of {x.source}"
        order = match(u.rows, x.rows[: len(u.rows)], what=what, remedy="give a row for each step")
        return dict.fromkeys(runs, np.array(order))
    if runs.keys() != input_runs.keys():
        raise InputError(
            f"{x.source} and {u.source} hold different runs ({len(runs)} and {len(input_runs)}): "
            "give both the same run and time columns"
        )
    return input_runs
