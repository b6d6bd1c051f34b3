"""Compiling kernels and proxes with numba, cached on disk where a folder allows.

With NUMBA_DISABLE_JIT=1 the same functions run as Python.
"""

import hashlib
import inspect
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import is_jitted, register_jitable

from blockcvx import penalties
from blockcvx._utils.arrays import Floats
from blockcvx._utils.progress import Progress
from blockcvx.penalties.base import SCALAR_LOOPS, Prox
from blockcvx.penalties.supplied import Supplied

from ._compat import NO_REFERENCE_COUNTS, SETTINGS, Address, cache_on_disk
from .supplied import compile_supplied

VECTOR, MATRIX = types.float64[::1], types.float64[:, ::1]
INDICES = types.intp[::1]
PROX_SIGNATURE = types.void(VECTOR, types.intp, types.intp, types.float64, VECTOR)
PROX = types.FunctionType(PROX_SIGNATURE)

_OPTIONS: dict[str, Any] = {
    "fastmath": {"reassoc", "contract", "nsz"},  # sums vectorise; NaN and inf keep their meaning
    "error_model": "numpy",
    **NO_REFERENCE_COUNTS,
}


def kernel(signature: Any, cached: bool = True) -> Callable[[Any], Any]:
    """Compile the function now, for this signature alone."""

    def compile_now(function: Any) -> Any:
        dispatcher: Any = numba.njit(nogil=True, **_OPTIONS)(function)
        if not is_jitted(dispatcher):
            return np.errstate(all="ignore")(function)  # compiled code does not warn either
        if cached:
            cache_on_disk(dispatcher, _source_digest())
        dispatcher.compile(signature)
        dispatcher.disable_compile()
        return dispatcher

    return compile_now


def by_address(compiled: Any) -> Any:
    """A kernel in the form in which other kernels take it as an argument."""
    return Address(compiled) if is_jitted(compiled) else compiled


def helper(function: Any) -> Any:
    """A small loop, inlined wherever it is used."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)


def part(function: Any) -> Any:
    """A larger piece of a kernel."""
    return register_jitable(**_OPTIONS)(function)


@cache
def _source_digest() -> bytes:
    """Changes with any file that holds compiled code."""
    digest = hashlib.sha256()
    for folder in (Path(__file__).parent, Path(penalties.__file__).parent):
        for source in sorted(folder.glob("*.py")):
            digest.update(source.read_bytes())
    return digest.digest()


_register_once = cache(helper)


def compiled_prox(prox: Prox | None) -> Any:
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
def _compiled_scalar_loop(prox: Prox) -> Any:
    for function in SCALAR_LOOPS:
        _register_once(function)

    def entry(block: Floats, size: int, n_cols: int, t: float, parameters: Floats) -> None:
        prox(block, size, n_cols, t, parameters)

    parts = _with_wrapped(prox)
    # Each prox needs its own name, for its cache file and for its symbol in the machine code.
    entry.__qualname__ = "-".join(f"{part.__module__}.{part.__name__}" for part in parts)
    # The digest of the sources does not cover a user's own subclass of Penalty.
    is_built_in = all(part.__module__.startswith(f"{penalties.__name__}.") for part in parts)
    return by_address(kernel(PROX_SIGNATURE, cached=is_built_in)(entry))


def _with_wrapped(prox: Prox) -> list[Prox]:
    """A prox and those that it wraps, as `Nonnegative` wraps its base's."""
    enclosed = filter(inspect.isfunction, inspect.getclosurevars(prox).nonlocals.values())
    return [prox, *(part for inner in enclosed for part in _with_wrapped(inner))]
