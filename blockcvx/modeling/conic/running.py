"""Running Clarabel and SCS so that Ctrl-C stops them and standard output stays the caller's."""

import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Event, Lock, get_ident
from typing import NamedTuple

import clarabel
import numpy as np
import scs
from scipy import sparse

from blockcvx._utils.arrays import Floats, Indices
from blockcvx.errors import InputError, Option

from .form import Cones, ConicForm

SolverOptions = dict[str, float]

# A model with fewer coefficients and constraints ends before anyone could press a key.
LEAST_INTERRUPTIBLE_SIZE = 500
# SCS gets at most this many iterations times coefficients, or a stalled solve would take hours.
MAX_SCS_WORK = 4_000_000_000
LEAST_SCS_ITERATIONS = 2_000


class SolverResult(NamedTuple):
    """The primal x, the slack s and the dual z, with the solver's own word on them."""

    x: Floats
    s: Floats
    z: Floats
    iterations: int
    is_infeasible: bool
    is_unbounded: bool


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


def run_scs(form: ConicForm, options: SolverOptions) -> SolverResult:
    """Solve with SCS, which prints even when told not to, and reports Ctrl-C only as a status."""
    cones = form.cones
    if cones.pnd:
        raise InputError("SCS has no generalised power cone: use ", Option("solver", "clarabel"))
    affordable = max(MAX_SCS_WORK // max(form.A.nnz, 1), LEAST_SCS_ITERATIONS)
    options = options | {"max_iters": min(options["max_iters"], affordable)}
    order = _scs_order(cones, len(form.b))
    A = form.A.tocsr()[order].tocsc()
    data = {"P": sparse.triu(form.P, format="csc"), "c": form.c, "A": A, "b": form.b[order]}
    sizes = {"z": cones.zero, "l": cones.nonneg, "ep": cones.exp}
    lists = {"q": list(cones.soc), "s": list(cones.psd), "p": list(cones.p3d)}
    with _prints_to_stderr:
        raw = scs.solve(data, sizes | lists, verbose=False, **options)
    status = raw["info"]["status_val"]
    if status == scs.SIGINT:
        raise KeyboardInterrupt
    back = order.argsort()
    return SolverResult(
        x=raw["x"],
        s=raw["s"][back],
        z=raw["y"][back],
        iterations=raw["info"]["iter"],
        is_infeasible=status == scs.INFEASIBLE,
        is_unbounded=status == scs.UNBOUNDED,
    )


def _scs_order(cones: Cones, n_rows: int) -> Indices:
    """The rows in SCS's order, which takes the lower triangle of a matrix column by column."""
    order = np.arange(n_rows)
    start = cones.first_row("psd")
    for side in cones.psd:
        i, j = np.triu_indices(side)
        order[start : start + len(i)] = start + j * (j + 1) // 2 + i
        start += len(i)
    return order


def run_clarabel(form: ConicForm, options: SolverOptions) -> SolverResult:
    """Solve with Clarabel. It ignores signals, so it works on a thread while this one waits."""
    cancelled = Event()
    if form.A.nnz + len(form.b) < LEAST_INTERRUPTIBLE_SIZE:
        raw = _call_clarabel(form, options, cancelled)
    else:
        pool = ThreadPoolExecutor(1)
        try:
            raw = pool.submit(_call_clarabel, form, options, cancelled).result()
        finally:
            cancelled.set()
            pool.shutdown(wait=False)
    x, s, z = map(np.asarray, (raw.x, raw.s, raw.z))
    is_infeasible = raw.status == clarabel.SolverStatus.PrimalInfeasible
    is_unbounded = raw.status == clarabel.SolverStatus.DualInfeasible
    return SolverResult(x, s, z, raw.iterations, is_infeasible, is_unbounded)


def _call_clarabel(
    form: ConicForm, options: SolverOptions, cancelled: Event
) -> clarabel.DefaultSolution:
    settings = clarabel.DefaultSettings()
    for name, value in (options | {"verbose": False}).items():
        setattr(settings, name, value)
    cones = [
        clarabel.ZeroConeT(form.cones.zero),
        clarabel.NonnegativeConeT(form.cones.nonneg),
        *map(clarabel.SecondOrderConeT, form.cones.soc),
        *map(clarabel.PSDTriangleConeT, form.cones.psd),
        *[clarabel.ExponentialConeT()] * form.cones.exp,
        *map(clarabel.PowerConeT, form.cones.p3d),
        *(clarabel.GenPowerConeT(list(exponents), 1) for exponents in form.cones.pnd),
    ]
    P = sparse.triu(form.P, format="csc")
    solver = clarabel.DefaultSolver(P, form.c, form.A.tocsc(), form.b, cones, settings)
    solver.set_termination_callback(lambda _: cancelled.is_set())
    return solver.solve()
