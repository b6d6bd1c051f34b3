"""Pieces that the figures share."""

from typing import Any

import pandas as pd

REFERENCE = {"color": "0.35", "linestyle": ":", "linewidth": 1.2}


def panels(figure: Any, *shape: int, **options: Any) -> Any:
    """A flat array of axes, in one row unless `shape` has two numbers."""
    axes = figure.subplots(*(1, *shape)[-2:], squeeze=False, **options).ravel()
    for ax in axes:
        ax.grid(alpha=0.25)
    return axes


def curve(ax: Any, table: pd.DataFrame, x: str, y: str, **style: Any) -> None:
    """A column of a summary against another, with its confidence interval as a band."""
    (line,) = ax.plot(table[x], table[y], **({"marker": "o", "markersize": 3} | style))
    stem = y.removesuffix("_rate")
    low, high = table[f"{stem}_low"], table[f"{stem}_high"]
    ax.fill_between(table[x], low, high, color=line.get_color(), alpha=0.13, linewidth=0)


def legend_below(figure: Any, n_columns: int) -> None:
    """One legend for all panels."""
    entries: dict[str, Any] = {}
    for ax in figure.axes:
        handles, labels = ax.get_legend_handles_labels()
        entries.update(zip(labels, handles, strict=True))
    figure.legend(
        entries.values(), entries, loc="outside lower center", ncols=n_columns, frameon=False
    )
