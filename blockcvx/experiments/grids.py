"""The points at which trials run."""

from collections.abc import Iterable, Mapping
from itertools import product
from math import isfinite, prod
from typing import TypeAlias

import numpy as np

from blockcvx.errors import InputError, SizeLimitError

Cell: TypeAlias = bool | int | float | str | None  # what both a table and JSON can hold
Point = dict[str, Cell]
Outcome = dict[str, Cell]  # what one trial returns
# Lists of values by name, for all their combinations; or the points themselves.
Grid: TypeAlias = Mapping[str, object] | Iterable[Mapping[str, object]]

MAX_TRIALS = 2_000_000  # in one run; each is a row that is held in memory


def as_cell(what: str, value: object) -> Cell:
    """`value` as a plain Python scalar. `what` names it in the error."""
    value = value.item() if isinstance(value, np.generic | np.ndarray) and not value.ndim else value
    if value is not None and not isinstance(value, int | float | str):
        raise InputError(
            f"{what} is a {type(value).__name__}: it must be a number, a string, a bool or None"
        )
    return value


def grid_points(grid: Grid) -> list[Point]:
    """Every combination of a mapping's values, or a given list of points."""
    if isinstance(grid, Mapping):
        axes = [
            list(values) if np.iterable(values) and not isinstance(values, str) else [values]
            for values in grid.values()
        ]
        require_manageable(prod(map(len, axes)))
        grid = [dict(zip(grid, values, strict=True)) for values in product(*axes)]
    given = list(grid) if isinstance(grid, Iterable) else [grid]
    if not given or not all(isinstance(point, Mapping) for point in given):
        raise InputError(
            "grid is empty or holds no points: pass a dictionary of lists, such as "
            "{'n_samples': [100, 200]}, or a list of dictionaries"
        )
    names = list(given[0])
    points: dict[tuple[Cell, ...], Point] = {}
    for point in given:
        if set(point) != set(names) or not all(isinstance(name, str) for name in point):
            raise InputError(
                f"grid has the names {names} and {list(point)}: give every point the same strings"
            )
        values = tuple(as_cell(f"grid[{name!r}]", point[name]) for name in names)
        if any(isinstance(value, float) and not isfinite(value) for value in values):
            raise InputError(f"grid has the point {dict(point)}: pass finite numbers")
        if values in points:
            raise InputError(f"grid has the point {dict(point)} twice: list it once")
        points[values] = dict(zip(names, values, strict=True))
    return list(points.values())


def require_manageable(n_trials: int) -> None:
    """Refuse a run of more than `MAX_TRIALS` trials."""
    if n_trials > MAX_TRIALS:
        raise SizeLimitError(
            f"grid and n_trials ask for {n_trials:,} trials or more, above the limit of "
            f"{MAX_TRIALS:,}: split the grid between runs"
        )
