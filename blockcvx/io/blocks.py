"""Files and arguments about the model: block specifications, supports, weights and Θ."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy import sparse

from ..errors import InputError
from .cells import unprotect
from .grid import is_blank
from .names import fold, is_numbering, match_names
from .reading import WORKBOOKS, Source, names_an_option, opening, read_table
from .sheets import sheet_rows
from .table import AmbiguousError, ReadOptions, Table, count
from .text import Text

Labels = Sequence[object] | None
_GROUP_TITLE = re.compile(r"(group|block|grp)s?([ _.]?(name|id|label))?")
_NAME_TITLE = re.compile(r"(name|variable|feature|column|predictor|response)s?([ _.]?name)?")


def parse_blocks(spec: Source, size: int, names: Labels = None) -> list[int] | list[str]:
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


def _read_groups(source: Source, size: int, names: Labels) -> list[str]:
    wanted = None if names is None else [str(name) for name in names]
    with opening(source) as (path, part):
        if path.suffix.lower() in WORKBOOKS:
            found = sheet_rows(path, part, ReadOptions())
        else:
            text = Text(path, ReadOptions())
            found = list(text.rows([*text.separators(), "\t"][0]))
        rows = [(n, [unprotect(c.strip()) for c in row]) for n, row in found if not is_blank(row)]
        known = set(map(fold, wanted or ()))
        start, name_at, group_at = _group_layout([list(map(fold, row)) for _, row in rows], known)
        for line, cells in rows[start:]:
            if not all(j < len(cells) and cells[j] for j in (name_at, group_at)):
                raise InputError(f"line {line} lacks a name or a group: give both")
            if start and any(cells[len(rows[start - 1][1]) + 1 :]):
                raise InputError(f"line {line} has too many fields: quote names with separators")
        given, groups = ([cells[j] for _, cells in rows[start:]] for j in (name_at, group_at))
        spellings: dict[str, str] = {}
        for group in groups:
            if (other := spellings.setdefault(fold(group).rstrip("."), group)) != group:
                raise InputError(
                    f"the groups {other!r} and {group!r} are spelt almost alike: "
                    "spell them the same, or give one a clearly different name"
                )
        if wanted is None or (is_numbering(wanted) and known.isdisjoint(map(fold, given))):
            if len(groups) != size:
                raise InputError(
                    f"it has {count(len(groups), 'name')}: give one for each of {size}"
                )
            if not all(map(str.isdecimal, given)):
                return groups
            wanted = [str(i + ("0" not in given)) for i in range(size)]
        order = match_names(given, wanted, "its names differ from the data's", "list each once")
        return [groups[i] for i in order]


def _group_layout(rows: list[list[str]], known: set[str]) -> tuple[int, int, int]:
    """The first data row of a groups file, and the columns of its names and its groups."""
    late = rows[len(rows) // 2 :]
    used = sorted({j for row in late for j, cell in enumerate(row) if cell})
    if len(used) < 2:
        raise InputError("a groups file needs two columns: write name,group on each line")
    hits = {j: len(known & {row[j] for row in rows if j < len(row)}) for j in used}
    for i, row in enumerate(rows):
        groups = [j for j, cell in enumerate(row) if _GROUP_TITLE.fullmatch(cell)]
        titled = [j for j, cell in enumerate(row) if _NAME_TITLE.fullmatch(cell)]
        if groups and (titled or known.isdisjoint(row)):
            shift = len(late[-1]) == len(row) + 1 and bool(late[-1][-1])  # R's row names
            others = [j for j in used if j != groups[0] + shift]
            name_at = titled[0] + shift if titled else max(others, key=hits.__getitem__)
            return i + 1, name_at, groups[0] + shift
        if not known.isdisjoint(row):
            break
    if len(used) > 2:
        raise InputError(f"it has {len(used)} columns: title two of them name and group")
    name_at, group_at = sorted(used, key=lambda j: -hits[j])
    named = (i for i, row in enumerate(rows) if known.intersection(row[name_at : name_at + 1]))
    start = next(named, 0)
    # With names left over, the rows above are misspelt names and not a header.
    return start if hits[name_at] == len(known) else 0, name_at, group_at


def read_support(
    source: Source, shape: tuple[int, int], rows: Labels = None, columns: Labels = None
) -> Table:
    """Read a 0/1 table of blocks as booleans, in the order of the blocks' names if it has names."""
    table = _read_aligned(source, shape, rows, columns)
    _require(table, np.isin(table.values, (0, 1)), "0 or 1")
    return replace(table, values=table.values == 1)


