"""Read a second file on the same samples. No choice made for the first may cost it data."""

from contextlib import suppress
from dataclasses import replace

from scipy import sparse

from ..errors import InputError
from .names import as_names, fold, is_numbering
from .reading import Source, names_an_option, read_table
from .table import AmbiguousError, ReadOptions, Table, UnknownColumnError

FOR_Y = " (in y_options)"  # ends a message whose remedy is for the second file


def read_both(
    x: Source, x_options: ReadOptions, y: Source, options: ReadOptions
) -> tuple[Table, Table]:
    """Both tables. A column to drop that the first file lacks is looked for in the second."""
    try:
        X = read_table(x, x_options)
    except UnknownColumnError as error:
        if not error.key or error.key.isdecimal():
            raise
        rest = [key for key in x_options.drop_columns if key != error.key]
        moved = replace(options, drop_columns=[*options.drop_columns, error.key])
        try:
            return read_both(x, replace(x_options, drop_columns=rest), y, moved)
        except UnknownColumnError as second:
            raise (error if second.key == error.key else second) from None
    return X, read_beside(X, x_options, y, options)


def read_beside(X: Table, x_options: ReadOptions, source: Source, options: ReadOptions) -> Table:
    """The second table, given the first and the options that it was read with."""
    if options.missing is None:
        options = replace(options, missing=x_options.missing)
    try:
        Y = _read_with_hints(source, options, x_options)
        if options.row_names is None and _repeats_row_names(X, Y, bool(x_options.row_names)):
            Y = _read_with_hints(source, replace(options, row_names=True), x_options)
    except InputError as error:
        if names_an_option(error):
            error.args = (f"{error}{FOR_Y}",)
        raise
    for name in set(x_options.drop_columns).intersection(Y.columns or ()):
        Y = Y.noting(f"column {name!r} is left out of the first file only")
    return Y


def _read_with_hints(source: Source, options: ReadOptions, other: ReadOptions) -> Table:
    try:
        return read_table(source, options)
    except InputError:
        # Files that were saved alike need the same help.
        hints = {
            name: getattr(other, name)
            for name in ("header", "separator", "decimal", "skip_lines")
            if getattr(options, name) in (None, ())
        }
        named = [key for key in other.drop_columns if not str(key).isdecimal()]
        hinted = replace(options, **hints, drop_columns=options.drop_columns or named or ())
        for attempt in (replace(hinted, drop_columns=options.drop_columns), hinted):
            if attempt != options:
                with suppress(InputError):
                    return read_table(source, attempt)
        raise


def _repeats_row_names(X: Table, Y: Table, stated: bool) -> bool:
    """Whether the first column of Y holds the sample codes that name the rows of X."""
    if not X.rows or Y.rows or Y.values.shape[1] == 1 or sparse.issparse(Y.values):
        return False
    if Y.columns and X.row_title and fold(Y.columns[0]) == fold(X.row_title):
        return True
    shared = set(as_names(Y.values[:, 0])).intersection(X.rows)
    if 10 * len(shared) >= 9 * len(X.rows) and (stated or not is_numbering(X.rows)):
        raise AmbiguousError(
            f"{Y.source}: the first column may name the rows, as in {X.source}, or be data: "
            "set row_names=True or row_names=False"
        )
    return False
