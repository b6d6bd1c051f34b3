"""Running Clarabel and SCS so that Ctrl-C stops them and standard output stays the caller's."""

import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Event, Lock, get_ident
from typing import NamedTuple

import numpy as np
import scs

from blockcvx._utils.arrays import Floats

from ._compat import ConicData, SolverOptions, solve_with_clarabel, solve_with_scs

# A model with fewer coefficients and constraints ends before anyone could press a key.
LEAST_INTERRUPTIBLE_SIZE = 500
# SCS gets at most this many iterations times coefficients, or a stalled solve would take hours.
MAX_SCS_WORK = 4_000_000_000
LEAST_SCS_ITERATIONS = 2_000


class SolverResult(NamedTuple):
    """The primal x, the slack s and the dual z. `raw` is the solver's own result, for CVXPY."""

    x: Floats
    s: Floats
    z: Floats
    objective: float
    status: str
    raw: object


class _ThreadRedirect:
    """Inside `with`, what this thread prints goes to standard error.

    `contextlib.redirect_stdout` would take the prints of every other thread too.
    """

    def __init__(self) -> None:
        self._lock = Lock()  # overlapping redirections would restore the wrong stream
        self._stdout = sys.stdout
        self._thread: int | None = None

    def __enter__(self) -> None:
        self._lock.acquire()
        self._thread = get_ident()
        if sys.stdout is not self and sys.stdout is not None:
            self._stdout, sys.stdout = sys.stdout, self

    def __exit__(self, *_: object) -> None:
        if sys.stdout is self:
            sys.stdout = self._stdout
        self._thread = None
        self._lock.release()

    def __getattr__(self, name: str) -> object:
        return getattr(sys.stderr if get_ident() == self._thread else self._stdout, name)


# It is never freed, as another thread may be in the middle of printing to it.
_prints_to_stderr = _ThreadRedirect()


def run_scs(data: ConicData, options: SolverOptions) -> SolverResult:
    """Solve with SCS, which prints even when told not to, and reports Ctrl-C only as a status."""
    affordable = max(MAX_SCS_WORK // max(data["A"].nnz, 1), LEAST_SCS_ITERATIONS)
    options = options | {"max_iters": min(options["max_iters"], affordable)}
    with _prints_to_stderr:
        raw = solve_with_scs(data, options)
    info = raw["info"]
    if info["status_val"] == scs.SIGINT:
        raise KeyboardInterrupt
    return SolverResult(raw["x"], raw["s"], raw["y"], info["pobj"], info["status"], raw)


def run_clarabel(data: ConicData, options: SolverOptions) -> SolverResult:
    """Solve with Clarabel. It ignores signals, so it works on a thread while this one waits."""
    cancelled = Event()
    if data["A"].nnz + data["A"].shape[0] < LEAST_INTERRUPTIBLE_SIZE:
        raw = solve_with_clarabel(data, options, cancelled.is_set)
    else:
        pool = ThreadPoolExecutor(1)
        try:
            raw = pool.submit(solve_with_clarabel, data, options, cancelled.is_set).result()
        finally:
            cancelled.set()
            pool.shutdown(wait=False)
    x, s, z = map(np.asarray, (raw.x, raw.s, raw.z))
    return SolverResult(x, s, z, raw.obj_val, str(raw.status), raw)