def read_weights(
    source: Source, shape: tuple[int, int], rows: Labels = None, columns: Labels = None
) -> Table:
    """Read a weight in [0, inf] for each block, in the order of the blocks' names."""
    table = _read_aligned(source, shape, rows, columns)
    _require(table, table.values >= 0, "a weight from 0 to inf")
    return table


def read_theta(
    source: Source,
    shape: tuple[int, int],
    rows: Labels = None,
    columns: Labels = None,
    *,
    for_audit: bool = False,
) -> Table:
    """Read a p×r Θ, in the order of the columns of X (`rows`) and of Y (`columns`).

    With `for_audit`, values that are not finite are kept, and so is an r×p table: it is put in
    order by name but not transposed, so that the audit can report it.
    """
    table = _read_aligned(source, shape, rows, columns, either_way=for_audit)
    if not for_audit:
        _require(table, np.isfinite(table.values), "a finite number")
    return table


def _require(table: Table, valid: np.ndarray, wanted: str) -> None:
    for i, j in np.argwhere(~valid)[:1]:
        value = "missing" if np.isnan(table.values[i, j]) else table.values[i, j]
        raise InputError(f"{table.locate(i, j)} is {value}: give {wanted}")


def _read_aligned(
    source: Source, shape: tuple[int, int], rows: Labels, columns: Labels, either_way: bool = False
) -> Table:
    shape = (shape[0], shape[1])
    turnable = either_way or 1 in shape
    try:
        table = _read_shaped(source, [shape, shape[::-1]] if turnable else [shape])
    except InputError as error:
        if not names_an_option(error):
            raise
        # These files take no reading options.
        raise type(error)(
            f"{str(error).rpartition(': ')[0]}: edit the file to hold {shape[0]} × {shape[1]} "
            "plain numbers, with at most one row and one column of names"
        ) from None
    values = table.values.toarray() if sparse.issparse(table.values) else table.values
    table = replace(table, values=np.array(values, float))
    # Only its names can show that a square table is transposed.
    crossed = (table.columns and rows and set(table.columns) == set(map(str, rows))) and (
        columns is None or set(table.columns) != set(map(str, columns))
    )
    if turnable and (values.shape != shape or crossed):
        if 1 in shape or values.shape == shape:
            table = Table(table.values.T, table.rows, table.columns, table.source, table.notes)
            table = table.noting("transposed")
        else:
            rows, columns = columns, rows
    if order := _order(table.rows, rows, f"the rows of {table.source}"):
        table = table.take_rows(order).noting("rows matched by name")
    if order := _order(table.columns, columns, f"the columns of {table.source}"):
        table = table.take_columns(order).noting("columns matched by name")
    return table


def _read_shaped(source: Source, shapes: list[tuple[int, int]]) -> Table:
    """Read a table whose known shape settles what the file alone leaves ambiguous."""
    try:
        table = read_table(source, ReadOptions(missing=()))
    except AmbiguousError:
        for header, row_names in ((False, False), (False, None), (True, None), (True, True)):
            for decimal in (None, "."):
                options = ReadOptions(header=header, row_names=row_names, missing=())
                with suppress(InputError):
                    table = read_table(source, replace(options, decimal=decimal))
                    # Without a second column, "1,234" stays ambiguous.
                    if table.values.shape in shapes and (not decimal or table.values.shape[1] == 2):
                        return table
        raise
    if table.values.shape not in shapes:
        raise InputError(f"read {table}: give a table of {shapes[0][0]} × {shapes[0][1]}")
    return table


def _order(given: Sequence[str] | None, names: Labels, what: str) -> list[int] | None:
    """Where each name is in the file, or None if positions are all there is to go by."""
    if given is None or len(given) == 1:
        return None
    wanted = [str(name) for name in (range(len(given)) if names is None else names)]
    if set(given) != set(wanted):
        if is_numbering(given) and not (
            all(map(str.isdecimal, wanted)) and not is_numbering(wanted)
        ):
            return None
        if is_numbering(wanted):
            if not all(map(str.isdecimal, given)):
                return None
            wanted = [str(i + ("0" not in given)) for i in range(len(given))]
    return match_names(given, wanted, f"{what} do not match", "correct or remove the names")
