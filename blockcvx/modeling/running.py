"""Running Clarabel and SCS so that Ctrl-C stops them and standard output stays the caller's."""

import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Event, Lock, get_ident
from typing import Any

import clarabel
import scs
from cvxpy.reductions.solvers.conic_solvers.clarabel_conif import CLARABEL, dims_to_solver_cones
from cvxpy.reductions.solvers.conic_solvers.scs_conif import SCS
from scipy import sparse

# A model with fewer coefficients and constraints ends before anyone could press a key.
BRIEF = 500
# SCS gets at most this many iterations times coefficients, or a stalled solve would take hours.
SCS_WORK, LEAST_SCS_ITERATIONS = 4_000_000_000, 2_000


class _Diversion:
    """Inside `with`, what this thread prints goes to standard error.

    `contextlib.redirect_stdout` would take the prints of every other thread too.
    """

    def __init__(self) -> None:
        self._lock = Lock()  # overlapping diversions would restore the wrong stream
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
_prints_to_stderr = _Diversion()


def run_scs(data: dict[str, Any], options: dict[str, Any]) -> Any:
    """SCS prints warnings even when told not to, and takes Ctrl-C for one more way to fail."""
    affordable = max(SCS_WORK // max(data["A"].nnz, 1), LEAST_SCS_ITERATIONS)
    options = options | {"max_iters": min(options["max_iters"], affordable)}
    with _prints_to_stderr:
        raw = SCS().solve_via_data(data, False, False, options)
    if raw["info"]["status_val"] == scs.SIGINT:
        raise KeyboardInterrupt
    return raw


def run_clarabel(data: dict[str, Any], options: dict[str, Any]) -> Any:
    """Clarabel ignores signals, so it works on a thread while this one waits for them."""
    A, cancelled = data["A"], Event()
    is_brief = A.nnz + A.shape[0] < BRIEF

    def work() -> Any:
        P = (
            sparse.triu(data["P"], format="csc")
            if "P" in data
            else sparse.csc_array((A.shape[1],) * 2)
        )
        cones, settings = (
            dims_to_solver_cones(data["dims"]),
            CLARABEL.parse_solver_opts(False, options),
        )
        solver = clarabel.DefaultSolver(P, data["c"], A, data["b"], cones, settings)
        solver.set_termination_callback(lambda _: cancelled.is_set())
        return solver.solve()

    if is_brief:
        return work()
    pool = ThreadPoolExecutor(1)
    try:
        return pool.submit(work).result()
    finally:
        cancelled.set()
        pool.shutdown(wait=False)
