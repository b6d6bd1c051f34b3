"""Find the header, the data rows and the text columns in the first rows of a grid of cells."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

from ..errors import InputError
from .cells import Notation, unprotect
from .names import find_columns, is_index_title
from .table import AmbiguousError, ReadOptions, count

Row = tuple[int, list[str]]  # a line number and its cells
_REMARKS = re.compile(r"(remark|comment|note|description)s?", re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    """Where things are. Columns are positions in a row of the file."""

    first_line: int
    titles: list[str] | None
    numeric: list[int]
    text: list[int]
    used: frozenset[int]
    notes: list[str]

    def title(self, column: int) -> str | int:
        return self.titles[column] if self.titles else column + 1


def find_layout(sample: list[Row], notation: Notation, options: ReadOptions) -> Layout:
    """The layout of a table that starts with these rows, none of them empty."""
    if not sample:
        raise InputError("the file is empty: save the table again")
    width = Counter(len(cells) for _, cells in sample[len(sample) // 2 :]).most_common(1)[0][0]
    grid = [[c.strip() for c in cells] + [""] * (width - len(cells)) for _, cells in sample]
    late = grid[len(grid) // 2 :][-12:]
    filled = [j for j in range(width) if any(row[j] for row in late)]
    numeric = [j for j in filled if not _mostly_text([row[j] for row in late], notation)]
    if not numeric:
        line, cells = sample[-1]
        raise InputError(
            f"found no rows of numbers (line {line} starts with {cells[0][:40]!r}): "
            "check that the table has data below its header, or set separator=';' or the like"
        )
    top = _first_row(sample, grid, numeric, notation)
    line, first, body = sample[top][0], grid[top], grid[top + 1 :]
    # R's write.table puts no title above the row names.
    short = len(sample[top][1]) == width - 1 and any(row[width - 1] for row in body)
    if short and all(notation.is_text(cell) for cell in sample[top][1]):
        first = ["", *first[:-1]]
    header = options.header
    if header is None:
        header = _is_header(line, first, body, numeric, notation)
    if header and not body:
        raise InputError("the table has a header and no data rows: save it again")
    if not header:
        first, body = grid[top], grid[top:]
    elif (
        options.header is None
        and all(notation.is_text(body[0][j]) or body[0][j] in ("", "-") for j in numeric)
        and any(body[0][j] for j in numeric)
    ):
        second = sample[top + 1][0]
        raise AmbiguousError(
            f"lines {line} and {second} both look like headers, as with a title or a row of "
            f"units: leave one out with skip_lines=[{line}] or skip_lines=[{second}]"
        )
    width = max(width, len(first))
    first, *body = (row + [""] * (width - len(row)) for row in (first, *body))
    used = [j for j in range(width) if first[j] or any(row[j] for row in body)]
    titles = [unprotect(cell) for cell in first] if header else None
    dropped = find_columns(titles, width, options.drop_columns)
    kept = [j for j in used if j not in dropped]
    others = sorted(set(kept).difference(numeric))
    remarks = [j for j in others if header and _REMARKS.fullmatch(first[j])]
    kept = [j for j in kept if j not in remarks]
    text = [j for j in others if j in kept and _mostly_text([r[j] for r in body], notation)]
    if options.row_names is False:
        text = []
    elif options.row_names or (header and kept and first[kept[0]].lower() == "name"):
        text = sorted({*kept[:1], *text})
    notes = ["header" if header else "no header"]
    notes += [f"column {first[j]!r} skipped" for j in remarks]
    if empty := used[-1] - used[0] + 1 - len(used):
        notes.append(f"{count(empty, 'empty column')} skipped")
    notes += [f"line {number} skipped" for number in options.skip_lines]
    if top:
        notes.append(f"text above line {line} skipped")
    numeric = [j for j in kept if j not in text]
    return Layout(sample[top + header][0], titles, numeric, text, frozenset(used), notes)


def _mostly_text(cells: list[str], notation: Notation) -> bool:
    present = [cell for cell in cells if cell]
    with suppress(ValueError):
        notation.numbers(present)
        return False
    # One stray word among numbers is a fault to report, and must not turn data into names.
    texts = sum(map(notation.is_text, present))
    return 2 * texts > len(present)


def _first_row(
    sample: list[Row], grid: list[list[str]], numeric: list[int], notation: Notation
) -> int:
    """The index of the header, or of the first data row: what is above it is a title."""

    def is_data(row: list[str]) -> bool:
        return any(row[j] and not notation.is_text(row[j]) for j in numeric)

    def is_full(row: list[str]) -> bool:
        return all(row[j] for j in numeric[1:-1]) and sum(map(bool, row)) >= len(numeric) - (
            len(numeric) > 2 or (len(numeric) == 2 and len(row) == 2 and not row[0])
        )

    for i, row in enumerate(grid[:-1]):
        apart = sample[i + 1][0] > sample[i][0] + 1
        if is_data(row) and all(row[j] for j in numeric):
            break
        titles = not is_data(row) and is_full(row)
        if titles and (is_data(grid[i + 1]) or not apart):
            # Details such as "Exported by, lab" end at an empty line above the real header.
            rest = range(i + 1, len(grid))
            end = next((k for k in rest if is_data(grid[k]) and is_full(grid[k])), i)
            starts = [k for k in range(i + 1, end) if sample[k][0] > sample[k - 1][0] + 1]
            return starts[-1] if starts and not is_data(grid[starts[-1]]) else i
    start = next(i for i, row in enumerate(grid) if is_data(row))
    # A header with gaps still names more than one column, which a title does not.
    return start - 1 if start and sum(map(bool, grid[start - 1])) > 1 else start


def _is_header(
    line: int, first: list[str], body: list[list[str]], numeric: list[int], notation: Notation
) -> bool:
    cells = [first[j] for j in numeric if not notation.is_missing(first[j])]
    words = sum(map(notation.is_text, cells))
    # Alone in its row, "about 1.5" is as likely a value as a name.
    hedged = len(first) == 1 and re.fullmatch(r"\w+ -?\d+\.\d+", first[0])
    if (2 * words > len(cells) and not hedged) or (first[0] and is_index_title(first[0])):
        return True
    if not body or not cells:
        return False
    below = [row[j] for row in body for j in numeric]
    integers = [cell.lstrip("-").isdecimal() for cell in below]
    counting = cells in ([str(i + start) for i in range(len(cells))] for start in (0, 1))
    index = [row[0] for row in body]
    if not first[0] and all(index) and all(first[j] for j in numeric if j):
        if 0 not in numeric or (counting and all(map(str.isdecimal, index))):
            return True
        doubt = all(map(str.isdecimal, index)) and len(set(index)) == len(index)
    elif counting and len(cells) > 1 and not any(integers):
        return True
    elif counting and cells[0] == "0":
        doubt = len(cells) > 1 or not any(integers)
    else:  # distinct whole numbers above nothing but fractions, such as years or hours
        whole = all(map(str.isdecimal, cells)) and 1 < len(cells) == len(set(cells))
        doubt = whole and len(body) > 1 and not any(integers)
    # Wavelengths or years as column names rise, evenly or at length, where data rows do not.
    steps = _steps([first[j] for j in numeric], notation)
    even = len(steps) > 1 and max(steps) - min(steps) < 1e-6 * abs(steps[0])
    if (even or len(steps) > 6) and not doubt:
        rising = sum(bool(_steps([row[j] for j in numeric], notation)) for row in body)
        doubt = 2 * rising < len(body)
    if doubt or words:
        shown = max(cells, key=notation.is_text) if words else ", ".join(cells[:4])
        raise AmbiguousError(
            f"line {line}, with {shown[:60]!r}, may be a header or data: "
            "set header=True or header=False"
        )
    return False


def _steps(cells: list[str], notation: Notation) -> list[float]:
    """The differences along a strictly monotone row, and none for any other row."""
    steps: list[float] = []
    for a, b in pairwise(map(notation.number, cells)):
        if a is None or b is None or not (b - a) * (steps[0] if steps else b - a) > 0:
            return []
        steps.append(b - a)
    return steps
