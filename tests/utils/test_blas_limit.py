"""The limit on BLAS threads is in force inside a solve, and is given back whole afterwards."""

from concurrent.futures import ThreadPoolExecutor
from threading import local

import pytest
from threadpoolctl import LibController, ThreadpoolController, threadpool_limits

import blockcvx as bc
from blockcvx._utils import threads
from blockcvx._utils.threads import one_blas_thread
from blockcvx.estimators.cross_validation import stages

BLAS = ThreadpoolController().select(user_api="blas")
THREADED = [lib for lib in BLAS.lib_controllers if lib.threading_layer != "disabled"]


def counts():
    return {library.num_threads for library in THREADED}


def on_a_new_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


@pytest.fixture
def three_threads():
    """Whatever the machine and the environment. A thread that has ended owns no limit."""
    if {library.threading_layer for library in THREADED} != {"pthreads"}:
        pytest.skip("needs a BLAS whose limit is process-wide")
    limit = on_a_new_thread(lambda: BLAS.limit(limits=3))
    yield
    on_a_new_thread(limit.restore_original_limits)


@pytest.mark.usefixtures("three_threads")
def test_cross_validation_on_threads_restores_the_limit():
    data = bc.datasets.make_block_regression(40, 30, 3, block_size=3, seed=0)
    problem = bc.Problem(data.X, data.Y, data.blocks)
    for _ in range(10):
        bc.cross_validate(problem, n_lams=5, min_ratio=0.1, n_jobs=2)
        assert counts() == {3}


@pytest.mark.usefixtures("three_threads")
def test_the_first_thread_to_enter_may_leave_first():
    first, second = one_blas_thread(), one_blas_thread()
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        one.submit(first.__enter__).result()
        other.submit(second.__enter__).result()
        one.submit(first.__exit__, None, None, None).result()
        assert counts() == {1}
        other.submit(second.__exit__, None, None, None).result()
        assert counts() == {3}


@pytest.mark.usefixtures("three_threads")
def test_threadpoolctl_ownership_passes_to_the_users_next_thread():
    with one_blas_thread():
        assert counts() == {1}

    def limited():
        with threadpool_limits(2):
            return counts()

    assert on_a_new_thread(limited) == {2}


@pytest.mark.usefixtures("three_threads")
def test_the_users_own_limit_comes_back():
    with threadpool_limits(2):
        with one_blas_thread():
            assert counts() == {1}
        assert counts() == {2}
    assert counts() == {3}


@pytest.mark.usefixtures("three_threads")
def test_folds_get_one_thread_inside_the_users_own_limit(monkeypatch):
    seen, score = set(), stages.FoldFits

    def watched(*arguments):
        seen.update(counts())
        return score(*arguments)

    monkeypatch.setattr(stages, "FoldFits", watched)
    data = bc.datasets.make_block_regression(40, 30, 3, block_size=3, seed=0)
    with threadpool_limits(2):
        bc.cross_validate(bc.Problem(data.X, data.Y), [data.lam], n_jobs=2)
        assert counts() == {2}
    assert seen == {1}


class PerThreadLibrary(LibController):
    """Like MKL, which keeps a limit for each thread."""

    user_api, internal_api, prefix, filepath = "blas", "mkl", "libmkl_rt", "libmkl_rt.so"

    def __init__(self):
        self._limit = local()

    def get_num_threads(self):
        return getattr(self._limit, "count", 4)

    def set_num_threads(self, num_threads):
        self._limit.count = num_threads

    def get_version(self):
        return None


def test_a_limit_for_each_thread_is_set_and_restored_on_each(monkeypatch):
    library, controller = PerThreadLibrary(), ThreadpoolController()
    controller.lib_controllers = [library]
    monkeypatch.setattr(threads, "_blas_libraries", lambda: controller)
    monkeypatch.setattr(threads, "_process_wide_libraries", lambda: controller.select(prefix=[]))

    def inside_and_after():
        with one_blas_thread():
            inside = library.num_threads
        return inside, library.num_threads

    with one_blas_thread():
        assert on_a_new_thread(inside_and_after) == (1, 4)
        assert library.num_threads == 1
    assert library.num_threads == 4
