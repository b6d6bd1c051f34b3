"""The measurements that are not solves: the XᵀY floor, and whole processes."""

import subprocess
import tempfile
import time
import timeit
from pathlib import Path

from cases import Case
from environments import ONE_THREAD, python_for
from threadpoolctl import threadpool_limits

_DATA = (
    "import numpy as np; rng = np.random.default_rng(0); "
    "X, Y = rng.standard_normal((20, 10)), rng.standard_normal((20, 3)); "
)
PROGRAMS = {
    "skglm": _DATA + "import skglm; skglm.MultiTaskLasso(0.1, fit_intercept=False).fit(X, Y)",
    "blockcvx": _DATA + "import blockcvx as bc; bc.solve(bc.Problem(X, Y, penalty=bc.L2()), 0.1)",
}


def product_seconds(case: Case) -> float:
    """One XᵀY product, in whichever orientation is faster."""
    with threadpool_limits(1):
        products = (lambda: case.X.T @ case.Y, lambda: case.Y.T @ case.X)
        return min(min(timeit.repeat(product, number=1, repeat=100)) for product in products)


def start_up_seconds(solver: str, envs: Path) -> dict[str, float]:
    """A process with one tiny solve: the first with an empty compiler cache, and later ones.

    Empty if the process fails; its traceback is on stderr.
    """
    command = [python_for(solver, envs), "-c", PROGRAMS[solver]]
    times: list[float] = []
    with tempfile.TemporaryDirectory() as cache:
        while len(times) < 4 and sum(times[1:]) < 3:
            start = time.perf_counter()
            if subprocess.run(command, env=ONE_THREAD | {"NUMBA_CACHE_DIR": cache}).returncode:
                return {}
            times.append(time.perf_counter() - start)
    return {"first": times[0], "later": min(times[1:])}
