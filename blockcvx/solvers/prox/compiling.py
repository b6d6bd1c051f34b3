"""Compiling kernels and proxes with numba, cached on disk where a folder allows.

With NUMBA_DISABLE_JIT=1 the same functions run as Python.
"""

import hashlib
import inspect
from collections.abc import Callable
from functools import cache, partial, update_wrapper
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_type_hints

import numba
import numpy as np
from numba import types
from numba.extending import is_jitted, register_jitable

from blockcvx import penalties
from blockcvx._utils.arrays import Floats, Indices, Mask
from blockcvx._utils.progress import Progress
from blockcvx.core import duality_gap
from blockcvx.penalties.base import SCALAR_LOOPS, Prox
from blockcvx.penalties.supplied import Supplied

from ._compat import (
    NO_REFERENCE_COUNTS,
    SETTINGS,
    Address,
    Signature,
    cache_on_disk,
    call_by_name,
    compile_method,
    named_tuple_type,
)
from .supplied import compile_supplied

Result = TypeVar("Result")
Group = TypeVar("Group")
Function = TypeVar("Function", bound=Callable[..., object])

VECTOR = types.float64[::1]
MATRIX = types.float64[:, ::1]
INDICES = types.intp[::1]
MASK = types.boolean[::1]
READ_ONLY_VECTOR = VECTOR.copy(readonly=True)
READ_ONLY_MATRIX = MATRIX.copy(readonly=True)
PROX_SIGNATURE = types.void(VECTOR, types.intp, types.intp, types.float64, VECTOR)
PROX = types.FunctionType(PROX_SIGNATURE)

# For the fields of a `NamedTuple` that a kernel takes. Arrays are in row-major order.
Float = Annotated[float, types.float64]
Index = Annotated[int, types.intp]
FloatVector = Annotated[Floats, VECTOR]
FloatMatrix = Annotated[Floats, MATRIX]
IndexVector = Annotated[Indices, INDICES]
MaskVector = Annotated[Mask, MASK]

_OPTIONS: dict[str, Any] = {
    "fastmath": {"reassoc", "contract", "nsz"},  # sums vectorise; NaN and inf keep their meaning
    "error_model": "numpy",
    **NO_REFERENCE_COUNTS,
}


def tuple_type(group: type) -> types.Type:
    """numba's type for a `NamedTuple` whose fields are annotated with the aliases above."""
    hints = get_type_hints(group, include_extras=True)
    return named_tuple_type(group, [hint.__metadata__[0] for hint in hints.values()])


def kernel(
    signature: Signature, cached: bool = True
) -> Callable[[Callable[..., Result]], Callable[..., Result]]:
    """Compile the function now, for this signature alone."""

    def compile_now(function: Callable[..., Result]) -> Callable[..., Result]:
        dispatcher: Any = numba.njit(nogil=True, **_OPTIONS)(function)
        if not is_jitted(dispatcher):
            return np.errstate(all="ignore")(function)  # compiled code does not warn either
        if cached:
            cache_on_disk(dispatcher, _source_digest())
        dispatcher.compile(signature)
        dispatcher.disable_compile()
        return dispatcher

    return compile_now


def shared(compiled: Callable[..., Result]) -> Callable[..., Result]:
    """Let other kernels call a kernel without compiling it again. It cannot raise to them."""
    if not is_jitted(compiled):
        return compiled
    code = Address(compiled)
    name = f"{compiled.__module__}.{compiled.py_func.__name__}"
    stand_in = update_wrapper(partial(compiled), compiled, updated=())
    vars(stand_in)["machine_code"] = code  # which lasts only as long as its owner
    call_by_name(stand_in, name, code.__wrapper_address__(), code.signature(), by_address=False)
    return stand_in


def with_methods(group: type[Group]) -> type[Group]:
    """Let kernels use the methods of a `NamedTuple`."""
    for name, member in vars(group).items():
        if inspect.isfunction(member) and not name.startswith("_"):
            compile_method(group, member, _OPTIONS)
    return group


def inlined(function: Function) -> Function:
    """Let kernels call a small function, which is compiled into each place that uses it."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)


def subroutine(function: Function) -> Function:
    """Let kernels call a larger function, which is compiled along with them."""
    return register_jitable(**_OPTIONS)(function)


@cache
def _source_digest() -> bytes:
    """A hash that changes with any file that holds compiled code."""
    digest = hashlib.sha256()
    for folder in (Path(__file__).parent, Path(penalties.__file__).parent):
        for source in sorted(folder.glob("*.py")):
            digest.update(source.read_bytes())
    digest.update(Path(duality_gap.__file__).read_bytes())
    return digest.digest()


_register_once = cache(inlined)


def compiled_prox(prox: Prox | None) -> Address | Prox:
    """A penalty's `scalar_prox` in the form in which kernels take it."""
    if not isinstance(prox, Supplied):
        return _compiled_scalar_loop(prox)
    if SETTINGS.DISABLE_JIT:
        prox.is_native = False
        return prox
    if prox.compiled is None:
        with Progress("Compiling the penalty"):
            prox.compiled = compile_supplied(prox, PROX_SIGNATURE)
    return prox.compiled


@cache
def _compiled_scalar_loop(prox: Prox) -> Address | Prox:
    for function in SCALAR_LOOPS:
        _register_once(function)

    def entry(block: Floats, size: int, n_cols: int, t: float, parameters: Floats) -> None:
        prox(block, size, n_cols, t, parameters)

    parts = _with_wrapped(prox)
    # Each prox needs its own name, for its cache file and for its symbol in the machine code.
    entry.__qualname__ = "-".join(f"{part.__module__}.{part.__name__}" for part in parts)
    # The digest of the sources does not cover a user's own subclass of Penalty.
    is_built_in = all(part.__module__.startswith(f"{penalties.__name__}.") for part in parts)
    compiled = kernel(PROX_SIGNATURE, cached=is_built_in)(entry)
    return Address(compiled) if is_jitted(compiled) else compiled


def _with_wrapped(prox: Prox) -> list[Prox]:
    """A prox and those that it wraps, as `Nonnegative` wraps its base's."""
    enclosed = filter(inspect.isfunction, inspect.getclosurevars(prox).nonlocals.values())
    return [prox, *(part for inner in enclosed for part in _with_wrapped(inner))]
