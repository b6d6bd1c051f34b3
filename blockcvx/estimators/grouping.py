"""`groups` and `task_groups` as a partition."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from ..errors import InputError
from ..partition import Axis, Partition
from ..validation import as_count


def as_axis(name: str, groups: Any, length: int, names: Sequence[str] | None) -> Axis:
    """The blocks of `length` columns, from one size, a label for each, or labels by name."""
    if isinstance(groups, int | Integral):
        if length % (size := as_count(name, groups)):
            raise InputError(
                f"{name} is {size}, which does not divide {length} columns: pass a label for each"
            )
        return Axis(np.full(length // size, size))
    if isinstance(groups, Mapping) or _is_indexed_by_name(groups, names):
        groups = _in_column_order(name, groups, names)
    if isinstance(groups, str | set) or not hasattr(groups, "__len__") or len(groups) != length:
        raise InputError(
            f"{name} is {groups!r:.60}: pass a block size, or a label for each of {length} columns"
        )
    try:
        return Partition.from_labels(groups).row_axis
    except InputError as error:
        raise InputError(str(error).replace("rows", name, 1)) from None


def _is_indexed_by_name(groups: Any, names: Sequence[str] | None) -> bool:
    return bool(names) and hasattr(groups, "iloc") and groups.index.dtype.kind not in "iu"


def _in_column_order(name: str, groups: Any, names: Sequence[str] | None) -> list[Any]:
    if names is None:
        raise InputError(f"{name} is by name, but the columns have no names: pass a list of labels")
    labels = {str(column): label for column, label in groups.items()}
    if absent := [column for column in names if column not in labels]:
        raise InputError(f"{name} has no label for column {absent[0]!r}: give every column one")
    return [labels[column] for column in names]
