"""Match two lists of names, and tell the columns that name rows from the data."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from blockcvx.errors import InputError
from blockcvx.io.table import AmbiguousError, Names, ReadOptions, Table

_INDEX_TITLE = re.compile(
    r"|unnamed: \d+(\.\d+)?|\.\.\.1|#|no\.?|nr\.?|idx?|index|names?|.+[ _.]id"
    r"|(row|sample|subject|obs|observation|case|patient)[ _.]?(id|no\.?|number|names?)?",
    re.IGNORECASE,
)
_CLOCK_TITLE = re.compile(r"t|k|step|time|date|datetime|timestamp", re.IGNORECASE)
# Fewer rows than the first count up by chance; from the second on, nothing but an index does.
_CHANCE_COUNT, _SURE_COUNT = 5, 20


def is_index_title(name: str) -> bool:
    """Whether R, pandas or a person gives this title to a column of row names."""
    return bool(_INDEX_TITLE.fullmatch(name))


def is_numbering(names: Sequence[str]) -> bool:
    """Whether the names only count positions: 0, 1, 2 or 1, 2, 3 or V1, V2, V3."""
    return any(
        all(name == f"{prefix}{i}" for i, name in enumerate(names, start))
        for prefix, start in (("", 0), ("", 1), ("V", 1))
    )


def fold(name: str) -> str:
    """A name without the differences of case and spacing that typing brings."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def listing(names: Sequence[str]) -> str:
    """The first few names, for a message."""
    more = f" and {len(names) - 8} more" if len(names) > 8 else ""
    return ", ".join(map(repr, names[:8])) + more


def match_names(given: Sequence[str], wanted: Sequence[str], what: str, remedy: str) -> list[int]:
    """The position in `given` of each wanted name. Both must hold the same names."""
    if list(given) == list(wanted):
        return list(range(len(given)))
    have, need = (
        (given, wanted)
        if set(given) == set(wanted)
        else (list(map(fold, given)), list(map(fold, wanted)))
    )
    for keys in (have, need):
        if repeated := [key for key, times in Counter(keys).items() if times > 1]:
            raise InputError(f"{what}: {listing(repeated)} named more than once; {remedy}")
    position, needed = {key: i for i, key in enumerate(have)}, set(need)
    absent = [name for name, key in zip(wanted, need, strict=True) if key not in position]
    extra = [name for name, key in zip(given, have, strict=True) if key not in needed]
    if absent or extra:
        faults = [f"{k} {listing(v)}" for k, v in (("lacks", absent), ("has unknown", extra)) if v]
        raise InputError(f"{what}: it {' and '.join(faults)}; {remedy}")
    return [position[key] for key in need]


def find_columns(titles: Sequence[str] | None, width: int, keys: Sequence[str | int]) -> list[int]:
    """The positions of columns given by name, or else by position counted from 1."""
    found = []
    for key in map(str, keys):
        hits = [j for j, title in enumerate(titles or ()) if title == key]
        hits = hits or [j for j, title in enumerate(titles or ()) if fold(title) == fold(key)]
        if not hits and re.fullmatch(r"[0-9]{1,9}", key) and 1 <= int(key) <= width:
            hits = [int(key) - 1]
        if len(hits) != 1:
            known = f"one of {listing(titles)}, or " if titles else ""
            raise InputError(
                f"{len(hits) or 'no'} columns are named {key!r}: "
                f"give {known}a position from 1 to {width}"
            )
        found += hits
    return found


def set_aside_index(table: Table, texts: list[tuple[str, Names]], options: ReadOptions) -> Table:
    """Name the rows after a column of `texts` (title, cells), and drop sample numbers."""
    for i, (title, cells) in enumerate(texts):
        vouched = options.row_names or is_index_title(title) or _CLOCK_TITLE.fullmatch(title)
        if i or not (vouched or len(set(cells)) == len(cells)):
            raise InputError(
                f"column {title!r} holds text, such as {max(cells[:50], key=len)[:40]!r}: "
                f"code it as numbers, or leave it out with drop_columns=[{title!r}]"
                + ("" if i else ", or name the rows by a first column with row_names=True")
            )
        table = replace(table, rows=cells).noting(f"row names from column {title!r}")
    height, width = table.values.shape
    if options.row_names is False or (options.row_names and texts) or not height:
        return table
    index = [j for j in range(width) if _is_index(table, j, options)]
    for j in index:
        label = table.columns[j] if table.columns else j + 1
        if table.rows is None:
            rows = tuple(repr(v).removesuffix(".0") for v in table.values[:, j].tolist())
            table = replace(table, rows=rows)
        table = table.noting(f"column {label!r} numbers the rows and is not data")
    return table.take_columns(np.delete(np.arange(width), index)) if index else table


def _is_index(table: Table, j: int, options: ReadOptions) -> bool:
    title = table.columns[j] if table.columns else None
    titled = title is not None and is_index_title(title)
    if j == 0 and options.row_names:
        return True
    if table.values.shape[1] == 1 or (j and not titled) or (table.rows and not titled):
        return False
    column = table.values[:, j]
    counts = column[0] in (0, 1) and np.array_equal(column, column[0] + np.arange(len(column)))
    if titled:
        whole = bool(np.all(column == np.round(column)))
        if whole and len(np.unique(column)) == len(column):
            return len(column) > 1 or table.rows is None
        if table.rows or not (whole or j == 0):
            return False
    elif not counts or len(column) < _CHANCE_COUNT:
        return False
    elif _CLOCK_TITLE.fullmatch(title) if title else len(column) >= _SURE_COUNT:
        return True
    raise AmbiguousError(
        f"column {j + 1 if title is None else title!r} may number the rows or be data: set "
        "row_names=False to keep it, or leave it out with "
        + (f"drop_columns=[{title!r}]" if j else "row_names=True")
    )
