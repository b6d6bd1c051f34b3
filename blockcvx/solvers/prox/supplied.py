"""A user's prox and dual norm on the fast solver: compiled if numba can, and never cached."""

import math
import warnings
from types import CellType, FunctionType
from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import is_jitted

from blockcvx.errors import InputError
from blockcvx.penalties.supplied import BAD_PROX, NEGLIGIBLE, Supplied, dual_norms_by_prox, for_each

from ._compat import with_quick_lookups

_STACK_SIGNATURE = types.float64[::1](types.float64[:, :, ::1], types.float64)


def compile_supplied(supplied: Supplied, signature: Any) -> Any:
    """The prox as a dispatcher, through which exceptions reach the caller."""
    prox = _attempt(lambda: _on_flat_blocks(_jitted(supplied.prox)), signature)
    if supplied.dual_norm is not None:
        dual_norms = _attempt(lambda: for_each(_jitted(supplied.dual_norm)), _STACK_SIGNATURE)
    else:
        dual_norms = prox and _attempt(lambda: dual_norms_by_prox(prox), _STACK_SIGNATURE)
    supplied.dual_norms = dual_norms or supplied.dual_norms
    supplied.is_native = prox is not None and dual_norms is not None
    return with_quick_lookups(prox or numba.njit(signature)(_through_python(supplied)))


def _jitted(function: Any) -> Any:
    """numba calls only compiled functions, so compile a copy that sees its helpers compiled."""
    if is_jitted(function):
        return function

    def seen(value: Any) -> Any:
        is_helper = isinstance(value, FunctionType) and value.__module__ == function.__module__
        return _jitted(value) if is_helper and value is not function else value

    code, names = function.__code__, function.__globals__
    helpers = {name: seen(names[name]) for name in code.co_names if name in names}
    cells = tuple(CellType(seen(cell.cell_contents)) for cell in function.__closure__ or ())
    copy = FunctionType(code, names | helpers, None, function.__defaults__, cells)
    return numba.njit(error_model="numpy")(copy)


def _attempt(build: Any, signature: Any) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", numba.NumbaWarning)
        try:
            return numba.njit(signature, error_model="numpy", nogil=True)(build())
        except Exception:  # numba refuses code with many kinds of error, and none of it has run
            return None


def _on_flat_blocks(prox: Any) -> Any:
    """`Supplied.__call__` in scalar loops."""

    def entry(block: Any, size: int, n_cols: int, t: float, parameters: Any) -> None:
        n_rows, squares, kept = size // n_cols, 0.0, 0.0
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


def _through_python(supplied: Supplied) -> Any:
    def call(point: Any, n_cols: int, t: float) -> None:
        supplied(point, len(point), n_cols, t, point)

    def entry(block: Any, size: int, n_cols: int, t: float, parameters: Any) -> None:
        # The kernel's arrays have no owner that Python could hold on to.
        point = block[:size].copy()
        with numba.objmode():
            call(point, n_cols, t)
        for e in range(size):
            block[e] = point[e]

    return entry
