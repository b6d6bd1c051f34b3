"""The commands, and what becomes of errors."""

import atexit
import gc
import io
import pkgutil
import sys
import traceback
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated, NoReturn

import typer

from blockcvx import __version__
from blockcvx._utils.text import SPELL_OUT
from blockcvx.errors import ConvergenceWarning, DisagreementError, InputError, MissingExtraError

from . import commands
from .destinations import checking_outputs
from .flags import with_flags
from .option_groups import expand_groups
from .output import Exit, note

GC_THRESHOLD = 50_000  # allocations between collections


def _show_version(asked: bool) -> None:
    if asked:
        print(f"blockcvx {__version__}")
        raise typer.Exit


def _overview(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Block-regularised regression with primal-dual-witness certificates.

    Exit status: 0 success, 1 a proved failure or a wrong audited answer, 2 any error,
    3 undecided or not converged.
    """


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    note(f"Warning: {with_flags(message)}")


def build_app() -> typer.Typer:
    """The program, with a command for each module of `commands`."""
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback()(_overview)
    for _, name, _ in pkgutil.iter_modules(commands.__path__):
        command = import_module(f"{commands.__name__}.{name}").command
        register = app.command(name, short_help=(command.__doc__ or "").partition("\n")[0])
        register(checking_outputs(expand_groups(command)))
    return app


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run one command line, by default the process's own, and exit with its status."""
    if arguments is None:
        # Searching the libraries' modules for garbage, as they load and at exit, takes 0.3 s.
        gc.set_threshold(GC_THRESHOLD)
        atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors=SPELL_OUT)
    app = build_app()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", ConvergenceWarning)
            warnings.showwarning = _show_warning
            typer.main.get_command(app)(arguments, prog_name="blockcvx")
    except SystemExit as stop:
        # Status 1 is reserved for verdicts, and typer also uses it for aborts and closed pipes.
        sys.exit(Exit.ERROR if stop.code == 1 and stop.code is not Exit.FAILURE else stop.code)
    except (InputError, DisagreementError, MissingExtraError, OSError, MemoryError) as error:
        note(f"Error: {with_flags(error) or type(error).__name__}")
    except Exception:
        traceback.print_exc()
    sys.exit(Exit.ERROR)
