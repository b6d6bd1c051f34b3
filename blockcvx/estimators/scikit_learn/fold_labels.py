"""Default indexes inside scikit-learn's searches, such as `GridSearchCV`.

A search cuts its folds out of each table by position. That turns a default index, which counts as
no labels, into row numbers with gaps, which look just like the labels that `dropna` leaves.
Refusing them would only make the search score NaN and choose its first candidate.
"""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

import numpy as np

from blockcvx.arguments.labelled import Labelled, is_untitled_integer, pair_rows
from blockcvx.errors import InputError

from ._compat import is_fold_of_a_search

if TYPE_CHECKING:
    import pandas as pd


def pair_fold_rows(
    arguments: Mapping[str, object], *, load: bool = True, incomplete: Collection[str] = ()
) -> list[Labelled]:
    """`pair_rows`, for arguments that a search may have cut out of larger tables."""
    try:
        return pair_rows(arguments, load=load, incomplete=incomplete)
    except InputError:
        if not is_fold_of_a_search():
            raise
    tables: dict[str, pd.DataFrame | pd.Series] = {
        name: value for name, value in arguments.items() if hasattr(value, "iloc")
    }
    renumbered = {
        name: table.reset_index(drop=True)
        for name, table in tables.items()
        if all(_may_be_positions(table.index, other.index) for other in tables.values())
    }
    return pair_rows({**arguments, **renumbered}, load=load, incomplete=incomplete)


def _may_be_positions(index: "pd.Index", other: "pd.Index") -> bool:
    """Whether `index` may hold the positions at which the labels `other` were taken."""
    if not is_untitled_integer(index) or len(index) != len(other):
        return False
    if not is_untitled_integer(other) or index.equals(other):
        return True
    if not index.is_monotonic_increasing:
        return False
    # Labels in order can only run further and further ahead of their positions.
    lead = other.to_numpy(np.int64) - index.to_numpy(np.int64)
    return not other.is_monotonic_increasing or bool((np.diff(lead, prepend=0) >= 0).all())
