"""Θ with its block grid, and an interaction graph as a matrix."""

from typing import Any

import numpy as np

from blockcvx._utils.arrays import Floats, Indices
from blockcvx._utils.validation import as_real_array, require_finite
from blockcvx.arguments.labels import names_of
from blockcvx.core.partition import Axis, Partition
from blockcvx.core.problem import theta_of
from blockcvx.errors import InputError

from . import canvas

MOST_GRID_LINES = 60
MOST_CELLS = 250  # along one side; more would be thinner than a pixel


def theta(estimate: Any, blocks: Partition | None = None, ax: Any = None) -> Any:
    """Θ as a heat map, block after block, from a solution, a certificate or a matrix.

    In a large Θ each cell shows the entry of largest magnitude among those it covers, so that no
    non-zero block disappears.
    """
    problem = getattr(estimate, "problem", None)
    values = as_real_array("estimate", getattr(estimate, "theta", estimate))
    if values.ndim not in (1, 2) or not values.size:
        raise InputError(f"estimate has shape {values.shape}: pass a result or a p×r matrix")
    require_finite("estimate", values)
    values = values.reshape(len(values), -1)
    blocks = blocks or (problem.blocks if problem else Partition([1] * len(values)))
    labels = theta_of(estimate)
    blocks = blocks.fitted_to(*values.shape)
    blocks = blocks.for_columns(names_of(labels.rows), names_of(labels.columns))
    rows, cols = (_in_block_order(axis) for axis in (blocks.row_axis, blocks.col_axis))

    ax, limit = canvas.axes(ax), np.abs(values).max() or 1.0
    image = ax.imshow(
        _pooled(_pooled(values[rows][:, cols]).T).T,
        extent=(-0.5, len(cols) - 0.5, len(rows) - 0.5, -0.5),
        cmap="RdBu_r",
        vmin=-limit,
        vmax=limit,
        aspect="auto",
        interpolation="nearest",
    )
    ax.figure.colorbar(image, ax=ax, label="coefficient")
    sides = (
        (ax.yaxis, ax.axhline, blocks.row_axis, rows, problem and problem.feature_names),
        (ax.xaxis, ax.axvline, blocks.col_axis, cols, problem and problem.response_names),
    )
    for side, draw_line, axis, order, names in sides:
        for edge in axis.starts[1:-1] if len(axis) <= MOST_GRID_LINES else ():
            draw_line(edge - 0.5, color=canvas.GREY, linewidth=0.5)
        sizes = np.abs(values).max(axis=1 if side is ax.yaxis else 0)[order]
        if axis.labels is not None:
            centres = (axis.starts[:-1] + axis.starts[1:] - 1) / 2
            _name_the_largest(
                side, axis.labels, centres, np.maximum.reduceat(sizes, axis.starts[:-1])
            )
        elif names:
            _name_the_largest(side, [names[k] for k in order], np.arange(len(order)), sizes)
        else:
            canvas.name_ticks(side, None)
    support = blocks.support_of(values)
    title = f"Θ: {support.sum()} of {support.size} blocks are non-zero"
    ax.set(xlabel="response", ylabel="predictor", title=title)
    return ax


def _name_the_largest(side: Any, names: Any, places: Any, sizes: Floats) -> None:
    """Where names would overlap, those of the larger coefficients win."""
    room = (places[0] + places[-1]) / canvas.MOST_TICK_NAMES
    shown: list[int] = []
    for k in np.argsort(-sizes, kind="stable")[: 10 * canvas.MOST_TICK_NAMES]:
        wanted = sizes[k] > 0 or len(names) <= canvas.MOST_TICK_NAMES
        if wanted and (np.abs(places[shown] - places[k]) > room).all():
            shown.append(k)
    canvas.name_ticks(side, [names[k] for k in shown] or None, places[shown])


def _in_block_order(axis: Axis) -> Indices:
    return axis.members(np.arange(len(axis)))


def _pooled(values: Floats) -> Floats:
    if len(values) <= MOST_CELLS:
        return values
    starts = np.arange(MOST_CELLS) * len(values) // MOST_CELLS
    high, low = np.maximum.reduceat(values, starts), np.minimum.reduceat(values, starts)
    return np.where(high >= -low, high, low)


def graph(estimate: Any, truth: Any = None, ax: Any = None) -> Any:
    """Which subsystem drives which, from an identification or a square boolean matrix.

    With the `truth`, edges are coloured as found, false or missed. The diagonal is left out.
    """
    found = _edges("estimate", estimate)
    n, kinds = len(found), [("edge", found, canvas.BLUE, "s")]
    if truth is not None:
        if (true := _edges("truth", truth)).shape != found.shape:
            raise InputError(f"truth has shape {true.shape}: pass one of shape {found.shape}")
        kinds = [
            ("found", found & true, canvas.BLUE, "s"),
            ("false", found & ~true, canvas.VERMILION, "X"),
            ("missed", ~found & true, canvas.ORANGE, "o"),
        ]
    ax, side = canvas.axes(ax), float(np.clip(200 / n, 1.5, 14))
    for name, edges, colour, marker in kinds:
        driven, driver = edges.nonzero()
        ax.plot(
            *(driver, driven, marker),
            color=colour,
            markersize=side if marker == "s" else max(side, 4),
            markeredgewidth=0,
            label=f"{name} ({len(driver)})",
        )
    ax.set(xlim=(-0.5, n - 0.5), ylim=(n - 0.5, -0.5), aspect="equal", title="Interaction graph")
    ax.set(xlabel="driving subsystem", ylabel="driven subsystem")
    names, shown = getattr(estimate, "names", None), range(0, n, 1 + n // 30)
    for axis in (ax.xaxis, ax.yaxis):
        canvas.name_ticks(axis, names and [names[k] for k in shown], shown)
    legend = ax.legend(loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False)
    for handle in legend.legend_handles:
        handle.set_markersize(7)
    return ax


def _edges(name: str, value: Any) -> Any:
    matrix = as_real_array(name, getattr(value, "graph", value))
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.size:
        raise InputError(f"{name} has shape {matrix.shape}: pass a square matrix")
    return (matrix != 0) & ~np.eye(len(matrix), dtype=bool)
