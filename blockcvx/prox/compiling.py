"""Compiling kernels and proxes with numba, cached on disk where a folder allows."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba import types
from numba.core.types.function_type import CompileResultWAP
from numba.extending import register_jitable

from .. import penalties
from ..penalties.base import SCALAR_LOOPS, Prox
from ..penalties.supplied import Supplied
from ..progress import Progress
from .supplied import compile_supplied

VECTOR, MATRIX = types.float64[::1], types.float64[:, ::1]
INDICES = types.intp[::1]
PROX_SIGNATURE = types.void(VECTOR, types.intp, types.intp, types.float64, VECTOR)
PROX = types.FunctionType(PROX_SIGNATURE)

_OPTIONS: dict[str, Any] = {
    "fastmath": {"reassoc", "contract", "nsz"},  # sums vectorise; NaN and inf keep their meaning
    "error_model": "numpy",
    "_nrt": False,  # kernels allocate nothing, so they need no reference counts
}


def kernel(signature: Any) -> Callable[[Any], Any]:
    def compile_now(function: Any) -> Any:
        dispatcher: Any = numba.njit(nogil=True, **_OPTIONS)(function)
        try:
            dispatcher.enable_caching()
        except RuntimeError:
            dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)  # no writable folder
        dispatcher.compile(signature)
        dispatcher.disable_compile()
        return dispatcher

    return compile_now


def helper(function: Any) -> Any:
    """A small loop, inlined wherever it is used."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)


def part(function: Any) -> Any:
    """A larger piece of a kernel."""
    return register_jitable(**_OPTIONS)(function)


class Address(types.WrapperAddressProtocol):
    """A kernel that other kernels take as an argument and call through a pointer.

    So it is optimised only once, and numba need not look it up on every call.
    """

    def __init__(self, dispatcher: Any) -> None:
        (compiled,) = dispatcher.overloads.values()
        self._compiled = CompileResultWAP(compiled)
        self._numba_type_ = self.type = types.FunctionType(compiled.signature)

    def __wrapper_address__(self) -> int:
        return self._compiled.__wrapper_address__()

    def signature(self) -> Any:
        return self.type.signature


_register_once = cache(helper)


def compiled_prox(prox: Prox | None) -> Any:
    if not isinstance(prox, Supplied):
        return _compiled_built_in(prox)
    if prox.compiled is None:
        with Progress("Compiling the penalty"):
            prox.compiled = compile_supplied(prox, PROX_SIGNATURE)
    return prox.compiled


@cache
def _compiled_built_in(prox: Prox) -> Any:
    for function in SCALAR_LOOPS:
        _register_once(function)
    sources = sorted(Path(penalties.__file__).parent.glob("*.py"))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).digest()
    version = int.from_bytes(digest[:7])

    def entry(block: Any, size: int, n_cols: int, t: float, parameters: Any) -> None:
        # numba's cache key covers this closure, so an edited penalty is compiled afresh.
        _ = version
        prox(block, size, n_cols, t, parameters)

    return Address(kernel(PROX_SIGNATURE)(entry))
