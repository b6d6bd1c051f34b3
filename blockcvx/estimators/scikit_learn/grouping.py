"""`groups` and `task_groups` as a partition."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from numbers import Integral

import numpy as np

from blockcvx._utils.validation import as_count
from blockcvx.core.partition import Axis, Partition, labels_of_columns, pair_members, unpack_groups
from blockcvx.errors import InputError

# One block size, a label for each column, or labels by the columns' names.
Groups = int | Iterable[Hashable] | Mapping[Hashable, Hashable]


def as_axis(name: str, groups: Groups, length: int, names: Sequence[str] | None) -> Axis:
    """The blocks of `length` columns, from one size, a label for each, or labels by name."""
    if isinstance(groups, int | Integral):
        if length % (size := as_count(name, groups)):
            raise InputError(
                f"{name} is {size}, which does not divide {length} columns: pass a label for each"
            )
        return Axis(np.full(length // size, size))
    table = unpack_groups(name, groups)
    order = pair_members(name, table.rows, labels_of_columns(names, length), allow_extra=True)
    if order is None and isinstance(groups, Mapping):
        raise InputError(f"{name} is by name, but the columns have no names: pass a list of labels")
    labels = table.values
    if table.rows is not None:
        stated = list(labels)
        labels = stated if order is None else [stated[k] for k in order]
    if isinstance(labels, str) or not hasattr(labels, "__len__") or len(labels) != length:
        raise InputError(
            f"{name} is {groups!r:.60}: pass a block size, or a label for each of {length} columns"
        )
    try:
        return Partition.from_labels(labels).row_axis
    except InputError as error:
        raise error.renamed(name) from None
