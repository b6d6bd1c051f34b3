"""Threads over block columns, without oversubscription."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from threading import Event, Lock
from typing import Any

Mapper = Callable[[Callable[[Any], Any], Sequence[Any]], list[Any]]


class _BlasLimit:
    """The limit is global to the process, so overlapping callers must share one."""

    def __init__(self) -> None:
        self._lock, self._users = Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._limit = _controller().limit(limits=1, user_api="blas")
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limit.restore_original_limits()


@cache
def _controller() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


one_blas_thread = cache(_BlasLimit)


def in_order(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    return [function(item) for item in items]


@contextmanager
def thread_map(n_jobs: int | None, cancelled: Event) -> Iterator[Mapper]:
    """A `map` on `n_jobs` threads in all. None is one thread here, with BLAS left as it is."""
    if n_jobs is None:
        yield in_order
        return
    with one_blas_thread(), ThreadPoolExecutor(n_jobs) as pool:
        try:
            yield in_order if n_jobs == 1 else lambda f, items: list(pool.map(f, items))
        except BaseException:
            cancelled.set()
            pool.shutdown(cancel_futures=True)
            raise
