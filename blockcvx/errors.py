"""The errors and warnings that blockcvx raises."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType
from typing import Self

from blockcvx._utils.text import printable


@dataclass(frozen=True)
class Option:
    """An option that a message tells the user to set. Each interface spells it in its own way.

    Attributes:
        name: the keyword in Python.
        value: what to set it to, or None if the message leaves that open.
    """

    name: str
    value: object = None

    @printable
    def __str__(self) -> str:
        return self.name if self.value is None else f"{self.name}={self.value!r}"


class Message(Exception):
    """An error or a warning whose text is given in parts: plain text, and each `Option`."""

    def spelled(self, spell: Callable[[Option], str]) -> str:
        """The text, with each option as `spell` writes it."""
        return "".join(spell(part) if isinstance(part, Option) else str(part) for part in self.args)

    @printable
    def __str__(self) -> str:
        return self.spelled(str)

    @printable
    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.spelled(str)!r})"


class InputError(Message, ValueError):
    """An argument or a file cannot be used. The message names it, the value and the remedy.

    Attributes:
        argument: the name of the argument at fault, if the message starts with it.
    """

    def __init__(self, *parts: str | Option, argument: str | None = None) -> None:
        super().__init__(*parts)
        self.argument = argument

    def renamed(self, name: str) -> Self:
        """The same error, for an interface in which `argument` is called `name`."""
        first, *rest = self.args
        return type(self)(name + first.removeprefix(self.argument or ""), *rest, argument=name)


class SizeLimitError(InputError):
    """The input is past a stated limit of size."""


class DisagreementError(RuntimeError):
    """The checker and the standalone verifier contradict each other: a fault in blockcvx."""


class MissingExtraError(ImportError):
    """A feature needs an optional dependency that is not installed."""


class ConvergenceWarning(Message, UserWarning):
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
