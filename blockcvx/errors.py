"""The errors and warnings that blockcvx raises."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType
from typing import Self

from blockcvx._utils.text import plain, printable


@dataclass(frozen=True)
class Option:
    """An option that a message tells the user to set. Each interface spells it in its own way.

    Attributes:
        name: the keyword in Python.
        value: what to set it to, or None if the message leaves that open.
        within: the argument that holds the option, such as "y_options", if several could.

    Example:
        >>> from blockcvx.errors import Option
        >>> print(Option("skip_lines", [2, 3]), Option("decimal", ","), Option("tol"))
        skip_lines=[2,3] decimal=',' tol
    """

    name: str
    value: object = None
    within: str | None = None

    @printable
    def __str__(self) -> str:
        if isinstance(self.value, list):
            return f"{self.name}=[{','.join(map(repr, self.value))}]"
        return self.name if self.value is None else f"{self.name}={self.value!r}"


Part = str | Option


class Message(Exception):
    """An error or a warning whose text is given in parts: plain text, and each `Option`.

    Attributes:
        text: all the parts. `args` holds them as one string, as for any exception.

    Example:
        >>> from blockcvx.errors import Message, Option
        >>> message = Message("raise ", Option("tol"))
        >>> str(message), message.spelled(lambda option: f"--{option.name}")
        ('raise tol', 'raise --tol')
    """

    def __init__(self, *text: Part) -> None:
        self.text = text
        super().__init__(self._in_python())

    @property
    def options(self) -> list[Option]:
        """The options that the text names."""
        return [part for part in self.text if isinstance(part, Option)]

    def spelled(self, spell: Callable[[Option], str]) -> str:
        """The text, with each option as `spell` writes it."""
        return "".join(spell(part) if isinstance(part, Option) else str(part) for part in self.text)

    def _in_python(self) -> str:
        holders = dict.fromkeys(option.within for option in self.options if option.within)
        return self.spelled(str) + "".join(f" (in {holder})" for holder in holders)

    @printable
    def __str__(self) -> str:
        return self._in_python()

    @printable
    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._in_python()!r})"


class InputError(Message, ValueError):
    """An argument or a file cannot be used. The message names it, the value and the remedy.

    Args:
        *parts: the text, which says what is wrong.
        remedy: what to do about it, if a caller may have to change that. It follows a colon.
        argument: the name of the argument at fault, if the message starts with it.

    Attributes:
        parts, remedy, argument: as given.
        options: the options that the message tells the user to set.

    Example:
        >>> import blockcvx as bc
        >>> try:
        ...     bc.solve(bc.Problem([[1.0]], [2.0]), lam=-1)
        ... except bc.InputError as error:
        ...     print(error)
        lam is -1.0: pass a finite, non-negative number
    """

    def __init__(
        self, *parts: Part, remedy: Sequence[Part] = (), argument: str | None = None
    ) -> None:
        super().__init__(*parts, *([": ", *remedy] if remedy else []))
        self.parts = parts
        self.remedy = tuple(remedy)
        self.argument = argument

    def renamed(self, name: str) -> Self:
        """The same error, for an interface in which `argument` is called `name`."""
        first, *rest = self.parts
        start = name + str(first).removeprefix(self.argument or "")
        return self._copy([start, *rest], self.remedy, argument=name)

    def in_file(self, file: str) -> Self:
        """The same error after the name of a file, with control characters spelled out."""
        parts = [part if isinstance(part, Option) else plain(part) for part in self.parts]
        return self._copy([f"{plain(file)}: ", *parts], self.remedy, argument=None)

    def with_remedy(self, *remedy: Part) -> Self:
        """The same error with another remedy."""
        return self._copy(self.parts, remedy, argument=self.argument)

    def _copy(self, parts: Sequence[Part], remedy: Sequence[Part], argument: str | None) -> Self:
        error = type(self)(*parts, remedy=remedy, argument=argument)
        error.__dict__ = vars(self) | vars(error)  # a subclass may have more attributes
        return error.with_traceback(self.__traceback__)


class SizeLimitError(InputError):
    """The input is past a stated limit of size. The message gives the limit.

    Example:
        >>> import blockcvx as bc
        >>> try:
        ...     bc.datasets.make_block_regression(10**6, 10**6, 5)
        ... except bc.SizeLimitError as error:
        ...     print(error)
        X, Y and Θ would hold ... numbers, past the limit of 1,000,000,000: ...
    """


class UnboundedError(InputError):
    """The objective has no minimum at this λ, as it falls without limit.

    Example:
        >>> import cvxpy as cp
        >>> import blockcvx as bc
        >>> theta = cp.Variable(1)
        >>> try:
        ...     bc.solve(bc.Model(theta, 2 * cp.sum(theta)), lam=1)
        ... except bc.errors.UnboundedError as error:
        ...     print(error)
        the model is unbounded at λ = 1, ...
    """


class SeparationError(InputError):
    """There is no solution at any λ: a class is absent, or unpenalised columns separate them.

    Example:
        >>> import blockcvx as bc
        >>> try:
        ...     bc.solve(bc.Problem([[-1], [1]], [0, 1], loss=bc.Logistic()), lam=0)
        ... except bc.errors.SeparationError as error:
        ...     print(error)
        there is no solution, as the unpenalised columns separate the classes, ...
    """


class DisagreementError(RuntimeError):
    """The checker and the standalone verifier contradict each other: a fault in blockcvx.

    `verify` runs both, and raises this in place of a verdict. Please report it with the file.

    Example:
        >>> import blockcvx as bc
        >>> digest = bc.certify(bc.Problem([[1.0]], [2.0]), lam=0.5).save("proof.npz")
        >>> try:
        ...     print(bc.verify("proof.npz").verdict.value)
        ... except bc.DisagreementError:
        ...     print("no verdict")
        success
    """


class MissingExtraError(ImportError):
    """A feature needs an optional dependency that is not installed.

    Example:
        >>> from blockcvx.errors import MissingExtraError, import_extra
        >>> try:
        ...     import_extra("no_such_module", extra="plot")
        ... except MissingExtraError as error:
        ...     print(error)
        this feature needs no_such_module: run pip install ".[plot]" in the blockcvx checkout
    """


class ConvergenceWarning(Message, UserWarning):
    """A solve stopped before its duality gap reached the tolerance. Its result says so too.

    Example:
        >>> import warnings
        >>> import blockcvx as bc
        >>> data = bc.datasets.make_block_regression(30, 60, 5, seed=0)
        >>> problem = bc.Problem(data.X, data.Y)
        >>> with warnings.catch_warnings(action="error", category=bc.ConvergenceWarning):
        ...     try:
        ...         bc.solve(problem, problem.lambda_max / 100, max_iter=1)
        ...     except bc.ConvergenceWarning as warning:
        ...         print(warning)
        the solve at ... did not converge to tol=1e-08 with prox: raise max_iter or tol
    """


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which command installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"this feature needs {module.partition('.')[0]}: "
            f'run pip install ".[{extra}]" in the blockcvx checkout'
        ) from error
