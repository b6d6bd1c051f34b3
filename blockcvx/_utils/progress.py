"""Progress bars for long runs, shown on terminals only."""

import sys
from collections.abc import Iterable, Iterator
from threading import Lock, Timer
from typing import TYPE_CHECKING, Self, TypeVar

if TYPE_CHECKING:
    from rich.progress import Progress as Bar

T = TypeVar("T")
QUIET_SECONDS = 2.0


class Progress:
    """Appears once a run has taken a while, and only for the outermost run.

    With no `total` it shows only that the run is alive.
    """

    _terminal = Lock()

    def __init__(self, description: str, total: float | None = None) -> None:
        self._description, self._total, self._completed = description, total, 0.0
        self._timer: Timer | None = None
        self._bar: Bar | None = None

    def __enter__(self) -> Self:
        if sys.stderr is not None and sys.stderr.isatty() and self._terminal.acquire(False):
            self._timer = Timer(QUIET_SECONDS, self._show)
            self._timer.daemon = True
            self._timer.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer.join()
            if self._bar is not None:
                self._bar.stop()
            self._terminal.release()

    def advance(self, steps: float = 1) -> None:
        self._completed += steps
        if self._bar is not None:
            self._bar.update(self._bar.task_ids[0], completed=self._completed)

    def _show(self) -> None:
        from rich import console, markup, progress

        bar = progress.Progress(
            console=console.Console(stderr=True), transient=True, redirect_stdout=False
        )
        bar.add_task(
            markup.escape(self._description), total=self._total, completed=int(self._completed)
        )
        bar.start()
        self._bar = bar


def track(items: Iterable[T], description: str, total: int) -> Iterator[T]:
    """Yield `items`, counting each on a progress bar."""
    with Progress(description, total) as progress:
        for item in items:
            yield item
            progress.advance()
