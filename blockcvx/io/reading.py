"""Read one matrix from a file of any supported kind."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from scipy import sparse

from blockcvx._utils.text import plain
from blockcvx.errors import InputError, MissingExtraError

from . import arrays, sheets
from .keys import set_keys_aside
from .missing import mark_codes, refuse_codes
from .parsing import read_text
from .table import ReadOptions, Table
from .totals import refuse_totals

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
    return finish(parse(source, options), options)


def parse(source: Source, options: ReadOptions) -> Table:
    """The first half of `read_table`: the numbers, with every other column among the keys."""
    with opening(source) as (path, part):
        kind = Path(path.name.lower().removesuffix(".gz")).suffix
        if kind in _UNSUPPORTED:
            raise InputError(f"{kind} files are not read: save it as .csv, .xlsx or .npy")
        reader = _READERS.get(kind, read_text)
        return replace(reader(path, part, options), source=os.fspath(source))


def finish(parsed: Table, options: ReadOptions, shared: Collection[str] = ()) -> Table:
    """The second half: the data without its keys, checked for numbers that are not samples."""
    with opening(parsed.source):
        table = mark_codes(set_keys_aside(parsed, options, shared), options.missing or ())
        if 0 in table.values.shape:
            raise InputError("the table holds no numbers besides its names: check the file")
        if not (options.trust_values or sparse.issparse(table.values)):
            refuse_totals(table)
            if options.missing is None or len(options.missing):
                refuse_codes(table)
        return table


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
        raise error.in_file(name) from error.__cause__
    except (MissingExtraError, MemoryError):
        raise
    except Exception as error:  # each library has its own errors for a damaged file
        raise InputError(
            plain(f"{name}: cannot be read ({error}): check the file and its extension")
        ) from error
