"""Load complete data for a regression: X and Y with their rows paired."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from blockcvx._utils.arrays import Indices, as_dense
from blockcvx._utils.text import printable
from blockcvx.arguments.labels import Labels, fold, is_numbering, match, pair
from blockcvx.errors import InputError, Option

from .atomic import File
from .keys import UNTITLED
from .missing import complete_rows
from .reading import read_table
from .second_file import read_both
from .table import ReadOptions, Table, split_columns


@dataclass(frozen=True)
class Data:
    r"""What `load_data` gives. It prints as a line on what was read from each file.

    Attributes:
        X, Y: The predictors and the responses, finite and with their rows paired.

    Example:
        >>> from pathlib import Path
        >>> from blockcvx.io import load_data
        >>> _ = Path("all.csv").write_text("a,b,y\n1,2,3\n4,5,7\n")
        >>> print(load_data("all.csv", targets=["y"]))
        X from all.csv: 2 rows × 2 columns (header; separated by commas)
        Y from all.csv: 2 rows × 1 column (target columns 'y')
    """

    X: Table
    Y: Table

    @printable
    def __str__(self) -> str:
        return f"X from {self.X}\nY from {self.Y}"


def load_table(
    source: File, *, options: ReadOptions | None = None, drop_missing: bool = False
) -> Table:
    r"""Read one matrix whose values must all be finite.

    Args:
        source, options: As for `read_table`.
        drop_missing: Drop the rows that have a missing value, instead of raising.

    Returns:
        The complete rows.

    Example:
        >>> from pathlib import Path
        >>> from blockcvx.io import load_table
        >>> _ = Path("X.csv").write_text("a,b\n1,2\n3,NA\n5,6\n")
        >>> load_table("X.csv", drop_missing=True).values.tolist()
        [[1.0, 2.0], [5.0, 6.0]]
    """
    return complete_rows([read_table(source, options)], drop_missing)[0]


def load_data(
    x: File,
    y: File | None = None,
    *,
    targets: Sequence[str | int] = (),
    options: ReadOptions | None = None,
    y_options: ReadOptions | None = None,
    drop_missing: bool = False,
    match_rows: bool = True,
) -> Data:
    r"""Load X and Y from two files, or from one table and its target columns.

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

    Returns:
        The two tables, whose `values` and `columns` go into a `Problem`.

    Example:
        >>> from pathlib import Path
        >>> from blockcvx.io import load_data
        >>> _ = Path("X.csv").write_text("id,dose\nann,1\nbo,2\n")
        >>> _ = Path("Y.csv").write_text("id,y\nbo,20\nann,10\n")
        >>> data = load_data("X.csv", "Y.csv")
        >>> data.Y.rows, data.Y.values.tolist()
        (('ann', 'bo'), [[10.0], [20.0]])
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
    Y = replace(Y, values=as_dense(Y.values))
    return Data(*complete_rows([X, Y], drop_missing))


def _pair(X: Table, Y: Table, match_rows: bool) -> tuple[Table, Table]:
    """Both tables, with a sample in the same row of each."""
    height = X.values.shape[0]
    if Y.values.shape == (1, height) and height > 1:
        Y = Y.transposed().noting("one row read as a column")
    if match_rows and (order := _order(X, Y)) is not None:
        return X, Y.take_rows(order).noting("rows matched to X by name")
    if height != Y.values.shape[0] or (X.gaps and Y.gaps and X.gaps != Y.gaps):
        # An empty line is how a spreadsheet saves a missing value in a single column.
        if height + len(X.gaps) != Y.values.shape[0] + len(Y.gaps):
            raise InputError(
                f"X and Y need one row for each sample, but read {X} and {Y}: "
                "check both files, and that no option meant for Y was given for X"
            )
        X = _restore_gaps(X)
        Y = _restore_gaps(Y)
    return X, Y.noting("rows paired by position") if X.rows or Y.rows else Y


def _order(X: Table, Y: Table) -> Indices | None:
    """The row of Y for each row of X, or None if they pair by position."""
    try:
        return _match_keys(X, Y)
    except InputError as error:
        raise InputError(
            *error.text,
            ", keep them as data with ",
            Option("row_names", False),
            ", or pair rows by position with ",
            Option("match_rows", False),
        ) from None


def _match_keys(X: Table, Y: Table) -> Indices | None:
    """By the keys that both tables have, or else by their row names."""
    what = f"the rows of {Y.source} do not match those of {X.source}"
    remedy = "correct the names"
    in_y = {fold(title): names for title, names in Y.keys.items() if not UNTITLED.fullmatch(title)}
    shared = [(in_y[fold(title)], names) for title, names in X.keys.items() if fold(title) in in_y]
    for given, wanted in shared:
        if len(shared) == 1 or len(set(wanted)) == len(wanted):
            return match(given, wanted, what=what, remedy=remedy)
    if shared:  # no key is distinct by itself, as with firms and years
        sides = zip(*shared, strict=True)
        joined = ([", ".join(row) for row in zip(*side, strict=True)] for side in sides)
        return match(*joined, what=what, remedy=remedy)
    return pair(_labels(Y), _labels(X), what=what, remedy=remedy)


def _labels(table: Table) -> Labels | None:
    if table.rows is None:
        counted = Labels(range(table.values.shape[0]), is_default=True)
        return counted if table.has_default_index else None
    is_untitled = bool(UNTITLED.fullmatch(table.row_title or ""))
    return Labels(table.rows, is_default=is_untitled and is_numbering(table.rows))


def _restore_gaps(table: Table) -> Table:
    """The table with a row of missing values for each empty row that was skipped."""
    if not table.gaps or table.lines is None:
        return table
    rows = table.rows and tuple(np.insert(np.array(table.rows, object), table.gaps, ""))
    values = np.insert(table.values, table.gaps, np.nan, axis=0)
    lines = np.insert(table.lines, table.gaps, 0)
    return replace(table, values=values, rows=rows, lines=lines, keys={})
