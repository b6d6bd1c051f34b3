"""A few routines of SciPy's BLAS and LAPACK, for kernels. They take matrices by columns."""

import ctypes
from collections.abc import Callable
from typing import Any

from numba import types
from numba.extending import get_cython_function_address

from blockcvx._utils.arrays import Array

from ._compat import call_by_name
from .compiling import inlined

# An option is a letter, here in every byte of an integer.
DECREASING, LOWER, PLAIN, RIGHT, TRANSPOSED = (0x01010101 * ord(letter) for letter in "DLNRT")

_NUMBA_TYPES = {"i": types.intc, "d": types.float64, "a": types.uintp}
_C_TYPES: dict[str, Any] = {"i": ctypes.c_int, "d": ctypes.c_double}


def _routine(library: str, name: str, kinds: str) -> Callable[..., None]:
    """`kinds` has a letter for each argument: an integer, a double or an `address`."""
    start = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    function = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(kinds))(start)

    def routine(*arguments: float) -> None:
        pairs = zip(kinds, arguments, strict=True)
        function(*(a if kind == "a" else ctypes.byref(_C_TYPES[kind](a)) for kind, a in pairs))

    takes = types.void(*(_NUMBA_TYPES[kind] for kind in kinds))
    call_by_name(routine, f"{__name__}.{name}", start, takes, by_address=True)
    return routine


lasrt = _routine("lapack", "dlasrt", "iiaa")
potrf = _routine("lapack", "dpotrf", "iiaia")
syrk = _routine("blas", "dsyrk", "iiiidaidai")
trsm = _routine("blas", "dtrsm", "iiiiiidaiai")
trsv = _routine("blas", "dtrsv", "iiiiaiai")


@inlined
def address(vector: Array, index: int) -> int:
    return vector[index:].ctypes.data
