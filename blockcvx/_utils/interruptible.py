"""Keeping Ctrl-C alive during one long call of FLINT or LAPACK, which do not look for signals."""

from collections.abc import Callable
from multiprocessing import parent_process
from threading import current_thread, main_thread
from typing import TypeVar

T = TypeVar("T")


def interruptibly(function: Callable[..., T], *arguments: object, is_long: bool) -> T:
    """Call `function`; if that may take seconds, in a worker process that Ctrl-C ends.

    The arguments and the result are then copied between the processes.
    """
    hears_ctrl_c = parent_process() is None and current_thread() is main_thread()
    if not is_long or not hears_ctrl_c:
        return function(*arguments)
    from joblib import Parallel, delayed, parallel_config
    from threadpoolctl import threadpool_info

    # The number of BLAS threads sets the speed and the last digits, so the worker gets ours.
    counts = [
        library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"
    ]
    with parallel_config("loky", inner_max_num_threads=max(counts, default=None)):
        # With one job, joblib would stay in this process.
        (result,) = Parallel(n_jobs=2, max_nbytes=None)([delayed(function)(*arguments)])
    return result
