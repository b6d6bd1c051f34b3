"""Load complete data for a regression: X and Y with their rows paired."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from ..errors import InputError
from .names import is_numbering, match_names, split_columns
from .reading import Source, read_table
from .second_file import FOR_Y, read_both
from .table import ReadOptions, Table, count

_CHUNK_CELLS = 1 << 22


@dataclass(frozen=True)
class Data:
    """Predictors and responses, finite and with their rows paired. Prints what was read."""

    X: Table
    Y: Table

    def __str__(self) -> str:
        return f"X from {self.X}\nY from {self.Y}"


def load_table(
    source: Source, *, options: ReadOptions | None = None, drop_missing: bool = False
) -> Table:
    """Read one matrix whose values must all be finite."""
    return _complete([read_table(source, options)], drop_missing)[0]


def load_data(
    x: Source,
    y: Source | None = None,
    *,
    targets: Sequence[str | int] = (),
    options: ReadOptions | None = None,
    y_options: ReadOptions | None = None,
    drop_missing: bool = False,
    match_rows: bool = True,
) -> Data:
    """Load X and Y from two files, or from one table and its target columns.

    Args:
        x: The predictors, or the whole table.
        y: The responses.
        targets: In place of `y`, columns of `x` by name or by position among its data, from 1.
        options: Choices for `x`. Its missing codes hold for `y` too. The others, but for
            `row_names`, are tried on `y` if it cannot be read without them, and a column
            to drop that `x` lacks is looked for in `y`.
        y_options: Choices for `y`.
        drop_missing: Drop the rows in which X or Y has a missing value, instead of raising.
        match_rows: When both files name their rows, put Y in the order of X's names.
    """
    targets = [targets] if isinstance(targets, str | int) else list(targets)
    if (y is None) == (not targets):
        raise InputError("give the responses once: as a Y file or as target columns")
    options = options or ReadOptions()
    if y is None and y_options not in (None, ReadOptions()):
        raise InputError("there are options for a Y file, but only one table: leave them out")
    if y is None:
        X, Y = split_columns(read_table(x, options), targets, "target")
    else:
        X, Y = _pair(*read_both(x, options, y, y_options or ReadOptions()), match_rows)
    if sparse.issparse(Y.values):
        Y = replace(Y, values=Y.values.toarray())
    return Data(*_complete([X, Y], drop_missing))


def _pair(X: Table, Y: Table, match_rows: bool) -> tuple[Table, Table]:
    if match_rows and X.rows and Y.rows and not _only_numbered(X.rows, Y.rows):
        what = f"the rows of {Y.source} do not match those of {X.source}"
        remedy = "correct the names, or pair rows by position with match_rows=False"
        order = match_names(Y.rows, X.rows, what, remedy)
        return X, Y.take_rows(order).noting("rows matched to X by name")
    height = X.values.shape[0]
    if Y.values.shape == (1, height) and height > 1:
        turned = Table(Y.values.T, Y.rows, Y.columns, Y.source, Y.notes)
        return _pair(X, turned.noting("one row read as a column"), match_rows)
    if height != Y.values.shape[0] or (X.gaps and Y.gaps and X.gaps != Y.gaps):
        # An empty line is how a spreadsheet saves a missing value in a single column.
        if height + len(X.gaps) != Y.values.shape[0] + len(Y.gaps):
            raise InputError(
                f"X and Y need one row for each sample, but read {X} and {Y}: "
                "check both files, and that no option meant for Y was given for X"
            )
        X, Y = _restore_gaps(X), _restore_gaps(Y)
    return X, Y.noting("rows paired by position") if X.rows or Y.rows else Y


def _only_numbered(first: Sequence[str], second: Sequence[str]) -> bool:
    """Whether one list just counts its rows, and the other is no selection of such numbers."""
    return any(
        is_numbering(a) and (is_numbering(b) or not any(map(str.isdecimal, b)))
        for a, b in ((first, second), (second, first))
    )


def _restore_gaps(table: Table) -> Table:
    if not table.gaps or table.lines is None:
        return table
    rows = table.rows and tuple(np.insert(np.array(table.rows, object), table.gaps, ""))
    values = np.insert(table.values, table.gaps, np.nan, axis=0)
    return replace(table, values=values, rows=rows, lines=np.insert(table.lines, table.gaps, 0))


def _complete(tables: list[Table], drop_missing: bool) -> list[Table]:
    keep = np.ones(tables[0].values.shape[0], bool)
    for table in tables:
        rows, columns, values = _not_finite(table)
        for k in np.flatnonzero(np.isinf(values))[:1]:
            raise InputError(f"{table.locate(rows[k], columns[k])} is {values[k]}: correct it")
        if len(rows) and not drop_missing:
            raise InputError(
                f"{table.locate(rows[0], columns[0])} has no value "
                f"({count(len(rows), 'missing value')} in {count(len(np.unique(rows)), 'row')}): "
                "fill them in, or drop those rows with drop_missing=True"
            )
        keep[rows] = False
        if not keep.any():
            worst = np.bincount(columns).argmax()
            name = table.columns[worst] if table.columns else int(worst) + 1 + bool(table.rows)
            raise InputError(
                f"{table.source}: no row is complete, and column {name!r} lacks the most values: "
                f"leave it out with drop_columns=[{name!r}]"
                + FOR_Y
                * (table.source != tables[0].source)
            )
    if keep.all():
        return tables
    note = f"{count(int((~keep).sum()), 'row')} with missing values dropped"
    return [table.take_rows(np.flatnonzero(keep)).noting(note) for table in tables]


def _not_finite(table: Table) -> tuple[np.ndarray, ...]:
    """The rows, columns and values of such entries, without loading a memory map whole."""
    if sparse.issparse(table.values):
        entries = table.values.tocoo()
        bad = ~np.isfinite(entries.data)
        return entries.row[bad], entries.col[bad], entries.data[bad]
    height, width = table.values.shape
    step, found = max(1, _CHUNK_CELLS // width), [np.empty(0, int)]
    for start in range(0, height, step):
        bad = ~np.isfinite(table.values[start : start + step])
        found.append(start * width + np.flatnonzero(bad))
    rows, columns = np.divmod(np.concatenate(found), width)
    return rows, columns, table.values[rows, columns]
