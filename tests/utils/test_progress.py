"""Progress shows on a terminal and in a notebook, leaves nothing behind, and spares pipes."""

import builtins
import io
import sys
from threading import Condition
from types import SimpleNamespace

import pytest

from blockcvx._utils import progress
from blockcvx._utils.progress import Progress, track

PATIENCE = 60  # seconds, after which a test fails instead of hanging
ERASE_LINE = "\x1b[2K"


class Screen:
    """What has been drawn, in order."""

    def __init__(self):
        self.frames = []
        self._drawn = Condition()

    def draw(self, text):
        with self._drawn:
            self.frames.append(text)
            self._drawn.notify_all()

    def wait_for(self, *words, without="\0"):
        def is_there():
            last = "".join(self.frames[-1:])
            return all(word in last for word in words) and without not in last

        with self._drawn:
            assert self._drawn.wait_for(is_there, PATIENCE), self.frames[-3:]


@pytest.fixture(autouse=True)
def no_delay(monkeypatch):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0.0)
    monkeypatch.setattr(progress, "REFRESH_SECONDS", 0.01)


def terminal(monkeypatch):
    screen = Screen()

    class Terminal(io.StringIO):
        def isatty(self):
            return True

        def write(self, text):
            if text:
                screen.draw(text)

    for name in ("TTY_COMPATIBLE", "TTY_INTERACTIVE", "FORCE_COLOR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "100")
    monkeypatch.setattr(sys, "stderr", Terminal())
    return screen


def notebook(monkeypatch):
    """A kernel as rich recognises it, without ipywidgets."""
    screen = Screen()

    class DisplayHandle:
        def display(self, shown, raw):
            assert not screen.frames, "a run takes one output of its cell"
            self.update(shown, raw)

        def update(self, shown, raw=False):
            screen.draw((shown if raw else shown._repr_mimebundle_((), ()))["text/plain"])

    shell = type("ZMQInteractiveShell", (), {})
    monkeypatch.setattr(builtins, "get_ipython", shell, raising=False)
    monkeypatch.setattr("rich._console", None)
    monkeypatch.setitem(sys.modules, "ipykernel", SimpleNamespace())
    display = SimpleNamespace(DisplayHandle=DisplayHandle)
    monkeypatch.setitem(sys.modules, "IPython.display", display)
    return screen


@pytest.mark.parametrize(("place", "last"), [(terminal, ERASE_LINE), (notebook, "")])
def test_a_bar_advances_and_is_erased_even_by_an_error(place, last, monkeypatch, capsys):
    screen = place(monkeypatch)

    def interrupted():
        for k in track(range(4), "Solving [a]", 4):
            screen.wait_for("Solving [a]", f" {25 * k}%")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), Progress("Outer"):
        interrupted()
    assert screen.frames[-1].endswith(last) if last else screen.frames[-1] == ""
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("place", [terminal, notebook])
def test_a_run_without_a_total_shows_the_first_count_inside_it(place, monkeypatch):
    screen = place(monkeypatch)
    with Progress("Certifying"):
        with Progress("Refining", 2) as refining, Progress("Solving", 5):
            refining.advance()
            screen.wait_for("Certifying", "Refining", "50%")
        screen.wait_for("Certifying", without="Refining")
    assert not any("Solving" in frame for frame in screen.frames)


@pytest.mark.parametrize("place", [terminal, notebook])
def test_a_short_run_shows_nothing(place, monkeypatch):
    screen = place(monkeypatch)
    monkeypatch.setattr(progress, "QUIET_SECONDS", PATIENCE)
    assert list(track("ab", "Solving", 2)) == ["a", "b"]
    assert not screen.frames


@pytest.mark.parametrize("has_ipykernel", [False, True])
def test_a_pipe_gets_nothing(has_ipykernel, monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")  # with which rich takes a pipe for a terminal
    if has_ipykernel:
        monkeypatch.setitem(sys.modules, "ipykernel", SimpleNamespace())
    with Progress("Solving") as run:
        if has_ipykernel:
            run._thread.join(PATIENCE)
    assert capsys.readouterr() == ("", "")
