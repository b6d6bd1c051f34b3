"""The `--plot` option."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from .output import check_destination


@dataclass(frozen=True, kw_only=True)
class Picture:
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Draw the result as .png, .pdf or .svg.")
    ] = None

    def __post_init__(self) -> None:
        if self.plot is not None:  # a bad name or a missing extra shows before any work
            from ..plot import canvas

            check_destination(self.plot)
            canvas.image_format(self.plot)
            canvas.offscreen_axes()

    def draw(self, kind: str, result: Any) -> None:
        if self.plot is not None:
            from .. import plot
            from ..plot.canvas import offscreen_axes

            plot.save(getattr(plot, kind)(result, ax=offscreen_axes()), self.plot)
