"""Turn rows of cells, from text or a sheet, into a table."""

from array import array
from collections.abc import Callable, Iterable
from itertools import chain

import numpy as np

from ..errors import InputError
from .cells import Notation, unprotect
from .layout import Layout, Row, find_layout
from .names import set_aside_index
from .table import ReadOptions, Table, count

# The numbers, the cells of each text column, each row's line, and where empty rows stood.
Body = tuple[np.ndarray, list[list[str]], np.ndarray, tuple[int, ...]]
_SAMPLE_ROWS, _SAMPLE_CELLS = 24, 5000


def is_blank(cells: list[str]) -> bool:
    return not any(map(str.strip, cells))


def read_grid(
    rows: Iterable[Row],
    options: ReadOptions,
    decimal: str = ".",
    shortcut: Callable[[Layout], Body | None] = lambda layout: None,
) -> Table:
    """The table in these rows. `shortcut` may read a clean body faster, or decline."""
    codes = frozenset(map(str, options.missing or ()))
    notation = Notation(options.decimal or decimal, options.decimal is not None, codes)
    remaining, head, sample = iter(rows), [], []
    for row in remaining:
        head.append(row)
        if not is_blank(row[1]):
            sample.append(row)
            if len(sample) >= max(_SAMPLE_ROWS, _SAMPLE_CELLS / len(row[1])):
                break
    layout = find_layout(sample, notation, options)
    body = (row for row in chain(head, remaining) if row[0] >= layout.first_line)
    values, texts, lines, gaps = shortcut(layout) or _read_body(body, layout, notation)
    for column in texts:
        if column and column[-1].strip().lower() in ("total", "totals", "sum", "mean", "average"):
            raise InputError(
                f"line {lines[-1]}, {column[-1]!r}, looks like a summary and not a sample: "
                f"rename it, or leave it out with skip_lines=[{lines[-1]}]"
            )
    notes = layout.notes + [f"{count(len(gaps), 'empty row')} skipped"] * bool(gaps)
    columns = tuple(layout.titles[j] for j in layout.numeric) if layout.titles else None
    names = [
        (str(layout.title(j)), tuple(unprotect(cell.strip()) for cell in cells))
        for j, cells in zip(layout.text, texts, strict=True)
    ]
    table = Table(values, columns, notes=tuple(notes), lines=lines, gaps=gaps)
    return set_aside_index(table, names, options)


def _read_body(rows: Iterable[Row], layout: Layout, notation: Notation) -> Body:
    values, lines, gaps = array("d"), array("q"), []
    texts: list[list[str]] = [[] for _ in layout.text]
    width = max(layout.used) + 1
    other = "," if notation.decimal == "." else "."
    unused = [j for j in range(width) if j not in layout.used]
    for line, cells in rows:
        if is_blank(cells):
            gaps.append(len(lines))
            continue
        if len(cells) < width or not is_blank(cells[width:] + [cells[j] for j in unused]):
            raise InputError(
                f"line {line} has {count(len(cells), 'field')}, starting with {cells[0][:40]!r}, "
                f"where the table has {count(len(layout.used), 'column')}: "
                f"correct it, or leave it out with skip_lines=[{line}]"
            )
        try:
            values.extend(notation.numbers([cells[j] for j in layout.numeric]))
        except ValueError:
            for j in layout.numeric:
                if (value := notation.number(cells[j])) is None:
                    raise InputError(
                        f"line {line}, column {layout.title(j)!r}: {cells[j][:40]!r} is not a "
                        f"plain number with the decimal mark {notation.decimal!r}: correct it, "
                        f"or set missing=[{cells[j][:40]!r}], skip_lines=[{line}] or "
                        f"drop_columns=[{layout.title(j) or j + 1!r}]"
                        + (f", or decimal={other!r}" if other in cells[j] else "")
                    ) from None
                values.append(value)
        for j in layout.numeric:
            digits = cells[j].strip().lstrip("+-")
            if 15 < len(digits) < 300 and digits.isdecimal() and int(digits) != float(digits):
                raise InputError(
                    f"line {line}, column {layout.title(j)!r} is {cells[j]}, which a double cannot "
                    "hold: subtract an offset from that column"
                )
        for column, j in zip(texts, layout.text, strict=True):
            column.append(cells[j])
        lines.append(line)
    matrix = np.frombuffer(values).reshape(len(lines), len(layout.numeric))
    return matrix, texts, np.array(lines), tuple(gap for gap in gaps if gap < len(lines))
