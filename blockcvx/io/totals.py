"""Find a row of totals or means at either end of a table, and subtotals, whatever their names."""

import re
from collections.abc import Sequence
from decimal import Decimal
from typing import NoReturn

import numpy as np

from blockcvx._utils.arrays import Floats, Indices
from blockcvx.errors import Option

from .table import AmbiguousError, Table

_LEAST_WHOLE_SUBTOTAL = 10
_MOST_ROWS = 8  # at one end, as from pandas' describe
_SAMPLE_ROWS = 500
_SAMPLE_COLUMNS = 40
# A row is a summary if a sample would agree so closely with less than this probability.
_CHANCE = 1e-5
_CHANCE_WITH_ODD_NAME = 1e-2


@np.errstate(all="ignore")  # what is not finite matches nothing
def refuse_totals(table: Table) -> None:
    """Stop at a row that holds the totals or the means of the rows before or after it."""
    height, width = table.values.shape
    values = table.values[:, :: 1 + width // _SAMPLE_COLUMNS]
    if table.rows and (subtotals := _subtotals(values)):
        _refuse(table, subtotals[0], subtotals)
    totals = values.sum(axis=0, dtype=float)
    counts = np.full(values.shape[1], height)
    if np.isnan(totals).any():
        totals = np.nansum(values, axis=0)
        counts = (~np.isnan(values)).sum(axis=0)
    for depth in range(min(_MOST_ROWS, height - 2), 0, -1):
        for rows in (range(height - 1, -1, -1), range(height)):
            outer = list(rows[:depth])
            row = rows[depth - 1]
            others = list(rows[depth :: 1 + height // _SAMPLE_ROWS])
            names = table.rows and [table.rows[i] for i in (row, *others)]
            if _is_summary(
                values[row].astype(float),
                sample=values[others].astype(float),
                total=totals - np.nansum(values[outer], axis=0, dtype=float),
                count=counts - (~np.isnan(values[outer])).sum(axis=0),
                is_named=bool(names),
                has_odd_name=bool(names and _is_odd(names[0], names[1:])),
            ):
                _refuse(table, row, outer)


def _refuse(table: Table, row: int, rows: list[int]) -> NoReturn:
    """Name `row` as a summary, and advise leaving out all of `rows`."""
    lines = sorted(i + 1 if table.lines is None else int(table.lines[i]) for i in rows)
    raise AmbiguousError(
        f"{table.place(row)} holds the totals, means or counts of other rows, so it looks like a "
        "summary and not a sample",
        remedy=[
            "leave it out with ",
            Option("skip_lines", lines),
            ", or keep it with ",
            Option("trust_values", True),
        ],
    )


def _subtotals(values: Floats) -> list[int]:
    """The rows that each add up the rows since the one before, if there are several such."""
    terms = np.nan_to_num(values)
    sums = np.cumsum(terms, axis=0) - terms  # of the rows above
    rows = []
    start = 0
    while start < len(values):
        group = slice(start + 2, start + _SAMPLE_ROWS)
        adds_up = np.isclose(values[group], sums[group] - sums[start], rtol=1e-6).all(axis=1)
        found = np.flatnonzero(adds_up & values[group].all(axis=1))
        if not len(found):
            break
        rows.append(start + 2 + int(found[0]))
        start = rows[-1] + 1
    # Small whole numbers, such as 0 and 1, add up by chance.
    is_telling = (np.abs(values[rows]) >= _LEAST_WHOLE_SUBTOTAL) | (values[rows] % 1 != 0)
    reaches_end = start >= len(values) - 1  # a grand total may follow
    return rows if len(rows) > 1 and reaches_end and is_telling.any(axis=1).all() else []


def _is_odd(name: str, others: Sequence[str]) -> bool:
    """Whether a name is empty, or breaks a pattern that all the others follow, as s1 and s2 do."""

    def pattern(name: str) -> str:
        return re.sub(r"\d+", "0", re.sub("[a-z]+", "a", re.sub("[A-Z]+", "A", name)))

    patterns = set(map(pattern, others))
    return pattern(name) not in patterns and (len(patterns) == 1 or not name)


def _is_summary(
    row: Floats, sample: Floats, total: Floats, count: Indices, is_named: bool, has_odd_name: bool
) -> bool:
    """Whether `row` is, in most columns, the total or the mean of others, given some of those."""
    low = np.fmin.reduce(sample)
    high = np.fmax.reduce(sample)
    varies = np.isfinite(row + total) & (low < high)
    excess = np.abs(row) / np.maximum(-low, high)
    share = row / total
    # Far beyond the rest, a total may also be out of date, or count subtotals.
    is_total = (excess > 1) & (np.abs(share - 1) <= np.where(excess > 4, 0.6, 1e-3))
    if has_odd_name and 2 * is_total.sum() > np.isfinite(row).sum():
        return True
    if len(sample) < 3 or not varies.any():
        return False
    row = row[varies]
    sample = sample[:, varies]
    total = total[varies]
    count = count[varies]
    mean = total / count
    spread = np.nanstd(sample, axis=0)
    exponents = [Decimal(repr(value)).normalize().as_tuple().exponent for value in row.tolist()]
    rounding = 0.5 * 10.0 ** np.minimum(np.array(exponents), 0)
    # Fractions may have been rounded after they were added up.
    total_rounding = np.where(row % 1, rounding * (1 + np.sqrt(count)), rounding)
    # The centre point of a designed experiment is the mean, and is a sample.
    mean_or_none = np.where(np.isclose(2 * mean, (low + high)[varies], atol=0), np.nan, mean)
    # The margin of a pivot table is a weighted mean, which is only near the plain one.
    slack = spread / 8 if has_odd_name and len(row) > 2 else 1e-6 * spread
    chance = np.ones(len(row))
    targets = [(total, total_rounding), (mean_or_none, rounding)]
    if is_named and len(row) > 1:  # one whole number meets these too often by chance
        # Beside subtotals, which count each row again, the grand total is half of the sum.
        targets.append((total / 2, total_rounding))
        targets.append((np.where(row == count, row, np.nan), rounding))
    for target, tolerance in targets:
        error = np.abs(row - target)
        agrees = error <= tolerance + slack + 1e-6 * np.abs(target)
        # How often a sample comes as close: as seen, or by a Cauchy law for its heavy tails.
        window = np.maximum(error, rounding)
        seen = (np.abs(sample - target) <= window).mean(axis=0)
        expected = 2 * window / (np.pi * spread * (1 + ((target - mean) / spread) ** 2))
        chance = np.where(agrees & (row != 0), np.fmin(chance, np.maximum(seen, expected)), chance)
    rare = chance[chance < 0.1]
    limit = _CHANCE_WITH_ODD_NAME if has_odd_name else _CHANCE
    return bool(2 * len(rare) > len(chance) and rare.prod() < limit)
