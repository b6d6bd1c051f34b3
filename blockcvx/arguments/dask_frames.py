"""Dask data frames as arrays whose rows keep their order from one pass to the next.

A join or a `set_index` shuffles the rows. Dask's optimiser gives each selection of columns a
shuffle of its own, and its default shuffles order the rows differently on every run. X and y taken
from one frame would then not line up, and their indexes need not show it.
"""

import re
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from blockcvx._utils.arrays import Floats
from blockcvx._utils.validation import require_numeric_columns
from blockcvx.errors import InputError, import_extra

from .labels import fold

if TYPE_CHECKING:
    import pandas as pd
    from dask.array import Array
    from dask.dataframe import DataFrame, Series
    from dask.delayed import Delayed

# How Dask names the tasks of a frame's shuffle: on disk, by tasks, or from peer to peer.
_SHUFFLE_TASK = re.compile(r"[a-z0-9]+shuffle-|shuffle-barrier-")


class Scanned(NamedTuple):
    """A Dask frame as a Dask array of known shape, with what identifies its rows.

    `keys` has the frame's index, and those of its columns that may be a key.
    """

    values: "Array"
    keys: "pd.DataFrame"


def is_lazy(value: object) -> bool:
    """Whether this is a Dask collection."""
    return hasattr(value, "__dask_graph__")


def is_lazy_frame(value: object) -> bool:
    """Whether this is a Dask DataFrame or Series."""
    return hasattr(type(value), "to_dask_array")


def shuffles_behind(value: Any) -> frozenset[str]:
    """The names of the shuffles of Dask frames that `value` is computed from."""
    keys = value.__dask_graph__() if is_lazy(value) else None
    names = {str(key[0] if isinstance(key, tuple) else key) for key in keys or ()}
    return frozenset(filter(_SHUFFLE_TASK.match, names))


def load_frames(
    frames: Mapping[str, "DataFrame | Series"],
) -> dict[str, "pd.DataFrame | pd.Series"]:
    """The frames in memory, from one computation."""
    import pandas as pd

    dask = import_extra("dask", "dask")
    (loaded,) = dask.compute({name: _partitions(frame) for name, frame in frames.items()})
    return {
        name: pd.concat(parts, ignore_index=_only_count_rows(parts))
        for name, parts in loaded.items()
    }


def scan_frames(
    frames: Mapping[str, "DataFrame | Series"], column_names: Sequence[object]
) -> dict[str, Scanned]:
    """Read the frames once, together, and keep only their labels.

    Args:
        column_names: the columns and indexes of all the tables that are to be paired. A name
            that occurs twice may be that of a key.
    """
    import pandas as pd

    dask, da = import_extra("dask", "dask"), import_extra("dask.array", "dask")
    counts = Counter(fold(str(column)) for column in column_names)
    shared = {column for column, times in counts.items() if times > 1}
    partitions = {name: _partitions(frame) for name, frame in frames.items()}
    (scans,) = dask.compute(
        {
            name: [dask.delayed(_scan)(name, part, shared) for part in parts]
            for name, parts in partitions.items()
        }
    )
    scanned = {}
    for name, parts in partitions.items():
        keys, chunks = [], []
        for part, (key_columns, shape, dtype, checksum) in zip(parts, scans[name], strict=True):
            keys.append(key_columns)
            values = dask.delayed(_unchanged_values)(name, part, checksum)
            chunks.append(da.from_delayed(values, shape, dtype))
        all_keys = pd.concat(keys, ignore_index=_only_count_rows(keys))
        scanned[name] = Scanned(da.concatenate(chunks), all_keys)
    return scanned


def _partitions(frame: "DataFrame | Series") -> list["Delayed"]:
    """Unoptimised graphs share their shuffle, and a shuffle by tasks can be repeated."""
    with import_extra("dask", "dask").config.set({"dataframe.shuffle.method": "tasks"}):
        return frame.to_delayed(optimize_graph=False)


def _only_count_rows(parts: Sequence["pd.DataFrame | pd.Series"]) -> bool:
    """Whether this is Dask's default index, which starts again from 0 in each partition."""
    return all(
        part.index.name is None and np.array_equal(part.index, np.arange(len(part)))
        for part in parts
    )


def _scan(
    name: str, part: "pd.DataFrame | pd.Series", shared: set[str]
) -> tuple["pd.DataFrame", tuple[int, ...], np.dtype[np.floating], int]:
    values = _as_floats(name, part)
    table = part if part.ndim == 2 else part.to_frame()
    # Fractional columns are left out, as a series and its lag would share them all.
    may_be_key = [
        dtype.kind in "iu" and fold(str(column)) in shared for column, dtype in table.dtypes.items()
    ]
    return table.loc[:, may_be_key].copy(), values.shape, values.dtype, zlib.crc32(values.data)


def _unchanged_values(name: str, part: "pd.DataFrame | pd.Series", checksum: int) -> Floats:
    values = _as_floats(name, part)
    if zlib.crc32(values.data) != checksum:
        raise InputError(
            f"{name} has other rows, or the same in another order, each time Dask computes it: "
            "call persist() on the whole frame, and take the columns from the result"
        )
    return values


def _as_floats(name: str, part: "pd.DataFrame | pd.Series") -> Floats:
    require_numeric_columns(name, part)
    values = part.to_numpy()
    return np.ascontiguousarray(values, None if values.dtype.kind == "f" else np.float64)
