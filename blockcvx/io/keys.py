"""Tell the key columns, which identify rows, from the data."""

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace

import numpy as np

from blockcvx._utils.arrays import Floats
from blockcvx.arguments.doubles import LARGEST_EXACT_INTEGER
from blockcvx.arguments.labels import fold
from blockcvx.errors import InputError, Option, Part

from .table import AmbiguousError, Names, ReadOptions, Table, TextError

UNTITLED = re.compile(r"|Unnamed: \d+(\.\d+)?|\.\.\.1")  # as pandas and R read an empty title back
# In a table that stands alone, sample codes look like any other whole numbers, and times like a
# dose of 1, 2, 3. Only the title can tell them apart.
_INDEX_TITLE = re.compile(
    r".*[a-z]I[Dd]|(?i:#|idx?|index|date|names?|.+[ _.]id"
    r"|(row|sample|subject|obs|observation|case|patient)[ _.]?(id|no\.?|number|names?)?)"
)
_COUNTER_TITLE = re.compile(
    r"t|k|step|date|(date)?time|timestamp|n[or]\.?|num(ber)?|participant|respondent|record|serial",
    re.IGNORECASE,
)
_TIME = re.compile(
    r"""\d+ ([-/.]) \w+ \1 \d\d .*                              # 2020-01-31, 31.1.20, 18.00.00
      | (1[89]|20)\d\d [-/ ]? [QMW-] \d\d?                      # 2020-01, 2020Q1
      | (\d\d?\ )? [A-Z][a-z]{2} (\w*\ \d\d?,)? [- ] \d{4} .*   # 31 Jan 2020, January 31, 2020
      | \d\d?:\d\d .*                                           # 18:00""",
    re.VERBOSE,
)
# Fewer rows than the first count up by chance; from the second on, an untitled count is an index.
_CHANCE_COUNT = 5
_SURE_COUNT = 20


def is_index_title(title: str) -> bool:
    """Whether R, pandas or a person gives this title to a column of row names."""
    return bool(UNTITLED.fullmatch(title) or _INDEX_TITLE.fullmatch(title))


def as_names(column: Floats) -> Names:
    """Numbers as the names of rows."""
    return tuple(repr(value).removesuffix(".0").replace("nan", "") for value in column.tolist())


def long_integers_as_keys(
    table: Table, entries: Callable[[list[int]], Iterable[Iterable[object]]]
) -> Table:
    """Make text of each column with a whole number that a double cannot hold.

    `entries` gives some columns as the file has them. Such a column may yet prove to be a key.
    """
    large = np.flatnonzero((np.abs(table.values) >= LARGEST_EXACT_INTEGER).any(axis=0)).tolist()
    keys = dict(table.keys)
    places = dict(table.key_places)
    moved = []
    for j, column in zip(large, entries(large) if large else (), strict=True):
        cells = tuple(str(cell).strip() for cell in column)
        if any(map(is_rounded, cells)):
            keys[table.title(j)] = cells
            places[table.title(j)] = table.in_file_order().index(j)
            moved.append(j)
    return replace(table.without_columns(moved), keys=keys, key_places=places)


def is_rounded(cell: str) -> bool:
    """Whether a cell holds a whole number that a double cannot."""
    is_whole = re.fullmatch(r"[+−-]?(\d{16,300}|\d{1,3}([,.'’\s]\d{3}){5,90})", cell)
    return bool(is_whole) and int(digits := re.sub(r"\D", "", cell)) != float(digits)


def is_time(title: str, cells: Names) -> bool:
    """Whether a column of text holds dates or times."""
    return bool(_COUNTER_TITLE.fullmatch(title)) or all(map(_TIME.fullmatch, cells[:20]))


def is_key(table: Table, column: str | int, options: ReadOptions, shared: Collection[str]) -> bool:
    """Whether `separate_keys` would surely take a column, from `Table.in_file_order`, as a key."""
    title = column if isinstance(column, str) else table.title(column)
    if title == table.row_title or fold(title) in shared:
        return True
    if options.row_names is False or table.values.shape[1] + len(table.keys) == 1:
        return False
    try:
        if isinstance(column, int):
            is_named = any(len(set(cells)) == len(cells) for cells in table.keys.values())
            return options.row_names is None and _is_index(table, column, is_named)
        _require_key(table, title, table.keys[title], is_first=title == next(iter(table.keys)))
    except InputError:
        return False
    return True


