"""The errors and warnings that blockcvx raises."""

from importlib import import_module
from types import ModuleType

from .text import printable


class InputError(ValueError):
    """An argument or a file cannot be used. The message names it, the value and the remedy."""

    @printable
    def __str__(self) -> str:
        return super().__str__()

    @printable
    def __repr__(self) -> str:
        return super().__repr__()


class SizeLimitError(InputError):
    """The input is past a stated limit of size."""


class DisagreementError(RuntimeError):
    """The checker and the standalone verifier contradict each other: a fault in blockcvx."""


class MissingExtraError(ImportError):
    """A feature needs an optional dependency that is not installed."""


class ConvergenceWarning(UserWarning):
    """A solve stopped before its duality gap reached the tolerance."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which command installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"this feature needs {module.partition('.')[0]}: "
            f'run pip install ".[{extra}]" in the blockcvx checkout'
        ) from error
