"""Files and arguments about the model: block specifications, supports, weights and Θ."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

import numpy as np
from scipy import sparse

from blockcvx.arguments.labels import Labels, fold, is_numbering, pair, quoted
from blockcvx.errors import InputError

from .cells import unprotect
from .intercept import without_intercept
from .parsing import split_rows
from .reading import WORKBOOKS, Source, opening, read_table
from .sheets import sheet_lines
from .table import AmbiguousError, ReadOptions, Table, count
from .text import COMMENT_MARKS, fields, find_separator, read_lines

Reader = Callable[[Source, ReadOptions], Table]
Names = Sequence[object] | None
_GROUP_TITLE = re.compile(r"(group|block|grp)s?([ _.]?(name|id|label))?")


def parse_blocks(spec: Source, size: int, names: Names = None) -> list[int] | list[str]:
    """The label of each column's block, ready for `Partition.from_labels`.

    Args:
        spec: One block size ("5"), a list of sizes ("2,3,5"), or a `name,group` file.
        size: The number of columns to divide.
        names: The columns' names. Without them, a file's rows are taken in order.

    Returns:
        `size` labels: block numbers from 0 for sizes, or a file's group names.
    """
    text = os.fspath(spec)
    if not isinstance(spec, str) or not re.fullmatch(r"[\d\s,;.+\-\[\]()]*", text):
        return _read_groups(spec, size, names)
    words = re.split(r"\s*[,;]\s*|\s+", text.strip().strip("[]()").strip().removesuffix(","))
    if not all(re.fullmatch(r"\d{1,18}", word) and int(word) for word in words):
        raise InputError(
            f"the blocks {text[:60]!r} are not sizes: give one positive whole number, "
            "a list such as 2,3,5, or a name,group file"
        )
    sizes = [int(word) for word in words]
    if len(sizes) == 1 and size % sizes[0] == 0:
        sizes *= size // sizes[0]
    if sum(sizes) != size:
        fault = "does not divide" if len(sizes) == 1 else f"adds up to {sum(sizes)}, not to"
        raise InputError(
            f"the block specification {text[:60]!r} {fault} the {count(size, 'column')}: "
            f"list sizes that add up to {size}"
        )
    return np.repeat(np.arange(len(sizes)), sizes).tolist()


def _read_groups(source: Source, size: int, names: Names) -> list[str]:
    known = {fold(str(name)) for name in (() if names is None else names)}
    options = ReadOptions(decimal=".")
    with _taking_no_options("save it as UTF-8 CSV"), opening(source) as (path, part):
        is_sheet = path.suffix.lower() in WORKBOOKS
        lines = sheet_lines(path, part, options) if is_sheet else read_lines(path, options)
        separator = "\t" if is_sheet else find_separator(lines, options)
        for number, line in list(lines.items()):
            cells = fields(line, separator)
            if not any(cells) or (line.startswith(COMMENT_MARKS) and fold(cells[0]) not in known):
                del lines[number]
        rows = split_rows(lines, separator) if lines else {}
        start, name_at, group_at = _group_layout(list(rows.values()), known, size)
        given, groups = [], []
        width = len([*rows.values()][max(start - 1, 0)]) + 1  # the header's, and R's row names
        for number, cells in list(rows.items())[start:]:
            if not all(j < len(cells) and cells[j] for j in (name_at, group_at)):
                raise InputError(f"line {number} lacks a name or a group: give both")
            if start and any(cells[width:]):
                raise InputError(f"line {number} has too many fields: quote names with separators")
            given.append(unprotect(cells[name_at]))
            groups.append(unprotect(cells[group_at]))
        spellings: dict[str, str] = {}
        for group in groups:
            if (other := spellings.setdefault(fold(group).rstrip("."), group)) != group:
                raise InputError(
                    f"the groups {other!r} and {group!r} are spelt almost alike: "
                    "spell them the same, or give one a clearly different name"
                )
        order = _order(given, names, "its names differ from the data's", "list each once")
        if order is None and len(groups) != size:
            raise InputError(f"it has {count(len(groups), 'name')}: give one for each of {size}")
        return groups if order is None else [groups[i] for i in order]


def _group_layout(cells: list[list[str]], known: set[str], size: int) -> tuple[int, int, int]:
    """The first data row of a groups file, and the columns of its names and its groups."""
    rows = [list(map(fold, row)) for row in cells]
    used = sorted({j for row in rows[len(rows) // 2 :] for j, cell in enumerate(row) if cell})
    if len(used) < 2:
        raise InputError("a groups file needs two columns: write name,group on each line")
    columns = {j: [row[j] for row in rows if j < len(row)] for j in used}
    hits = {j: len(known.intersection(column)) for j, column in columns.items()}
    # The names are in the column with most of the data's, and else not in one of row numbers.
    used.sort(key=lambda j: (-hits[j], len(used) > 2 and is_numbering(columns[j][-size:])))
    for i, row in enumerate(rows):
        titled = [j for j, cell in enumerate(row) if _GROUP_TITLE.fullmatch(cell)]
        if titled and (known.isdisjoint(row) or i == len(rows) - size - 1):
            has_row_names = len(rows[-1]) == len(row) + 1 and bool(rows[-1][-1])  # as from R
            group_at = titled[0] + has_row_names
            return i + 1, next(j for j in used if j != group_at), group_at
        if not known.isdisjoint(row):
            break
    if len(used) > 2:
        raise InputError(f"it has {len(used)} columns: title two of them name and group")
    name_at, group_at = used
    named = (i for i, row in enumerate(rows) if known.intersection(row[name_at : name_at + 1]))
    # With names left over, the rows above are misspelt names and not a header.
    return next(named, 0) if hits[name_at] == len(known) else 0, name_at, group_at


def read_support(
    source: Source, shape: tuple[int, int], rows: Names = None, columns: Names = None
) -> Table:
    """Read a 0/1 table of blocks as booleans, in the order of the blocks' names if it has names."""
    table = _read_aligned(source, shape, rows, columns)
    _require(table, np.isin(table.values, (0, 1)), "0 or 1")
    return replace(table, values=table.values == 1)


