"""The limit on BLAS threads, and a map on our own threads that respects it."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache
from importlib import import_module
from threading import Event, Lock
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")
Mapper = Callable[[Callable[[Any], Any], Sequence[Any]], list[Any]]


class _SharedLimit:
    """One thread for the BLAS libraries whose limit holds in the whole process.

    The first caller sets the limit, and the last, on whichever thread, restores it.
    """

    def __init__(self) -> None:
        self._lock = Lock()
        self._callers = 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._callers:
                with _giving_up_ownership():
                    self._limit = _process_wide_libraries().limit(limits=1)
            self._callers += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._callers -= 1
            if not self._callers:
                with _giving_up_ownership():
                    self._limit.restore_original_limits()


_shared_limit = _SharedLimit()


def _giving_up_ownership() -> AbstractContextManager[object]:
    """An empty limit, for the sake of its `with` block.

    Since threadpoolctl 3.8 the thread that sets a process-wide limit owns it, and other threads'
    calls do nothing, until the owner leaves its outermost `with` block of any limit.
    """
    return _blas_libraries().select(filepath=[]).limit()


@cache
def _blas_libraries() -> ThreadpoolController:
    import_module("scipy.linalg")  # it brings its own BLAS, and only loaded libraries are found
    return ThreadpoolController().select(user_api="blas")


@cache
def _process_wide_libraries() -> ThreadpoolController:
    return _blas_libraries().select(internal_api="openblas").select(threading_layer="pthreads")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Hold BLAS to one thread. Calls may nest, and may overlap on different threads."""
    with _shared_limit, ExitStack() as limits:
        # MKL and OpenBLAS on OpenMP keep a limit for each thread. Should another library's be
        # process-wide, only the caller that found it above 1 restores it, so it never stays at 1.
        for library in _blas_libraries().lib_controllers:
            if library not in _process_wide_libraries().lib_controllers and library.num_threads > 1:
                own = _blas_libraries().select(filepath=library.filepath)
                limits.enter_context(own.limit(limits=1))
        yield


def serial_map(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    return [function(item) for item in items]


@contextmanager
def thread_map(n_jobs: int | None, cancelled: Event) -> Iterator[Mapper]:
    """A `map` on `n_jobs` threads in all. None is one thread here, with BLAS left as it is."""
    if n_jobs is None:
        yield serial_map
        return
    with one_blas_thread(), ThreadPoolExecutor(n_jobs) as pool:
        try:
            yield serial_map if n_jobs == 1 else lambda f, items: list(pool.map(f, items))
        except BaseException:
            cancelled.set()
            pool.shutdown(cancel_futures=True)
            raise
