"""Excel workbooks and Parquet files."""

import warnings
from contextlib import closing
from pathlib import Path

import numpy as np

from ..doubles import find_rounding
from ..errors import InputError, import_extra
from .arrays import choose
from .grid import read_grid
from .layout import Row
from .names import find_columns, set_aside_index
from .table import ReadOptions, Table


def sheet_rows(path: Path, part: str | None, options: ReadOptions) -> list[Row]:
    """The cells of a sheet as text, which for a double loses nothing."""
    openpyxl = import_extra("openpyxl", "files")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # about styles, which we do not read
        with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # some writers state a wrong size
            # A sheet of notes, with one cell a row and no numbers, is no rival to a table.
            tables = [s.title for s in book.worksheets if not part and any(map(_is_row, s.values))]
            sheet = book[choose(tables or book.sheetnames, part, "sheet", path)]
            rows = [[_spell(cell, options.decimal) for cell in row] for row in sheet.values]
    width = max(map(len, rows), default=0)
    return [
        (line, cells + [""] * (width - len(cells)))
        for line, cells in enumerate(rows, 1)
        if line not in options.skip_lines
    ]


def _spell(cell: object, decimal: str | None) -> str:
    if isinstance(cell, float):  # or a stated decimal comma would make 1.234 a thousand
        return str(cell).replace(".", decimal or ".")
    return "" if cell is None else str(cell)


def _is_row(cells: tuple[object, ...]) -> bool:
    filled = [cell for cell in cells if cell is not None]
    return len(filled) > 1 or any(isinstance(cell, int | float) for cell in filled)


def read_xlsx(path: Path, part: str | None, options: ReadOptions) -> Table:
    return read_grid(sheet_rows(path, part, options), options)


def read_parquet(path: Path, part: str | None, options: ReadOptions) -> Table:
    import pandas as pd

    frame = pd.read_parquet(path)
    titles = [str(title) for title in frame.columns]
    dropped = find_columns(titles, len(titles), options.drop_columns)
    kept = [j for j in range(len(titles)) if j not in dropped]
    kinds = [pd.api.types.infer_dtype(frame.iloc[:, j]) for j in range(len(titles))]
    numeric = [j for j in kept if kinds[j] in ("floating", "integer", "boolean", "decimal")]
    texts = [(titles[j], tuple(map(str, frame.iloc[:, j]))) for j in sorted({*kept} - {*numeric})]
    if not texts and not frame.index.equals(pd.RangeIndex(len(frame))):
        texts = [("index", tuple(map(str, frame.index)))]
    for j in numeric:
        if kinds[j] == "integer" and (found := find_rounding(titles[j], frame.iloc[:, j].dropna())):
            raise InputError(f"{found}: subtract an offset, or save doubles")
    values = frame.iloc[:, numeric].to_numpy(float, na_value=np.nan, copy=True)
    return set_aside_index(Table(values, tuple(titles[j] for j in numeric)), texts, options)
