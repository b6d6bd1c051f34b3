"""Excel workbooks and Parquet files."""

import warnings
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd

from blockcvx.arguments.precision import precision_of
from blockcvx.errors import import_extra

from .arrays import choose_part
from .keys import long_integers_as_keys
from .parsing import parse_lines
from .table import ReadOptions, Table, find_columns
from .text import Lines


def sheet_lines(path: Path, part: str | None, options: ReadOptions) -> Lines:
    """The rows of a sheet as tab-separated lines, which for a double loses nothing."""
    openpyxl = import_extra("openpyxl", "files")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # about styles, which we do not read
        with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # some writers state a wrong size
            # A sheet of notes, with one cell a row and no numbers, is no rival to a table.
            tables = [s.title for s in book.worksheets if not part and any(map(_is_row, s.values))]
            sheet = book[choose_part(tables or book.sheetnames, part, "sheet", path)]
            rows = [[_as_field(cell, options.decimal) for cell in row] for row in sheet.values]
    width = max(map(len, rows), default=0)
    return {
        number: "\t".join(cells + [""] * (width - len(cells)))
        for number, cells in enumerate(rows, 1)
        if number not in options.skip_lines
    }


def _as_field(cell: object, decimal: str | None) -> str:
    if isinstance(cell, float):  # or a stated decimal comma would make 1.234 a thousand
        return str(cell).replace(".", decimal or ".")
    return '"' + cell.replace('"', '""') + '"' if isinstance(cell, str) else _as_text(cell)


def _as_text(cell: object) -> str:
    """A cell as a CSV file would have it: a date without its midnight."""
    return "" if pd.isna(cell) is True else str(cell).removesuffix(" 00:00:00")


def _is_row(cells: tuple[object, ...]) -> bool:
    filled = [cell for cell in cells if cell is not None]
    return len(filled) > 1 or any(isinstance(cell, int | float) for cell in filled)


def read_xlsx(path: Path, part: str | None, options: ReadOptions) -> Table:
    return parse_lines(sheet_lines(path, part, options), "\t", options, notes=[])


def read_parquet(path: Path, part: str | None, options: ReadOptions) -> Table:
    from pyarrow import parquet

    stored = parquet.read_table(path)
    frame = stored.to_pandas(integer_object_nulls=True)
    has_index = bool((stored.schema.pandas_metadata or {}).get("index_columns"))
    is_default = frame.index.name is None and frame.index.equals(pd.RangeIndex(len(frame)))
    lines = np.setdiff1d(np.arange(1, len(frame) + 1), options.skip_lines)
    frame = frame.iloc[lines - 1] if options.skip_lines else frame
    levels = [] if is_default else map(frame.index.get_level_values, range(frame.index.nlevels))
    texts = {str(level.name or ""): tuple(map(_as_text, level)) for level in levels}
    titles = [str(title) for title in frame.columns]
    dropped = find_columns(titles, len(titles), options.drop_columns)
    kept = [j for j in range(len(titles)) if j not in dropped]
    first = kept[:1] if options.row_names and not texts else []
    stated = next(iter([*texts, *(titles[j] for j in first)]), None)
    places = {title: k for k, title in enumerate(texts)}
    numeric: list[int] = []
    for j in kept:
        kind = pd.api.types.infer_dtype(frame.iloc[:, j])
        if kind in ("floating", "integer", "boolean", "decimal") and j not in first:
            numeric.append(j)
        else:
            places[titles[j]] = len(texts) + len(numeric)
            texts[titles[j]] = tuple(map(_as_text, frame.iloc[:, j]))
    numbers = frame.iloc[:, numeric]
    values = numbers.to_numpy(float, na_value=np.nan, copy=True)
    table = Table(
        values,
        columns=tuple(titles[j] for j in numeric),
        lines=lines,
        row_title=stated,
        keys=texts,
        key_places=places,
        has_default_index=has_index and is_default,
        precision=precision_of(numbers),
    )
    return long_integers_as_keys(table, lambda columns: (numbers.iloc[:, j] for j in columns))