def separate_keys(
    table: Table, options: ReadOptions, shared: Collection[str] = (), n_labels: int = 0
) -> Table:
    """The data, with its rows named after the first key.

    `shared` has the folded titles of keys, and `n_labels` columns of data were taken out before.
    """
    for i, (title, cells) in enumerate(table.keys.items()):
        if title != table.row_title and fold(title) not in shared:
            _require_key(table, title, cells, is_first=i == 0)
    width = table.values.shape[1]
    index = [j for j, title in enumerate(table.columns or ()) if fold(title) in shared]
    if options.row_names is None and width + n_labels > 1 and table.lines is not None:
        is_named = bool(table.keys or index)
        index = [j for j in range(width) if j in index or _is_index(table, j, is_named)]
        if width and not (is_named or index) and _counts_up(table.values[:, 0]):
            table = table.noting("the first column counts up, and is kept as data")
    numbers = {table.columns[j] if table.columns else "": table.values[:, j] for j in index}
    keys = {**table.keys, **{title: as_names(column) for title, column in numbers.items()}}
    for title in keys:
        table = table.noting(f"column {title!r} names the rows" if title else "row names")
    if keys:
        first = next(iter(keys))
        table = replace(table, rows=keys[first], row_title=first, keys=keys)
    return table.without_columns(index)


def _require_key(table: Table, title: str, cells: Names, is_first: bool) -> None:
    """Refuse a column of text unless it holds times, or names the rows."""
    is_distinct = len(set(cells)) == len(cells)
    if is_index_title(title) and (is_first or is_distinct):
        return
    as_key: list[Part] = []
    if is_first:
        as_key = ["; if it comes first and names the rows, set ", Option("row_names", True)]
    for i, cell in enumerate(cells):
        if is_rounded(cell):
            raise InputError(
                f"{table.place(i)}, column {title!r} is {cell}, which a double cannot hold",
                remedy=["subtract an offset from that column", *as_key],
            )
    if not (is_time(title, cells) or (is_first and is_distinct)):
        drop = Option("drop_columns", [title])
        raise TextError(
            f"column {title!r} holds text, such as {max(cells[:50], key=len)[:40]!r}",
            remedy=["code it as numbers, or leave it out with ", drop, *as_key],
        )


def _counts_up(column: Floats) -> bool:
    """Whether a column holds 0, 1, 2 or 1, 2, 3 and so on."""
    starts = len(column) >= _CHANCE_COUNT and column[0] in (0, 1)
    return starts and np.array_equal(column, column[0] + np.arange(len(column)))


def _is_index(table: Table, j: int, is_named: bool) -> bool:
    """Whether a numeric column numbers the rows, which another may have named already."""
    title = table.columns[j] if table.columns else None
    column = table.values[:, j]
    if title is not None and is_index_title(title):
        known = column[np.isfinite(column)]
        if not len(known) or np.any(known % 1):
            return False
        is_indicator = np.isin(known, (0, 1)).all()
        if is_indicator and (is_named or j) and not UNTITLED.fullmatch(title):
            return False  # even in a table so short that its values are distinct
        if len(np.unique(known)) == len(known):
            return len(known) > 1 or not is_named
        if is_named or _COUNTER_TITLE.fullmatch(title) or (title and is_indicator):
            return False
    elif j or is_named or not _counts_up(column):
        return False
    elif title is None and len(column) >= _SURE_COUNT:
        return True
    elif title is not None and title != "X":  # R's title for an index that it has read back
        return bool(_COUNTER_TITLE.fullmatch(title))
    drop = Option("drop_columns", [title]) if j else Option("row_names", True)
    raise AmbiguousError(
        f"column {table.title(j)!r} may number the rows or be data",
        remedy=["set ", Option("row_names", False), " to keep it, or leave it out with ", drop],
    )
