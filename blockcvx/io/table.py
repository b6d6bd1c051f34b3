"""What a read takes and what it gives."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..errors import InputError
from ..text import plain

Names = tuple[str, ...]


class AmbiguousError(InputError):
    """A file has two readings, and an option must choose between them."""


class UnknownColumnError(InputError):
    """A column was asked for that the file lacks."""

    key: str


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Choices for files that are ambiguous. `None` leaves a choice to the reader.

    Attributes:
        header: Whether the first row holds column names.
        row_names: Whether the first column holds row names. With False every column is data.
        separator: One character, where a space stands for any run of spaces and tabs.
        decimal: "." or ",". The other mark may then group thousands.
        missing: Codes for a missing value besides NA and the like, such as `[-999]`.
            With `[]`, every number is taken as it stands.
        skip_lines: Lines or sheet rows to ignore, counted from 1.
        drop_columns: Columns to ignore, by name or by position counted from 1.
    """

    header: bool | None = None
    row_names: bool | None = None
    separator: str | None = None
    decimal: str | None = None
    missing: Sequence[str | float] | None = None
    skip_lines: Sequence[int] = ()
    drop_columns: Sequence[str | int] = ()

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"decimal is {self.decimal!r}: give '.' or ','")
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise InputError(f"separator is {self.separator!r}: give one character, such as ';'")
        for name in ("missing", "skip_lines", "drop_columns"):
            if isinstance(value := getattr(self, name), str | int | float):
                object.__setattr__(self, name, (value,))


@dataclass(frozen=True, eq=False)
class Table:
    """A matrix with the names that its file gave it. It prints as one line on what was read.

    Attributes:
        values: A 2-D array, memory map or sparse array, with NaN for a missing value.
        columns: The column names, or None.
        rows: The row names, or None.
        source: The file, with its variable or sheet.
        notes: What the reader decided.
        lines: The line of the file that each row came from, or None.
        gaps: For each empty row that was skipped inside the table, how many rows precede it.
        row_title: The title of the column that named the rows, or None.
    """

    values: Any
    columns: Names | None = None
    rows: Names | None = None
    source: str = ""
    notes: Names = ()
    lines: np.ndarray | None = None
    gaps: tuple[int, ...] = ()
    row_title: str | None = None

    def __str__(self) -> str:
        size = f"{count(self.values.shape[0], 'row')} × {count(self.values.shape[1], 'column')}"
        notes = f" ({'; '.join(self.notes)})" if self.notes else ""
        return plain(f"{self.source}: {size}{notes}")

    def noting(self, note: str) -> "Table":
        """This table with one more note."""
        return replace(self, notes=(*self.notes, note))

    def take_rows(self, index: Any) -> "Table":
        """The rows at these positions."""
        lines = None if self.lines is None else self.lines[index]
        return replace(
            self, values=self.values[index], rows=_take(self.rows, index), lines=lines, gaps=()
        )

    def take_columns(self, index: Any) -> "Table":
        """The columns at these positions."""
        return replace(self, values=self.values[:, index], columns=_take(self.columns, index))

    def locate(self, row: int, column: int) -> str:
        """Where an entry is, for a message."""
        place = f"row {row + 1}" if self.rows is None else f"row {self.rows[row]!r}"
        if self.lines is not None and self.lines[row]:
            place += f" (line {self.lines[row]})"
        name = self.columns[column] if self.columns else int(column) + 1
        return plain(f"{self.source}: {place}, column {name!r}")


def _take(names: Names | None, index: Any) -> Names | None:
    return None if names is None else tuple(names[i] for i in index)


def count(number: int, noun: str) -> str:
    """A number with its noun, such as "1 row" or "2 rows"."""
    return f"{number} {noun}{'' if number == 1 else 's'}"
