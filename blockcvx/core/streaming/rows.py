"""One pass over the rows of X and Y, wherever they are kept."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from blockcvx._utils.arrays import Data, Floats, Indices, as_dense
from blockcvx._utils.progress import Progress
from blockcvx._utils.validation import as_real_array, as_sample_weight, checked_column_squares
from blockcvx.arguments.dask_frames import is_lazy
from blockcvx.arguments.labels import Labels
from blockcvx.errors import InputError, SizeLimitError, import_extra

from .summary import Summary, merge

CHUNK_ENTRIES = 1 << 21
MAX_COLUMNS = 10_000  # of X and Y together; a summary is a square of this side
MAX_LOADED_BYTES = 2 << 30  # of a Dask array that has to be held whole
CHUNK_BYTES_IN_FLIGHT = 1 << 29
MERGED_AT_ONCE = 8

Subset = Indices | slice  # sorted row numbers, which may repeat
Summaries = list[Summary | None]


def is_mapped(array: object) -> bool:
    """Whether this is a memory-mapped array, or a view of one."""
    while isinstance(array, np.ndarray):
        if isinstance(array, np.memmap) and array.filename is not None:
            return True
        array = array.base
    return False


def should_stream(X: Any, n_responses: int) -> bool:
    """Whether X is kept outside memory, and tall enough to gain from being reduced."""
    if not (is_lazy(X) or (is_mapped(X) and X.size > CHUNK_ENTRIES)) or X.ndim != 2:
        return False
    width = X.shape[1] + n_responses
    return X.shape[0] >= 4 * width and width <= MAX_COLUMNS


def as_sized(array: Any) -> Any:
    """A Dask array with its shape worked out. Anything else is left as it is."""
    if not is_lazy(array):
        return array
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array


def require_loadable(name: str, array: Any, reason: str, remedy: str) -> None:
    if 8 * array.size > MAX_LOADED_BYTES:
        raise SizeLimitError(
            f"{name} has shape {array.shape} and would have to be held whole, as {reason}. That is "
            f"past the limit of {MAX_LOADED_BYTES >> 30} GiB: if memory allows, {remedy}"
        )


def row_ranges(n_rows: int, width: int) -> Iterator[tuple[int, int]]:
    step = max(CHUNK_ENTRIES // width, 2 * width)
    return pairwise([*range(0, n_rows, step), n_rows])


def checked_chunk(name: str, chunk: Floats, first: int) -> Floats:
    """Rows from number `first` on, as finite doubles."""
    name = f"{name}[{first}:{first + chunk.shape[0]}]"
    values = as_real_array(name, chunk)
    if len(values):
        checked_column_squares(name, values)
    return values


@dataclass(frozen=True, eq=False)
class Rows:
    """X and Y, both 2-D and not yet read, with the weight and the label of each row."""

    X: Any
    Y: Any
    weights: Floats | None
    labels: Labels | None = None

    @classmethod
    def checked(
        cls, X: Any, Y: Any, sample_weight: Data | None, labels: Labels | None = None
    ) -> "Rows":
        if X.ndim != 2 or Y.ndim not in (1, 2) or 0 in X.shape + Y.shape:
            raise InputError(
                f"X has shape {X.shape} and Y {Y.shape}: pass non-empty matrices with one row per "
                "sample (Y may be a vector)"
            )
        if X.shape[0] != Y.shape[0]:
            raise InputError(
                f"X has {X.shape[0]} rows but Y has {Y.shape[0]}: pass one row per sample"
            )
        Y = Y[:, None] if Y.ndim == 1 else Y
        if (width := X.shape[1] + Y.shape[1]) > MAX_COLUMNS:
            raise SizeLimitError(
                f"X and Y have {width:,} columns, past the limit of {MAX_COLUMNS:,} for reducing "
                "their rows: pass them to Problem instead"
            )
        Y = Y.compute() if is_lazy(Y) and not is_lazy(X) else Y
        return cls(X, Y, as_sample_weight(sample_weight, X.shape[0]), labels)

    def summarise(self, subsets: Sequence[Subset]) -> Summaries:
        """A summary of each subset of the rows, from one pass; None where it has no weight."""
        with Progress("Reducing the rows", None if is_lazy(self.X) else len(self.Y)) as progress:
            if is_lazy(self.X):
                return self._summarise_with_dask(subsets)
            return _summarise(self.X, self.Y, self.weights, subsets, 0, progress)

    def _summarise_with_dask(self, subsets: Sequence[Subset]) -> Summaries:
        dask = import_extra("dask", "dask")
        X = self.X if self.X.numblocks[1] == 1 else self.X.rechunk({0: "auto", 1: -1})
        ranges = list(pairwise(np.cumsum([0, *X.chunks[0]]).tolist()))
        # Unoptimised graphs keep their keys, so a Y made from X shares X's chunks.
        x_chunks = X.to_delayed(optimize_graph=False).ravel()
        if is_lazy(self.Y):
            y_chunks = self.Y.rechunk((X.chunks[0], -1)).to_delayed(optimize_graph=False).ravel()
        else:
            y_chunks = [self.Y[start:stop] for start, stop in ranges]
        tasks = [
            dask.delayed(_summarise)(
                x,
                y,
                weights=None if self.weights is None else self.weights[start:stop],
                subsets=[_within(subset, start, stop) for subset in subsets],
                first=start,
            )
            for x, y, (start, stop) in zip(x_chunks, y_chunks, ranges, strict=True)
        ]
        # A fixed tree, so that the rounding does not depend on the scheduler.
        while len(tasks) > 1:
            tasks = [
                dask.delayed(_merge_each)(*tasks[k : k + MERGED_AT_ONCE])
                for k in range(0, len(tasks), MERGED_AT_ONCE)
            ]
        # Dask's own default, a thread per core, would let the machine decide the memory.
        fitting = max(CHUNK_BYTES_IN_FLIGHT // (8 * max(X.chunks[0]) * X.shape[1]), 1)
        threads = dask.config.get("num_workers", None) or min(fitting, os.cpu_count() or 1)
        return tasks[0].compute(num_workers=threads)


def _within(subset: Subset, start: int, stop: int) -> Subset:
    """The part of a subset from row `start` to `stop`, counted from `start`."""
    if isinstance(subset, slice):
        low, high = np.clip([subset.start, subset.stop], start, stop) - start
        return slice(int(low), int(high))
    rows = subset[slice(*np.searchsorted(subset, [start, stop]))] - start
    is_range = len(rows) and (np.diff(rows) == 1).all()
    return slice(int(rows[0]), int(rows[-1]) + 1) if is_range else rows


def _summarise(
    X: Any,
    Y: Any,
    weights: Floats | None,
    subsets: Sequence[Subset],
    first: int,
    progress: Progress | None = None,
) -> Summaries:
    totals: Summaries = [None] * len(subsets)
    for start, stop in row_ranges(X.shape[0], X.shape[1] + Y.shape[1]):
        x = checked_chunk("X", as_dense(X[start:stop]), first + start)
        y = checked_chunk("Y", as_dense(Y[start:stop]), first + start)
        for k, subset in enumerate(subsets):
            chosen = _within(subset, start, stop)
            rows, shares = np.hstack([x[chosen], y[chosen]]), None
            if weights is not None:
                shares = weights[start:stop][chosen]
                rows, shares = rows[shares > 0], shares[shares > 0]
            if len(rows):
                totals[k] = merge([totals[k], Summary.of(rows, shares)])
        if progress is not None:
            progress.advance(stop - start)
    return totals


def _merge_each(*parts: Summaries) -> Summaries:
    return [merge(same_subset) for same_subset in zip(*parts, strict=True)]
