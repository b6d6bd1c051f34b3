"""All that a least-squares loss needs to know about some rows of [X Y]."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from blockcvx._utils.arrays import Floats
from blockcvx.core.compression import joined_triangle, triangle_of
from blockcvx.core.preprocessing import centre

# Cholesky then loses at most six digits in the direction where the data varies least.
LEAST_RCOND = 1e-3


@dataclass(frozen=True, eq=False)
class Summary:
    """Rows z with weights s: `weight` is Σs, and `factor` is F with FᵀF = Σ s·(z − m)(z − m)ᵀ.

    The mean m is the sum of the two rows of `mean_parts`; the first is a row of the data, so
    that a large offset cancels exactly between summaries. `count` is the number of rows, and `low`
    and `high` are each column's least and greatest value.
    """

    weight: float
    mean_parts: Floats
    factor: Floats
    count: int
    low: Floats
    high: Floats

    @classmethod
    def of(cls, rows: Floats, weights: Floats | None) -> "Summary":
        """Summarise rows of positive weight. They are overwritten."""
        shares = np.ones(len(rows)) if weights is None else weights
        total = float(shares.sum())
        low, high = rows.min(axis=0), rows.max(axis=0)
        mean_parts = centre(rows, shares / total)
        if weights is not None:
            rows *= np.sqrt(weights)[:, None]
        return cls(total, mean_parts, triangle_of(rows, LEAST_RCOND), len(rows), low, high)

    @property
    def mean(self) -> Floats:
        return self.mean_parts.sum(axis=0)

    def mean_above(self, other: "Summary") -> Floats:
        """This mean minus the other's."""
        return (self.mean_parts - other.mean_parts).sum(axis=0)


def merge_all_but_one(summaries: Sequence[Summary | None], count: int) -> list[Summary | None]:
    """For each of the first `count` summaries, the `merge` of all the others."""
    grams = [0.0 if part is None else part.factor.T @ part.factor for part in summaries]
    merged = []
    for k in range(count):
        gram = sum(grams[:k] + grams[k + 1 :])  # subtracting from the total could cancel
        merged.append(merge([*summaries[:k], *summaries[k + 1 :]], np.asarray(gram)))
    return merged


def merge(summaries: Iterable[Summary | None], gram: Floats | None = None) -> Summary | None:
    """The summary of all the rows together. None stands for no rows.

    Args:
        gram: the sum of their FᵀF, if that is known.
    """
    parts = [part for part in summaries if part is not None]
    if len(parts) < 2:
        return parts[0] if parts else None
    anchor = max(parts, key=lambda part: part.weight).mean_parts[0]
    means = np.array([part.mean_parts[0] - anchor + part.mean_parts[1] for part in parts])
    between = Summary.of(means, np.array([part.weight for part in parts]))
    factors = [part.factor for part in (*parts, between)]
    if gram is None:
        factor = triangle_of(np.vstack(factors), LEAST_RCOND)
    else:
        factor = joined_triangle(factors, gram + between.factor.T @ between.factor, LEAST_RCOND)
    count = sum(part.count for part in parts)
    low = np.min([part.low for part in parts], axis=0)
    high = np.max([part.high for part in parts], axis=0)
    return Summary(between.weight, np.array([anchor, between.mean]), factor, count, low, high)
