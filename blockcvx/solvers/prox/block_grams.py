"""What the kernel knows of each block's curvature when the working set has no Gram matrix.

A small block has its own Gram matrix. A large one has only its Lipschitz constant, so that time and
memory stay linear in its rows.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, Self

import numpy as np

from blockcvx._utils.arrays import Floats, Indices, Mask, Matrix
from blockcvx.core.partition import Axis

from . import costs

Spans = list[list[int]]  # each block's first row, and the row after its last
POWER_ITERATIONS = 12
POWER_MARGIN = 1.05  # a step descends even if the true constant is twice as large


class BlockGrams(NamedTuple):
    """As in `Quadratic`, with the number of entries of each."""

    entries: Floats
    lengths: Axis

    @classmethod
    def of(
        cls, axis: Axis, n_samples: int, grams: Callable[[Spans], Iterable[Floats]], width: int = 1
    ) -> Self:
        """Those of the small blocks. An entry of each of `grams` is `width` numbers."""
        is_small = (axis.sizes > 1) & (axis.sizes <= largest_small_block(n_samples))
        matrices = [gram.ravel() for gram in grams(spans_of(axis, is_small.nonzero()[0]))]
        return cls(np.concatenate([[], *matrices]), Axis(is_small * axis.sizes**2 * width))

    def then(self, later: Self) -> "BlockGrams":
        lengths = Axis(np.concatenate([self.lengths.sizes, later.lengths.sizes]))
        return BlockGrams(np.concatenate([self.entries, later.entries]), lengths)

    def only(self, wanted: Mask) -> "BlockGrams":
        kept = self.entries[wanted.repeat(self.lengths.sizes)]
        return BlockGrams(kept, Axis(self.lengths.sizes[wanted]))


def largest_small_block(n_samples: int) -> int:
    return min(n_samples, costs.MAX_SMALL_BLOCK_ROWS)


def spans_of(axis: Axis, blocks: Indices) -> Spans:
    return np.column_stack([axis.starts[blocks], axis.starts[blocks + 1]]).tolist()


def large_blocks(axis: Axis, n_samples: int) -> Iterator[tuple[int, slice]]:
    """Each block that has no Gram matrix although it has several rows, and its rows."""
    for i in (axis.sizes > largest_small_block(n_samples)).nonzero()[0].tolist():
        yield i, slice(axis.starts[i], axis.starts[i + 1])


def lipschitz_constant(columns: Matrix) -> float:
    """About the largest eigenvalue of their Gram matrix, by power iteration; 1 in place of 0."""
    vector: Floats = np.random.default_rng(0).standard_normal(int(columns.shape[1]))
    for _ in range(POWER_ITERATIONS):
        vector = columns.T @ (columns @ vector)
        if not (value := np.abs(vector).max()):
            return 1.0
        vector /= value
    fitted = columns @ vector
    return POWER_MARGIN * float(fitted @ fitted / (vector @ vector))
