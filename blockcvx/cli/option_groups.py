"""Groups of options that several commands share, which typer lacks."""

import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
from functools import wraps
from typing import TypeVar

T = TypeVar("T")


def expand_groups(command: Callable[..., T]) -> Callable[..., T]:
    """Show typer the fields of every parameter whose type is a dataclass, at any depth."""

    def leaves(function: Callable[..., object]) -> list[inspect.Parameter]:
        found = []
        for parameter in inspect.signature(function).parameters.values():
            group = _group_of(parameter)
            found += leaves(group) if group else [parameter.replace(kind=parameter.KEYWORD_ONLY)]
        return found

    def call(function: Callable[..., T], values: dict[str, object]) -> T:
        return function(
            **{
                name: call(group, values) if (group := _group_of(parameter)) else values[name]
                for name, parameter in inspect.signature(function).parameters.items()
            }
        )

    @wraps(command)
    def flat(**values: object) -> T:
        return call(command, values)

    parameters = leaves(command)
    vars(flat)["__signature__"] = inspect.Signature(parameters)
    flat.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return flat


def _group_of(parameter: inspect.Parameter) -> type | None:
    kind = parameter.annotation
    return kind if isinstance(kind, type) and is_dataclass(kind) else None
