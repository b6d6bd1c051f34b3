"""What all plots share: axes, colours, users' names as plain text, and saving."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from blockcvx._utils.text import plain
from blockcvx.errors import InputError, import_extra
from blockcvx.io.atomic import atomic_write

# From the Okabe-Ito palette, which colour-blind readers can tell apart.
BLUE, VERMILION, ORANGE, GREEN, GREY = "#0072B2", "#D55E00", "#E69F00", "#009E73", "#999999"
SIZE = (7.5, 4.8)
MOST_TICK_NAMES = 40
FORMATS = ("png", "pdf", "svg")


def axes(ax: Any) -> Any:
    if ax is not None:
        return ax
    return import_extra("matplotlib.pyplot", "plot").subplots(figsize=SIZE, layout="constrained")[1]


def offscreen_axes() -> Any:
    """Axes that need no display and that pyplot does not hold on to."""
    return import_extra("matplotlib.figure", "plot").Figure(SIZE, layout="constrained").subplots()


def label(name: object) -> str:
    text = plain(name)
    return text if len(text) <= 28 else text[:27] + "…"


def name_ticks(axis: Any, names: Sequence[object] | None, places: Any = None) -> None:
    """Show the names if there is room for all of them, and whole numbers otherwise."""
    if names is None or len(names) > MOST_TICK_NAMES:
        axis.get_major_locator().set_params(integer=True, min_n_ticks=1)
        return
    turn = 90 if axis.axis_name == "x" and sum(len(label(n)) + 2 for n in names) > 70 else 0
    places = range(len(names)) if places is None else places
    axis.set_ticks(places, list(map(label, names)), parse_math=False, rotation=turn, fontsize=7)


def legend_below(ax: Any, **options: Any) -> None:
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.13), ncols=4, frameon=False, **options)


def image_format(file: str | PathLike[str]) -> str:
    kind = Path(file).suffix.lower().removeprefix(".")
    if kind not in FORMATS:
        raise InputError(f"cannot draw into {str(file)!r}: end the name in .png, .pdf or .svg")
    return kind


def save(ax: Any, file: str | PathLike[str]) -> None:
    """Write the figure of `ax` as PNG, PDF or SVG, atomically."""
    kind = image_format(file)
    with atomic_write(file) as stream:
        ax.figure.savefig(stream, format=kind, dpi=150)
