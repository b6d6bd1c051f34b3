"""Time one call in another process, so that a time limit can stop compiled code too."""

import multiprocessing
import signal
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from judge import verdict

MAX_RUNS = 200


@dataclass(frozen=True)
class SelfTimed:
    """A solver that has a process and a clock of its own, as one in another language does.

    ``run(tol, limit)`` returns the answer, the seconds and the processor seconds, or raises
    `TimeoutError`.
    """

    run: Callable

    def __call__(self, tol: float):
        return self.run(tol, None)[0]


def _clocked(solve: Callable, tol: float | None, limit: float) -> tuple:
    signal.setitimer(signal.ITIMER_PROF, limit)  # unhandled, it ends this process
    wall, cpu = time.perf_counter(), time.thread_time()
    answer = solve(tol)
    wall, cpu = time.perf_counter() - wall, time.thread_time() - cpu
    signal.setitimer(signal.ITIMER_PROF, 0)
    return answer, wall, cpu


def _repeat(run: Callable, case, budget: float, min_runs: int) -> Iterator[dict]:
    """The result so far, after each run."""
    walls, cpus = [], []
    while len(walls) < min_runs or (sum(walls) < budget and len(walls) < MAX_RUNS):
        answer, wall, cpu = run()
        walls.append(wall)
        cpus.append(cpu)
        if len(walls) == 1:
            judged = verdict(case, answer)
        yield judged | {"seconds": min(walls), "cpu": min(cpus)}


def _in_fork(results: Iterator[dict]) -> Iterator[dict]:
    """The same results, computed in a fork. Raises `TimeoutError` if its timer ended it."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=lambda: [sender.send(r) for r in results], daemon=True)
    child.start()
    sender.close()
    try:
        while True:
            yield receiver.recv()
    except EOFError:
        child.join()
    if child.exitcode == -signal.SIGPROF:
        raise TimeoutError


def measure(
    solve: Callable, tol: float | None, case, limit: float, budget=0.05, min_runs=1
) -> dict:
    """The gap of ``solve(tol)``, and its best time over runs that together take about ``budget``.

    The status is "reached", "missed", "stopped" (after ``limit``) or "failed". The limit and "cpu"
    count processor seconds, so that other work on the machine does not sway the choice of settings;
    only the limit of a `SelfTimed` solver counts elapsed ones.
    """
    if isinstance(solve, SelfTimed):
        results = _repeat(partial(solve.run, tol, limit), case, budget, min_runs)
    else:
        results = _in_fork(_repeat(partial(_clocked, solve, tol, limit), case, budget, min_runs))
    last, otherwise = None, {"status": "failed"}
    try:
        for result in results:
            last = result
    except TimeoutError:
        otherwise = {"status": "stopped", "limit": limit}
    return (last or otherwise) | {"tol": tol}
