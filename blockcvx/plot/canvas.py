"""What all plots share: axes, colours, users' names as plain text, and saving."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from blockcvx._utils.arrays import Floats
from blockcvx._utils.text import plain
from blockcvx.errors import InputError, import_extra
from blockcvx.io.atomic import atomic_write

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import XAxis, YAxis

# From the Okabe-Ito palette, which colour-blind readers can tell apart.
BLUE = "#0072B2"
VERMILION = "#D55E00"
ORANGE = "#E69F00"
GREEN = "#009E73"
GREY = "#999999"

SIZE = (7.5, 4.8)
MOST_TICK_NAMES = 40
LONGEST_LABEL = 28
CHARACTERS_ACROSS = 70  # of tick labels, side by side
FORMATS = ("png", "pdf", "svg")


def axes(ax: "Axes | None") -> "Axes":
    """`ax`, or else the axes of a new pyplot figure."""
    if ax is not None:
        return ax
    return import_extra("matplotlib.pyplot", "plot").subplots(figsize=SIZE, layout="constrained")[1]


def offscreen_axes() -> "Axes":
    """Axes that need no display and that pyplot does not hold on to."""
    return import_extra("matplotlib.figure", "plot").Figure(SIZE, layout="constrained").subplots()


def label(name: object) -> str:
    """A user's name as plain text, cut short if it is long."""
    text = plain(name)
    return text if len(text) <= LONGEST_LABEL else text[: LONGEST_LABEL - 1] + "…"


def name_ticks(
    axis: "XAxis | YAxis",
    names: Sequence[object] | None,
    places: Sequence[int] | Floats | None = None,
) -> None:
    """Show the names if there is room for all of them, and whole numbers otherwise."""
    if names is None or len(names) > MOST_TICK_NAMES:
        # A linear axis has a MaxNLocator, which takes these.
        axis.get_major_locator().set_params(integer=True, min_n_ticks=1)  # type: ignore[call-arg]
        return
    labels = [label(name) for name in names]
    is_crowded = axis.axis_name == "x" and sum(len(text) + 2 for text in labels) > CHARACTERS_ACROSS
    places = range(len(names)) if places is None else places
    axis.set_ticks(places, labels, parse_math=False, rotation=90 if is_crowded else 0, fontsize=7)


def legend_below(ax: "Axes") -> None:
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.13), ncols=4, frameon=False)


def image_format(file: str | PathLike[str]) -> str:
    """The one of `FORMATS` that the file's name ends in."""
    kind = Path(file).suffix.lower().removeprefix(".")
    if kind not in FORMATS:
        raise InputError(f"cannot draw into {str(file)!r}: end the name in .png, .pdf or .svg")
    return kind


def save(ax: "Axes", file: str | PathLike[str]) -> None:
    """Write a plot to a file, atomically.

    Args:
        ax: what a function of this module returned. Its whole figure is written.
        file: a name that ends in .png, .pdf or .svg.

    Example:
        >>> from pathlib import Path
        >>> import blockcvx as bc
        >>> bc.plot.save(bc.plot.graph([[0, 1], [0, 0]]), "graph.pdf")
        >>> Path("graph.pdf").read_bytes()[:4]
        b'%PDF'
    """
    kind = image_format(file)
    figure = ax.figure.figure  # the whole figure, if `ax` is in a subfigure
    with atomic_write(file) as stream:
        figure.savefig(stream, format=kind, dpi=150)
