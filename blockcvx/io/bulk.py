"""The body of a large delimited file, converted by Arrow, which is quick and rounds correctly."""

import numpy as np

from ..doubles import LARGEST_EXACT_INTEGER
from .layout import Layout

_NULLS = ["", "NA", "N/A", "#N/A", "NULL", "null", "?"]
_BLOCK_BYTES = 1 << 20  # for each 200 columns: small enough for the cache, yet hundreds of rows


def read_columns(
    body: memoryview, layout: Layout, separator: str, decimal: str
) -> tuple[np.ndarray, list[list[str]]] | None:
    """The numbers and the text columns of UTF-8 rows, or None if a row needs a closer look."""
    import pyarrow as pa
    from pyarrow import csv

    types = {f"f{j}": pa.float64() for j in layout.numeric}
    types |= {f"f{j}": pa.string() for j in layout.text}
    block = min(_BLOCK_BYTES * (1 + len(layout.used) // 200), 1 << 28)
    try:
        table = csv.read_csv(
            pa.py_buffer(body),
            csv.ReadOptions(autogenerate_column_names=True, block_size=block),
            csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            csv.ConvertOptions(column_types=types, decimal_point=decimal, null_values=_NULLS),
        )
    except pa.ArrowInvalid:
        return None
    columns = table.columns
    strays = (column for j, column in enumerate(columns) if j not in layout.used)
    if len(columns) <= max(layout.used) or any(c.null_count < len(c) for c in strays):
        return None
    # In Arrow's own order, so that each number is copied once.
    values = np.empty((table.num_rows, len(layout.numeric)), order="F")
    for target, j in zip(values.T, layout.numeric, strict=True):
        column = columns[j].fill_null(np.nan) if columns[j].null_count else columns[j]
        np.concatenate([np.from_dlpack(chunk) for chunk in column.chunks], out=target)
    if all(columns[j].null_count for j in layout.numeric) and np.isnan(values).all(axis=1).any():
        return None  # an empty row
    if (
        (values[:, (np.abs(values) >= LARGEST_EXACT_INTEGER).any(axis=0)] % 1 == 0)
        .all(axis=0)
        .any()
    ):
        return None  # a whole number may have been rounded
    return values, [columns[j].to_pylist() for j in layout.text]
