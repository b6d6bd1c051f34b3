"""Θ with its block grid, and an interaction graph as a matrix."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from blockcvx._utils.arrays import Data, Floats, Indices, Mask
from blockcvx._utils.validation import as_real_array, require_finite
from blockcvx.arguments.labels import names_of
from blockcvx.core.block_problem import Theta, latent_of, theta_of
from blockcvx.core.partition import Axis, Partition
from blockcvx.errors import InputError

from . import canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import XAxis, YAxis

    from blockcvx.sysid import Identification

MOST_GRID_LINES = 60
MOST_SUBSYSTEM_NAMES = 30
MOST_CELLS = 250  # along one side; more would be thinner than a pixel


def theta(estimate: Theta, blocks: Partition | None = None, ax: "Axes | None" = None) -> "Axes":
    """Draw Θ as a heat map, block after block.

    In a large Θ each cell shows the entry of largest magnitude among those it covers, so that no
    non-zero block disappears.

    Args:
        estimate: a solution, a certificate, or a p×r matrix.
        blocks: the grid to draw. By default a result's own, and else each row is a block.
        ax: where to draw; by default in a new figure.

    Returns:
        The axes.

    Example:
        >>> import blockcvx as bc
        >>> bc.plot.theta([[1, 0], [2, 0], [0, 0]], bc.Partition([2, 1], [1, 1])).get_title()
        'Θ: 1 of 4 blocks are non-zero'
    """
    estimate = latent_of(estimate)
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
    rows = _in_block_order(blocks.row_axis)
    cols = _in_block_order(blocks.col_axis)

    ax = canvas.axes(ax)
    magnitudes = np.abs(values)
    limit = magnitudes.max() or 1.0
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
    for edge in _grid_lines(blocks.row_axis):
        ax.axhline(edge, color=canvas.GREY, linewidth=0.5)
    for edge in _grid_lines(blocks.col_axis):
        ax.axvline(edge, color=canvas.GREY, linewidth=0.5)
    feature_names = problem.feature_names if problem else None
    response_names = problem.response_names if problem else None
    _name_side(ax.yaxis, blocks.row_axis, feature_names, magnitudes.max(axis=1))
    _name_side(ax.xaxis, blocks.col_axis, response_names, magnitudes.max(axis=0))
    support = blocks.support_of(values)
    title = f"Θ: {support.sum()} of {support.size} blocks are non-zero"
    ax.set(xlabel="response", ylabel="predictor", title=title)
    return ax


def _grid_lines(axis: Axis) -> list[float]:
    """The places between blocks; none if there are too many to see."""
    return (axis.starts[1:-1] - 0.5).tolist() if len(axis) <= MOST_GRID_LINES else []


def _name_side(
    side: "XAxis | YAxis", axis: Axis, names: Sequence[str] | None, sizes: Floats
) -> None:
    """Show the blocks' labels, or else their members' `names`. Each member has one of `sizes`."""
    order = _in_block_order(axis)
    sizes = sizes[order]
    if axis.labels is not None:
        centres = (axis.starts[:-1] + axis.starts[1:] - 1) / 2
        _name_the_largest(side, axis.labels, centres, np.maximum.reduceat(sizes, axis.starts[:-1]))
    elif names:
        places = np.arange(len(order), dtype=float)
        _name_the_largest(side, [names[k] for k in order], places, sizes)
    else:
        canvas.name_ticks(side, None)


def _name_the_largest(
    side: "XAxis | YAxis", names: Sequence[object], places: Floats, sizes: Floats
) -> None:
    """Show the names. Where they would overlap, keep those of the larger coefficients."""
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
    """At most `MOST_CELLS` rows, each with the entries of largest magnitude that it covers."""
    if len(values) <= MOST_CELLS:
        return values
    starts = np.arange(MOST_CELLS) * len(values) // MOST_CELLS
    high = np.maximum.reduceat(values, starts)
    low = np.minimum.reduceat(values, starts)
    return np.where(high >= -low, high, low)


def graph(
    estimate: "Identification | Data",
    truth: "Identification | Data | None" = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw which subsystem drives which, as a matrix without its diagonal.

    Args:
        estimate: from `sysid.identify`, or a square matrix whose entry [i, j] is non-zero if j
            drives i.
        truth: the true graph, likewise. With it, edges are coloured as found, false or missed.
        ax: where to draw; by default in a new figure.

    Returns:
        The axes.

    Example:
        >>> import blockcvx as bc
        >>> ax = bc.plot.graph([[0, 1], [0, 0]], truth=[[0, 1], [1, 0]])
        >>> ax.get_legend_handles_labels()[1]
        ['found (1)', 'false (0)', 'missed (1)']
    """
    found = _edges("estimate", estimate)
    n = len(found)
    kinds = [("edge", found, canvas.BLUE, "s")]
    if truth is not None:
        if (true := _edges("truth", truth)).shape != found.shape:
            raise InputError(f"truth has shape {true.shape}: pass one of shape {found.shape}")
        kinds = [
            ("found", found & true, canvas.BLUE, "s"),
            ("false", found & ~true, canvas.VERMILION, "X"),
            ("missed", ~found & true, canvas.ORANGE, "o"),
        ]
    ax = canvas.axes(ax)
    size = float(np.clip(200 / n, 1.5, 14))
    for name, edges, colour, marker in kinds:
        driven, driver = edges.nonzero()
        ax.plot(
            driver,
            driven,
            marker,
            color=colour,
            markersize=size if marker == "s" else max(size, 4),
            markeredgewidth=0,
            label=f"{name} ({len(driver)})",
        )
    ax.set(xlim=(-0.5, n - 0.5), ylim=(n - 0.5, -0.5), aspect="equal", title="Interaction graph")
    ax.set(xlabel="driving subsystem", ylabel="driven subsystem")
    names = getattr(estimate, "names", None)
    shown = range(0, n, 1 + n // MOST_SUBSYSTEM_NAMES)
    for axis in (ax.xaxis, ax.yaxis):
        canvas.name_ticks(axis, names and [names[k] for k in shown], shown)
    legend = ax.legend(loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False)
    for handle in legend.get_lines():
        handle.set_markersize(7)
    return ax


def _edges(name: str, value: "Identification | Data") -> Mask:
    """The checked adjacency matrix, without its diagonal."""
    matrix = as_real_array(name, getattr(value, "graph", value))
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.size:
        raise InputError(f"{name} has shape {matrix.shape}: pass a square matrix")
    return (matrix != 0) & ~np.eye(len(matrix), dtype=bool)
