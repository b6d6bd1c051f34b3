"""A user's prox and dual norm on the fast solver: compiled if numba can, and never cached."""

import math
import warnings
from collections.abc import Callable
from types import CellType, FunctionType
from typing import TypeGuard, TypeVar

import numba
import numpy as np
from numba import types
from numba.extending import is_jitted

from blockcvx._utils.arrays import Floats
from blockcvx.errors import InputError
from blockcvx.penalties.base import Prox
from blockcvx.penalties.supplied import (
    BAD_PROX,
    NEGLIGIBLE,
    BlockProx,
    Supplied,
    dual_norms_by_prox,
    for_each,
)

from ._compat import Signature, with_quick_lookups

Result = TypeVar("Result")

_STACK_SIGNATURE = types.float64[::1](types.float64[:, :, ::1], types.float64)


def compile_supplied(supplied: Supplied, signature: Signature) -> Prox:
    """The prox as a dispatcher, through which exceptions reach the caller."""
    block_prox = supplied.prox
    dual_norm = supplied.dual_norm
    assert block_prox is not None
    prox = _attempt(lambda: _on_flat_blocks(_jitted(block_prox)), signature)
    if dual_norm is not None:
        dual_norms = _attempt(lambda: for_each(_jitted(dual_norm)), _STACK_SIGNATURE)
    elif prox is not None:
        dual_norms = _attempt(lambda: dual_norms_by_prox(prox), _STACK_SIGNATURE)
    else:
        dual_norms = None
    supplied.dual_norms = dual_norms or supplied.dual_norms
    supplied.is_native = prox is not None and dual_norms is not None
    return with_quick_lookups(prox or numba.njit(signature)(_through_python(supplied)))


def _jitted(function: Callable[..., Result]) -> Callable[..., Result]:
    """numba calls only compiled functions, so compile a copy that sees its helpers compiled."""
    if is_jitted(function):
        return function

    def is_other(value: object) -> TypeGuard[FunctionType]:
        return isinstance(value, FunctionType) and value is not function

    def compiled_if_helper(value: object) -> object:
        if is_other(value) and value.__module__ == function.__module__:
            return _jitted(value)
        return value

    code = function.__code__
    names = function.__globals__
    helpers = {name: compiled_if_helper(names[name]) for name in code.co_names if name in names}
    closure = function.__closure__ or ()
    # A function that is enclosed, as a multiple encloses its prox, may be from any module.
    enclosed = (cell.cell_contents for cell in closure)
    cells = tuple(CellType(_jitted(item) if is_other(item) else item) for item in enclosed)
    copy = FunctionType(code, names | helpers, None, function.__defaults__, cells)
    return numba.njit(error_model="numpy")(copy)


def _attempt(
    build: Callable[[], Callable[..., Result]], signature: Signature
) -> Callable[..., Result] | None:
    """Compile the function that `build` returns, or give None if either step fails."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", numba.NumbaWarning)
        try:
            return numba.njit(signature, error_model="numpy", nogil=True)(build())
        except Exception:  # numba refuses code with many kinds of error, and none of it has run
            return None


def _on_flat_blocks(prox: BlockProx) -> Prox:
    """`Supplied.__call__` in scalar loops."""

    def entry(block: Floats, size: int, n_cols: int, t: float, parameters: Floats) -> None:
        n_rows = size // n_cols
        squares = 0.0
        kept = 0.0
        point = np.empty((n_rows, n_cols))
        for a in range(n_rows):
            for c in range(n_cols):
                point[a, c] = block[a * n_cols + c]
                squares += point[a, c] ** 2
        if squares == 0.0:
            return
        result = prox(point, t)
        if result.shape != (n_rows, n_cols):
            raise InputError(BAD_PROX)
        for a in range(n_rows):
            for c in range(n_cols):
                block[a * n_cols + c] = result[a, c]
                kept += result[a, c] ** 2
        if not kept < math.inf:
            raise InputError(BAD_PROX)
        if kept <= NEGLIGIBLE**2 * squares:
            for e in range(size):
                block[e] = 0.0

    return entry


def _through_python(supplied: Supplied) -> Prox:
    """A function that numba can compile, and that calls back into Python for the prox."""

    def call(point: Floats, n_cols: int, t: float) -> None:
        supplied(point, len(point), n_cols, t, point)

    def entry(block: Floats, size: int, n_cols: int, t: float, parameters: Floats) -> None:
        # The kernel's arrays have no owner that Python could hold on to.
        point = block[:size].copy()
        with numba.objmode():
            call(point, n_cols, t)
        for e in range(size):
            block[e] = point[e]

    return entry
