"""Progress bars for long runs, on terminals and in notebooks. A pipe gets nothing."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import copy_context
from threading import Event, Lock, Thread
from time import monotonic
from typing import TYPE_CHECKING, ClassVar, Self, TypeVar

if TYPE_CHECKING:
    from rich.progress import Progress as Bars

T = TypeVar("T")
QUIET_SECONDS = 2.0
REFRESH_SECONDS = 0.25


class Progress:
    """Appears once the outermost run has taken a while, and disappears with it.

    With no `total` it shows that the run is alive, and below it the first run inside that counts.
    """

    _screen = Lock()
    _outermost: ClassVar["Progress | None"] = None

    def __init__(self, description: str, total: float | None = None) -> None:
        self._description, self._total, self._completed = description, total, 0.0
        self._is_running = False
        self._inner: Progress | None = None

    def __enter__(self) -> Self:
        self._is_running = True
        self._started = monotonic()
        if (outer := Progress._outermost) is not None:
            if outer._total is None and (self._total or 0) > 1 and len(outer._shown()) == 1:
                outer._inner = self
        elif _may_be_watched() and self._screen.acquire(False):
            Progress._outermost = self
            self._ended = Event()
            # The context tells a kernel which cell the output belongs to.
            self._thread = Thread(target=copy_context().run, args=[self._show], daemon=True)
            self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._is_running = False
        if Progress._outermost is self:
            Progress._outermost = None
            self._ended.set()
            try:
                self._thread.join()
            finally:  # a second Ctrl-C must not silence all later runs
                self._screen.release()

    def advance(self, steps: float = 1) -> None:
        self._completed += steps

    def _shown(self) -> list["Progress"]:
        inner = self._inner
        return [self, inner] if inner is not None and inner._is_running else [self]

    def _show(self) -> None:
        if self._ended.wait(QUIET_SECONDS):
            return
        from rich import console, progress

        screen = console.Console(stderr=True)
        if not (screen.is_jupyter or _is_terminal()):
            return
        bars = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
            progress.TimeRemainingColumn(),
            console=screen,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            get_time=monotonic,
        )
        tasks: dict[Progress, progress.TaskID] = {}
        with _displayed(bars) as refresh:
            while not self._ended.is_set():
                runs = self._shown()
                for run in tasks.keys() - runs:
                    bars.remove_task(tasks.pop(run))
                for run in runs:
                    if run not in tasks:
                        tasks[run] = bars.add_task(
                            run._description,
                            total=run._total,
                            completed=int(run._completed),
                            visible=False,
                        )
                        bars.tasks[-1].start_time = run._started
                    bars.update(tasks[run], completed=run._completed, visible=True)
                refresh()
                self._ended.wait(REFRESH_SECONDS)


def _may_be_watched() -> bool:
    """A test that spares scripts the import of rich, which has the last word."""
    return "ipykernel" in sys.modules or _is_terminal()


def _is_terminal() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()


@contextmanager
def _displayed(bars: "Bars") -> Iterator[Callable[[], None]]:
    """Put the bars on the screen, and give the function that draws them again."""
    if bars.console.is_jupyter:
        # rich's own live display needs ipywidgets, and leaves a dead widget in a saved notebook.
        from IPython.display import DisplayHandle

        handle = DisplayHandle()
        nothing = {"text/plain": ""}
        handle.display(nothing, raw=True)
        try:
            yield lambda: handle.update(bars)
        finally:
            handle.update(nothing, raw=True)
    else:
        with bars:
            yield bars.refresh


def track(items: Iterable[T], description: str, total: int) -> Iterator[T]:
    """Yield `items`, counting each on a progress bar."""
    with Progress(description, total) as progress:
        for item in items:
            yield item
            progress.advance()
