"""Match two lists of names, and tell the columns that name rows from the data."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..errors import InputError
from ..text import listing
from .table import AmbiguousError, Names, ReadOptions, Table, UnknownColumnError

_INDEX_TITLE = re.compile(
    r"|unnamed: \d+(\.\d+)?|\.\.\.1|#|no\.?|nr\.?|idx?|index|names?|.+[ _.]id"
    r"|(row|sample|subject|obs|observation|case|patient)[ _.]?(id|no\.?|number|names?)?",
    re.IGNORECASE,
)
# Titles that measurements have too, and titles that mean an index only above 1, 2, 3.
_WEAK_TITLE = re.compile(r"no|nr|index|case|sample|obs|observation", re.IGNORECASE)
_COUNTER_TITLE = re.compile(r"num|number|participant|respondent|record|serial", re.IGNORECASE)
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


def quoted(names: Sequence[str]) -> str:
    """The first few names, for a message."""
    return listing(map(repr, names), len(names), most=8)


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
            raise InputError(f"{what}: {quoted(repeated)} named more than once; {remedy}")
    position, needed = {key: i for i, key in enumerate(have)}, set(need)
    absent = [name for name, key in zip(wanted, need, strict=True) if key not in position]
    extra = [name for name, key in zip(given, have, strict=True) if key not in needed]
    if absent or extra:
        faults = [f"{k} {quoted(v)}" for k, v in (("lacks", absent), ("has unknown", extra)) if v]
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
            known = f"one of {quoted(titles)}, or " if titles else ""
            error = UnknownColumnError(
                f"{len(hits) or 'no'} columns are named {key!r}: "
                f"give {known}a position from 1 to {width}"
            )
            error.key = "" if hits else key
            raise error
        found += hits
    return found


def split_columns(table: Table, keys: Sequence[str | int], role: str) -> tuple[Table, Table]:
    """The other columns, and those that `keys` give by name or by position among the data."""
    width = table.values.shape[1]
    chosen = find_columns(table.columns, width, keys)
    if len(set(chosen)) < len(chosen) or len(chosen) == width:
        raise InputError(
            f"{table.source}: the {role} columns are {list(keys)}: "
            "name each once, and leave some others"
        )
    part = table.take_columns(chosen)
    which = quoted(part.columns) if part.columns else ", ".join(str(j + 1) for j in chosen)
    note = f"{role} columns {which}"
    if table.rows and not table.columns:
        note += ", not counting the column that names the rows"
    return table.take_columns(np.delete(np.arange(width), chosen)), replace(part, notes=(note,))


def set_aside_index(table: Table, texts: list[tuple[str, Names]], options: ReadOptions) -> Table:
    """Name the rows after a column of `texts` (title, cells), and drop sample numbers."""
    for i, (title, cells) in enumerate(texts):
        vouched = options.row_names or is_index_title(title) or _CLOCK_TITLE.fullmatch(title)
        if i or not (vouched or len(set(cells)) == len(cells)):
            raise InputError(
                f"column {title!r} holds text, such as {max(cells[:50], key=len)[:40]!r}: "
                f"code it as numbers, or leave it out with drop_columns=[{title!r}]"
                + ("" if i else "; if it comes first and names the rows, set row_names=True")
            )
        table = replace(table, rows=cells, row_title=title)
        table = table.noting(f"row names from column {title!r}")
    height, width = table.values.shape
    if options.row_names is False or (options.row_names and texts) or not height:
        return table
    index = [j for j in range(width) if _is_index(table, j, options)]
    if width > 1 and table.rows is None and not index and _counts(table.values[:, 0]):
        table = table.noting("the first column counts up, and is kept as data")
    for j in index:
        label = table.columns[j] if table.columns else j + 1
        if table.rows is None:
            table = replace(table, rows=as_names(table.values[:, j]), row_title=str(label))
        table = table.noting(f"column {label!r} numbers the rows and is not data")
    return table.take_columns(np.delete(np.arange(width), index)) if index else table


def as_names(column: np.ndarray) -> Names:
    """Numbers as the names of rows."""
    return tuple(repr(value).removesuffix(".0") for value in column.tolist())


def _counts(column: np.ndarray) -> bool:
    if len(column) < _CHANCE_COUNT or column[0] not in (0, 1):
        return False
    return np.array_equal(column, column[0] + np.arange(len(column)))


def _is_index(table: Table, j: int, options: ReadOptions) -> bool:
    if j == 0 and options.row_names:
        return True
    title = table.columns[j] if table.columns else None
    column, first = table.values[:, j], j == 0 and not table.rows
    if table.values.shape[1] == 1:
        return False
    if title is not None and is_index_title(title):
        verdict = _judge_titled(column, title, j == 0, bool(table.rows))
    else:
        verdict = first and _counts(column) and _judge_counting(title, len(column))
    if verdict is None:
        raise AmbiguousError(
            f"column {j + 1 if title is None else title!r} may number the rows or be data: set "
            "row_names=False to keep it, or leave it out with "
            + (f"drop_columns=[{title!r}]" if j else "row_names=True")
        )
    return verdict


def _judge_titled(column: np.ndarray, title: str, first: bool, named: bool) -> bool | None:
    """Whether a column with the title of an index is one; None if it may be."""
    weak = _WEAK_TITLE.fullmatch(title) and not _counts(column)
    known = column[~np.isnan(column)]
    if weak and title == "NO":  # nitric oxide
        return False
    if np.any(known != np.round(known)):
        return None if first and not (weak or named) else False
    if len(np.unique(known)) == len(column):
        return None if weak and not first else len(column) > 1 or not named
    indicator = title and len(known) and np.isin(known, (0, 1)).all()
    return False if named or indicator else None


def _judge_counting(title: str | None, height: int) -> bool | None:
    """Whether a first column of 1, 2, 3 under another title is an index; None if it may be."""
    if title is None:
        return height >= _SURE_COUNT or None
    if title == "X":  # what R calls an index that it has read back
        return None
    return bool(_CLOCK_TITLE.fullmatch(title) or _COUNTER_TITLE.fullmatch(title))
