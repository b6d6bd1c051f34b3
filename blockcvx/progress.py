"""A progress bar for long runs, shown on terminals only."""

import sys
import time
from collections.abc import Iterable, Iterator
from typing import Any, Self, TypeVar

T = TypeVar("T")
QUIET_SECONDS = 2.0


class Progress:
    """Appears once a run has taken a while, and only for the outermost run."""

    _outermost: "Progress | None" = None

    def __init__(self, description: str, total: float | None = None) -> None:
        self._description, self._total = description, total
        self._completed = 0.0
        self._bar: Any = None

    def __enter__(self) -> Self:
        self._start = time.monotonic()
        if Progress._outermost is None:
            Progress._outermost = self
        return self

    def __exit__(self, *_: object) -> None:
        if Progress._outermost is self:
            Progress._outermost = None
        if self._bar is not None:
            self._bar.stop()

    def advance(self, steps: float = 1) -> None:
        self._completed += steps
        if Progress._outermost is not None:
            Progress._outermost._draw()

    def _draw(self) -> None:
        if self._bar is None:
            if time.monotonic() - self._start < QUIET_SECONDS:
                return
            if sys.stderr is None or not sys.stderr.isatty():
                return
            from rich import console, progress

            self._bar = progress.Progress(console=console.Console(stderr=True), transient=True)
            self._bar.add_task(self._description, total=self._total)
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], completed=self._completed)


def track(items: Iterable[T], description: str, total: int) -> Iterator[T]:
    """Yield `items`, counting each on a progress bar."""
    with Progress(description, total) as progress:
        for item in items:
            yield item
            progress.advance()
