"""One array or table of samples, as its variables and its runs."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from blockcvx._utils.arrays import Data, Floats, Indices
from blockcvx._utils.validation import as_real_array, require_numeric_columns
from blockcvx.arguments.labelled import unpack
from blockcvx.arguments.labels import Labels
from blockcvx.arguments.precision import DOUBLE_PRECISION, as_precision, precision_of
from blockcvx.errors import InputError, Option
from blockcvx.sysid.transitions import Names

from .columns import RowOptions, TimeColumn, find_roles, is_default

Trajectories = Data | Sequence[Data]  # one or several, as the user passes them


@dataclass(frozen=True, eq=False)
class Recording:
    """The samples of one or more runs, in the order in which they were given.

    Attributes:
        name: what messages call it.
        values: a column for each variable, with NaN for a missing value.
        precision: the relative rounding of each variable.
        columns: the names of the variables, or None.
        runs: the rows of each run by its label, which is None if nothing tells runs apart.
        time_column: the times of the rows, or None if only their order gives those.
        index: the labels of the rows within a run, or None.
        notes: which columns were taken for the run and the time.
        lines: the line of a file that each row came from, or None.
    """

    name: str
    values: Floats
    precision: Floats
    columns: Names
    runs: dict[Hashable, Indices]
    time_column: TimeColumn | None = None
    index: pd.Index | None = None
    notes: tuple[str, ...] = ()
    lines: Indices | None = None

    @property
    def has_runs(self) -> bool:
        return None not in self.runs

    @cached_property
    def has_default_index(self) -> bool:
        return self.index is not None and is_default(self.index)

    def locate(self, row: int, column: int) -> str:
        """Where an entry is, for a message."""
        if self.columns is None and self.lines is None:
            return f"{self.name}[{row}, {column}]"
        place = f"row {row + 1}" if self.lines is None else f"line {self.lines[row]}"
        if self.time_column is not None and self.lines is None:
            place = f"row {str(self.time_column.key.values[row])!r}"
        title = self.columns[column] if self.columns else column + 1
        return f"{self.name}: {place}, column {title!r}"


def as_recordings(
    name: str, value: Trajectories, options: RowOptions, *, n_runs: int | None = None
) -> list[Recording]:
    """The argument `states` of `identify`, or `inputs` given the number of runs of the states."""
    of_states = n_runs is None
    if hasattr(value, "dims") and hasattr(value, "stack") and getattr(value, "ndim", None) == 3:
        # An xarray of runs × times × variables, whose labels become an index of two levels.
        value = value.stack({"run and time": value.dims[:2]}).T
    if isinstance(value, list | tuple) and len(value):
        depth = 1 + _depth(name, value[0])
    else:
        value = _table_or_array(name, value)
        if isinstance(value, pd.DataFrame):
            return [as_recording(name, value, options, of_states=of_states)]
        depth = value.ndim
    if not 1 <= depth <= 3 or not len(value):
        raise InputError(
            f"{name} is empty or has {depth} dimensions: pass steps × {name}, or a list of those"
        )
    # Several runs of a single input may come as vectors.
    if depth == 3 or (depth == 2 and len(value) == (n_runs or 1) > 1):
        parts = {f"{name}[{k}]": run for k, run in enumerate(value)}
    else:
        parts = {name: value}
    return [
        as_recording(title, _table_or_array(title, part), options, of_states=of_states)
        for title, part in parts.items()
    ]


def as_recording(
    name: str, table: pd.DataFrame | np.ndarray, options: RowOptions, *, of_states: bool
) -> Recording:
    """One table or array of states, or else of inputs."""
    if isinstance(table, np.ndarray):
        return _from_array(name, table, options, of_states)
    if table.columns.dtype.kind == "M" or isinstance(table.columns, pd.PeriodIndex):
        raise InputError(f"the columns of {name} are dates: transpose it to a row for each time")
    if of_states and table.empty:
        raise InputError(f"{name} is empty (shape {table.shape}): pass a row for each time step")
    roles = find_roles(name, table, options, of_states=of_states)
    variables = table if len(roles.data) == table.shape[1] else table.iloc[:, roles.data]
    if table.shape[1] and not len(roles.data):
        raise InputError(
            f"every column of {name} gives the run or the time",
            remedy=["pass ", Option("time", "none"), " if it is data"],
        )
    _require_numbers(name, variables)
    notes = [f"{key} gives the run" for key in roles.run_keys]
    if roles.time_column is not None and (
        roles.time_column.key.title is not None or not roles.time_column.is_counter
    ):
        notes.append(f"{roles.time_column.key} gives the time")
    # pandas 2 fails on a table of integers if it is given a value for missing ones.
    has_missing = variables.isna().any(axis=None)
    values = variables.to_numpy(na_value=np.nan) if has_missing else variables.to_numpy()
    return Recording(
        name=name,
        values=as_real_array(name, values),
        precision=precision_of(variables),
        columns=None if is_default(table.columns) else tuple(map(str, variables.columns)),
        runs=roles.runs,
        time_column=roles.time_column,
        index=roles.index,
        notes=tuple(notes),
    )


def _require_numbers(name: str, variables: pd.DataFrame) -> None:
    """Missing values pass, since they may end a run."""
    others = [j for j, dtype in enumerate(variables.dtypes) if dtype.kind not in "biufc"]
    try:
        for j in others:
            require_numeric_columns(name, variables.iloc[:, [j]].dropna())
    except InputError as error:
        raise InputError(
            *error.text,
            "; or pass ",
            Option("run", "NAME"),
            " if it names the runs, ",
            Option("time", "NAME"),
            " if it gives the time",
        ) from error


def _from_array(name: str, array: np.ndarray, options: RowOptions, of_states: bool) -> Recording:
    matrix = array[:, None] if array.ndim == 1 else array
    if matrix.ndim != 2 or (of_states and not matrix.size):
        raise InputError(f"{name} is empty or has shape {array.shape}: pass a row for each step")
    if of_states and {options.run, options.time} - {None, "none"}:
        return as_recording(name, pd.DataFrame(matrix), options, of_states=True)
    return Recording(
        name=name,
        values=as_real_array(name, matrix),
        precision=as_precision(None, matrix, matrix.shape[1]),
        columns=None,
        runs={None: np.arange(len(matrix))},
    )


def _depth(name: str, value: Data) -> int:
    """The number of dimensions of a list's first item."""
    if hasattr(value, "ndim"):
        return value.ndim
    return _table_or_array(name, value).ndim


def _table_or_array(name: str, value: Data) -> pd.DataFrame | np.ndarray:
    """A DataFrame if the value has labels. The numbers keep their type, for its precision."""
    table = unpack(value)
    if isinstance(table.values, pd.DataFrame):
        return table.values
    if table.rows is None:
        doubles = as_real_array(name, table.values)
        is_narrower = (precision_of(table.values) > DOUBLE_PRECISION).all()
        return doubles.astype(table.values.dtype) if is_narrower else doubles
    frame = pd.DataFrame(table.values)
    frame.index = _as_index(table.rows, len(frame))
    frame.columns = _as_index(table.columns, frame.shape[1])
    return frame


def _as_index(labels: Labels | None, length: int) -> pd.Index:
    if labels is None or labels.is_default:
        return pd.RangeIndex(length)
    return labels.values if isinstance(labels.values, pd.Index) else pd.Index(labels.values)