def read_weights(
    source: Source, shape: tuple[int, int], rows: Names = None, columns: Names = None
) -> Table:
    """Read a weight in [0, inf] for each block, in the order of the blocks' names."""
    table = _read_aligned(source, shape, rows, columns)
    _require(table, table.values >= 0, "a weight from 0 to inf")
    return table


def read_theta(
    source: Source,
    shape: tuple[int, int],
    rows: Names = None,
    columns: Names = None,
    *,
    for_audit: bool = False,
) -> Table:
    """Read a p×r Θ, in the order of the columns of X (`rows`) and of Y (`columns`).

    The intercept's row, as `write_theta` saves it, is left out.

    With `for_audit`, values that are not finite are kept, and so is an r×p table: it is put in
    order by name but not transposed, so that the audit can report it.
    """

    def read(source: Source, options: ReadOptions) -> Table:
        return without_intercept(read_table(source, options), shape[0])

    table = _read_aligned(source, shape, rows, columns, either_way=for_audit, read=read)
    if not for_audit:
        _require(table, np.isfinite(table.values), "a finite number")
    return table


@contextmanager
def _taking_no_options(remedy: str) -> Iterator[None]:
    """Replace a remedy that names a reading option, since these files take none."""
    try:
        yield
    except InputError as error:
        if error.options:
            raise error.with_remedy(remedy) from None
        raise


def _require(table: Table, valid: np.ndarray, wanted: str) -> None:
    for i, j in np.argwhere(~valid)[:1]:
        value = "missing" if np.isnan(table.values[i, j]) else table.values[i, j]
        raise InputError(f"{table.locate(i, j)} is {value}: give {wanted}")


def _read_aligned(
    source: Source,
    shape: tuple[int, int],
    rows: Names,
    columns: Names,
    either_way: bool = False,
    read: Reader = read_table,
) -> Table:
    shape = (shape[0], shape[1])
    turnable = either_way or 1 in shape
    with _taking_no_options(
        f"save {shape[0]} × {shape[1]} plain numbers as UTF-8 CSV, with at most one row and one "
        "column of names"
    ):
        table = _read_shaped(source, [shape, shape[::-1]] if turnable else [shape], read)
    values = table.values.toarray() if sparse.issparse(table.values) else table.values
    table = replace(table, values=np.array(values, float))
    # Only its names can show that a square table is transposed.
    crossed = (table.columns and rows and set(table.columns) == set(map(str, rows))) and (
        columns is None or set(table.columns) != set(map(str, columns))
    )
    if turnable and (values.shape != shape or crossed):
        if 1 in shape or values.shape == shape:
            table = table.transposed().noting("transposed")
        else:
            rows, columns = columns, rows
    remedy = "correct or remove the names"
    if order := _order(table.rows, rows, f"the rows of {table.source} do not match", remedy):
        table = table.take_rows(order).noting("rows matched by name")
    what = f"the columns of {table.source} do not match"
    if order := _order(table.columns, columns, what, remedy):
        table = table.take_columns(order).noting("columns matched by name")
    return table


def _read_shaped(source: Source, shapes: list[tuple[int, int]], read: Reader) -> Table:
    """Read a table whose known shape settles what the file alone leaves ambiguous."""
    try:
        table = read(source, ReadOptions(trust_values=True))
    except AmbiguousError:
        for header, row_names in ((False, False), (False, None), (True, None), (True, True)):
            for decimal in (None, "."):
                options = ReadOptions(header=header, row_names=row_names, trust_values=True)
                with suppress(InputError):
                    table = read(source, replace(options, decimal=decimal))
                    # Without a second column, "1,234" stays ambiguous.
                    if table.values.shape in shapes and (not decimal or table.values.shape[1] == 2):
                        return table
        raise
    if table.values.shape not in shapes:
        names = f", with the rows {quoted(table.rows)}" if table.rows else ""
        raise InputError(f"read {table}{names}: give a table of {shapes[0][0]} × {shapes[0][1]}")
    return table


def _order(given: Sequence[str] | None, names: Names, what: str, remedy: str) -> list[int] | None:
    """Where each name is in the file, or None if positions are all there is to go by."""
    if given is None or len(given) == 1:
        return None
    wanted = None if names is None else Labels(names, is_default=is_numbering(names))
    if (wanted is None or wanted.is_default) and all(map(str.isdecimal, given)):
        first = 0 if "0" in given else 1  # the file numbers the columns of the data
        wanted = Labels(range(first, first + len(given)), is_default=True)
    order = pair(Labels(given, is_default=is_numbering(given)), wanted, what=what, remedy=remedy)
    return None if order is None else order.tolist()
