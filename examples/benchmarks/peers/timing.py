"""Time one call in a forked process, so that a time limit can stop compiled code too."""

import multiprocessing
import signal
import time
from collections.abc import Callable

from judge import TARGET, relative_gap

MAX_RUNS = 200


def _repeat(solve, tol, case, limit, budget, min_runs, pipe) -> None:
    walls, cpus = [], []
    while len(walls) < min_runs or (sum(walls) < budget and len(walls) < MAX_RUNS):
        signal.setitimer(signal.ITIMER_PROF, limit)  # unhandled, it ends this process
        wall, cpu = time.perf_counter(), time.thread_time()
        thetas = solve(tol)
        walls.append(time.perf_counter() - wall)
        cpus.append(time.thread_time() - cpu)
        signal.setitimer(signal.ITIMER_PROF, 0)
        if len(walls) == 1:
            gap = relative_gap(case, thetas)
        status = "reached" if gap <= TARGET else "missed"
        pipe.send({"status": status, "gap": gap, "seconds": min(walls), "cpu": min(cpus)})


def measure(solve: Callable, tol: float, case, limit: float, budget=0.05, min_runs=1) -> dict:
    """The gap of ``solve(tol)``, and its best time over runs that together take about ``budget``.

    The status is "reached", "missed", "stopped" (after ``limit``) or "failed". The limit and "cpu"
    count processor seconds, so that other work on the machine does not sway the choice of settings.
    """
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    arguments = solve, tol, case, limit, budget, min_runs, sender
    child = context.Process(target=_repeat, args=arguments, daemon=True)
    child.start()
    sender.close()
    result = None
    try:
        while True:
            result = receiver.recv()
    except EOFError:
        child.join()
    if result is None:
        stopped = child.exitcode == -signal.SIGPROF
        result = {"status": "stopped", "limit": limit} if stopped else {"status": "failed"}
    return result | {"tol": tol}
