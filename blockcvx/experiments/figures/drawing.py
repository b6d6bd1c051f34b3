"""Pieces that the figures share."""

from typing import TYPE_CHECKING, TypedDict, Unpack

import pandas as pd

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Style(TypedDict, total=False):
    """How a line is drawn, in matplotlib's words."""

    color: str
    label: str
    linestyle: str
    linewidth: float


def reference_line(label: str = "", color: str = "0.35") -> Style:
    """The style of a line that marks a bound, or a value that a source states."""
    return Style(label=label, color=color, linestyle=":", linewidth=1.2)


def panels(
    figure: "Figure", n_cols: int, *, n_rows: int = 1, sharex: bool = False, sharey: bool = False
) -> list["Axes"]:
    """A grid of new axes, row after row."""
    grid = figure.subplots(n_rows, n_cols, sharex=sharex, sharey=sharey, squeeze=False)
    for ax in grid.flat:
        ax.grid(alpha=0.25)
    return list(grid.flat)


def curve(ax: "Axes", table: pd.DataFrame, x: str, y: str, **style: Unpack[Style]) -> None:
    """Draw a column of a summary against another, with its confidence interval as a band."""
    (line,) = ax.plot(table[x], table[y], marker="o", markersize=3, **style)
    stem = y.removesuffix("_rate")
    low = table[f"{stem}_low"]
    high = table[f"{stem}_high"]
    ax.fill_between(table[x], low, high, color=line.get_color(), alpha=0.13, linewidth=0)


def legend_below(figure: "Figure", n_columns: int) -> None:
    """Draw one legend for all panels."""
    entries: dict[str, Artist] = {}
    for ax in figure.axes:
        handles, labels = ax.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    figure.legend(
        entries.values(), entries, loc="outside lower center", ncols=n_columns, frameon=False
    )
