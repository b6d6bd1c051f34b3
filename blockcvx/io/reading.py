"""Read one matrix from a file of any supported kind."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
from scipy import sparse

from ..errors import InputError, MissingExtraError
from ..text import plain
from . import arrays, sheets
from .cells import Notation
from .table import AmbiguousError, ReadOptions, Table
from .text import Text

Source = str | os.PathLike[str]
WORKBOOKS = (".xlsx", ".xlsm")
_READERS = {
    ".npy": arrays.read_npy,
    ".npz": arrays.read_npz,
    ".mat": arrays.read_mat,
    ".mtx": arrays.read_matrix_market,
    ".mm": arrays.read_matrix_market,
    ".parquet": sheets.read_parquet,
    ".pq": sheets.read_parquet,
} | dict.fromkeys(WORKBOOKS, sheets.read_xlsx)
_WITH_PARTS = (".npz", ".mat", *WORKBOOKS)
_UNSUPPORTED = (".xls", ".ods", ".pkl", ".pickle", ".rds", ".rdata", ".h5", ".json", ".zip")


def read_table(source: Source, options: ReadOptions | None = None) -> Table:
    """Read one numeric matrix and its names, with NaN for each missing value.

    Args:
        source: A file, whose extension gives its kind; an unknown one means delimited text.
            `file.mat:X`, `file.npz:X` and `file.xlsx:Sheet2` choose a part of a file.
        options: Choices for an ambiguous file.
    """
    options = options or ReadOptions()
    with opening(source) as (path, part):
        kind = Path(path.name.lower().removesuffix(".gz")).suffix
        if kind in _UNSUPPORTED:
            raise InputError(f"{kind} files are not read: save it as .csv, .xlsx or .npy")
        reader = _READERS.get(kind)
        table = reader(path, part, options) if reader else Text(path, options).read()
        if 0 in table.values.shape:
            raise InputError("the table holds no numbers besides its names: check the file")
        return replace(_mark_missing(table, options), source=os.fspath(source))


@contextmanager
def opening(source: Source) -> Iterator[tuple[Path, str | None]]:
    """Yield the file and the part that `source` names, and put the source in every error."""
    name = os.fspath(source)
    file, _, part = name.rpartition(":")
    whole = os.path.exists(name) or not file.lower().endswith(_WITH_PARTS)
    path = Path(name if whole else file)
    try:
        if not path.exists() or path.is_dir():
            raise InputError("there is no such file: check the name and the folder")
        yield path, None if whole else part or None
    except InputError as error:
        error.args = (plain(f"{name}: {error}"),)
        raise
    except (MissingExtraError, MemoryError):
        raise
    except Exception as error:  # each library has its own errors for a damaged file
        raise InputError(
            plain(f"{name}: cannot be read ({error}): check the file and its extension")
        ) from error


def names_an_option(error: InputError) -> bool:
    """Whether the remedy for an error is one of the `ReadOptions`."""
    return any(f" {field.name}=" in str(error) for field in fields(ReadOptions))


def _mark_missing(table: Table, options: ReadOptions) -> Table:
    values = table.values
    if options.missing is None:
        if table.lines is not None:
            _refuse_missing_code(values)
        return table
    numbers = (Notation().number(str(code).replace(",", ".")) for code in options.missing)
    codes = [code for code in numbers if code is not None]
    if not codes:
        return table
    values = values.astype(float)
    entries = values.data if sparse.issparse(values) else values
    entries[np.isin(entries, codes)] = np.nan
    return replace(table, values=values)


def _refuse_missing_code(values: np.ndarray) -> None:
    """Stop at a value such as -999 that lies far below all the others."""
    low = np.fmin.reduce(values, axis=None)
    if not re.fullmatch(r"-(99+|[1-9]00+)\.0", str(low)):
        return
    coded = values == low
    others = values[~coded]
    if (low % 100 or coded.sum() > 2) and others.size and not np.any(others < low / 4):
        raise AmbiguousError(
            f"{low:.0f} fills {coded.sum()} of the cells, far below every other value, and may "
            f"mean a missing value: set missing=[{low:.0f}], or missing=[] if it is a number"
        )
