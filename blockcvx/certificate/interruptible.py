"""Keeping Ctrl-C alive in exact arithmetic, where one call of FLINT can take minutes."""

from collections.abc import Callable
from multiprocessing import parent_process
from threading import current_thread, main_thread
from typing import Any, TypeVar

T = TypeVar("T")
MAX_LOCAL_ENTRIES = 300  # of Θ; with fewer, no call of FLINT is long


def interruptibly(n_entries: int, function: Callable[..., T], *arguments: Any) -> T:
    """Call `function`; for a large Θ, in a worker process that Ctrl-C ends."""
    hears_ctrl_c = parent_process() is None and current_thread() is main_thread()
    if n_entries <= MAX_LOCAL_ENTRIES or not hears_ctrl_c:
        return function(*arguments)
    from joblib import Parallel, delayed

    # With one job, joblib would stay in this process.
    return Parallel(n_jobs=2, backend="loky", max_nbytes=None)([delayed(function)(*arguments)])[0]
