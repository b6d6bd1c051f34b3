"""A broken cache of compiled code costs time and never an answer; and numba's private parts."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numba
import numpy as np
import pytest
from numba import types

import blockcvx as bc
from blockcvx.penalties.base import scalar_loop
from blockcvx.solvers.prox import _compat, compiling, kernel_arguments, kernels

# The prox of (3, −4) at t = 1, by hand.
PROXES = {bc.L2(): [2.4, -3.2], bc.LInf(): [3, -3]}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path


def apply(prox):
    out = np.empty(2)
    starts, thresholds, point = np.arange(2), np.ones(1), np.array([3.0, -4.0])
    kernels.prox_blocks(prox, np.empty(0), starts, thresholds, 2, point, out)
    return pytest.approx(out.tolist())


def prox_as_in_a_new_process(penalty):
    return apply(compiling._compiled_scalar_loop.__wrapped__(penalty.scalar_prox))


def double(x):
    return 2 * x


def compile_double():
    return compiling.kernel(types.float64(types.float64))(double)


def test_dispatcher_cache_and_compile_result_reduce_and_rebuild_spare_a_compilation(folder):
    assert not compile_double().stats.cache_hits
    again = compile_double()
    assert again.stats.cache_hits
    assert again(4.0) == 8


def zero_the_middle(content):
    middle = len(content) // 2
    return content[:middle] + bytes(200) + content[middle + 200 :]


@pytest.mark.parametrize("damage", [lambda c: b"", lambda c: c[: len(c) // 2], zero_the_middle])
def test_a_damaged_file_is_compiled_again_and_replaced(folder, damage):
    compile_double()
    (file,) = folder.rglob("*.nbc")
    file.write_bytes(damage(file.read_bytes()))
    repaired = compile_double()
    assert not repaired.stats.cache_hits
    assert repaired(4.0) == 8
    assert compile_double().stats.cache_hits


def test_a_failed_write_leaves_no_other_prox_in_its_place(folder, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    assert prox_as_in_a_new_process(bc.LInf()) == PROXES[bc.LInf()]
    monkeypatch.setattr(compiling, "_source_digest", lambda: b"after an upgrade")
    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", full_disk)
        assert prox_as_in_a_new_process(bc.L2()) == PROXES[bc.L2()]
    for penalty, expected in PROXES.items():
        assert prox_as_in_a_new_process(penalty) == expected


def test_each_prox_has_a_file_that_serves_no_other(folder):
    wrapped = {bc.Nonnegative(bc.L2()): [2, 0], bc.Nonnegative(bc.L1()): [2, 0]}
    for penalty, expected in (PROXES | wrapped).items():
        assert prox_as_in_a_new_process(penalty) == expected
    first, *others = folder.rglob("*.nbc")
    assert len(others) == 3
    for other in others:
        shutil.copy(first, other)
    for penalty, expected in PROXES.items():
        assert prox_as_in_a_new_process(penalty) == expected


def test_a_users_scalar_loop_is_never_cached(folder):
    @scalar_loop
    def halve(block, size, n_cols, t, parameters):
        for e in range(size):
            block[e] /= 2

    assert apply(compiling.compiled_prox(halve)) == [1.5, -2]
    assert not list(folder.rglob("*.nbc"))


@pytest.mark.parametrize("edited", ["solvers/prox/loops.py", "penalties/linf.py"])
def test_an_edited_helper_renews_the_cache(folder, monkeypatch, edited):
    copy = shutil.copytree(
        Path(bc.__file__).parent, folder / "copy", ignore=shutil.ignore_patterns("__pycache__")
    )
    monkeypatch.setattr(compiling, "__file__", str(copy / "solvers/prox/compiling.py"))
    monkeypatch.setattr(compiling.penalties, "__file__", str(copy / "penalties/__init__.py"))
    monkeypatch.setattr(compiling, "_source_digest", compiling._source_digest.__wrapped__)
    compile_double()
    assert compile_double().stats.cache_hits
    with open(copy / edited, "a") as source:
        source.write("# edited\n")
    assert not compile_double().stats.cache_hits


def test_with_no_folder_to_cache_in_numba_function_cache_raises_and_we_compile():
    namespace = {}
    exec("def triple(x): return 3 * x", namespace)  # it has no file, so numba finds no folder
    with pytest.raises(RuntimeError, match="no locator"):
        _compat.CheckedCache(namespace["triple"], b"")
    assert compiling.kernel(types.float64(types.float64))(namespace["triple"])(2.0) == 6


def test_wrapper_address_protocol_and_compile_result_wap_pass_a_kernel_by_pointer():
    address = compiling.compiled_prox(bc.L2().scalar_prox)
    assert isinstance(address, types.WrapperAddressProtocol)
    assert numba.typeof(address) == compiling.PROX
    assert apply(address) == PROXES[bc.L2()]


def test_get_compile_result_and_get_pointer_to_function_are_what_numba_looks_up():
    def negate(block, size, n_cols, t, parameters):
        for e in range(size):
            block[e] = -block[e]

    dispatcher = _compat.with_quick_lookups(numba.njit(compiling.PROX_SIGNATURE)(negate))
    assert apply(dispatcher) == apply(dispatcher).expected == [-3, 4]
    (compiled,) = dispatcher.overloads.values()
    assert dispatcher.get_compile_result.cache_info().hits
    assert compiled.library.get_pointer_to_function.cache_info().hits


def test_base_tuple_from_types_gives_the_type_that_numba_finds_for_a_named_tuple():
    memory, queue = np.empty(kernel_arguments.memory_size(6, 6, 2)), np.empty(8, np.intp)
    iterate, workspace = kernel_arguments.lay_out(
        memory, queue, np.ones((3, 2)), np.ones((2, 3)), 2
    )
    for group in (iterate, workspace, kernel_arguments.Stopping(0.1, 0.2, 3, 4)):
        assert numba.typeof(group) == compiling.tuple_type(type(group))


def test_a_kernel_calls_another_by_name_and_is_still_cached(folder):
    inner = compiling.shared(compile_double())

    def quadruple(x):
        return inner(inner(x))

    compiled = compiling.kernel(types.float64(types.float64))(quadruple)
    assert (inner(3.0), compiled(3.0)) == (6, 12)
    (result,) = compiled.overloads.values()
    assert not result.library.has_dynamic_globals


@compiling.with_methods
class Segment(NamedTuple):
    start: float
    stop: float

    def length(self):
        return self.stop - self.start


class Rod(NamedTuple):
    length: float


def test_a_compiled_method_does_not_hide_the_fields_of_other_tuples():
    both = numba.njit(lambda segment, rod: segment.length() + rod.length)
    assert both(Segment(1.0, 3.0), Rod(5.0)) == 7


def test_the_nrt_option_forbids_allocation():
    with pytest.raises(numba.core.errors.NumbaError, match="NRT"):
        numba.njit(**_compat.NO_REFERENCE_COUNTS)(lambda: np.empty(1))()


WITHOUT_JIT = """
import cvxpy as cp, numpy as np, blockcvx as bc
from scipy import sparse

X = 2 * np.eye(4)
Y = X @ [[3, 1], [-1, 0], [0.2, 0.1], [0, -0.3]]
blocks = bc.Partition([2, 2])
for design in (X, sparse.csc_array(X)):
    theta = bc.solve(bc.Problem(design, Y, blocks), 1).theta
    np.testing.assert_allclose(theta, [[2, 1], [-1, 0], [0, 0], [0, 0]], atol=1e-8)
path = bc.solve_path(bc.Problem(X, Y, blocks), np.linspace(3, 1, 9))
np.testing.assert_allclose(path[-1].theta, [[2, 1], [-1, 0], [0, 0], [0, 0]], atol=1e-8)
assert bc.certify(bc.Problem(X, Y, blocks), 1).verdict is bc.Verdict.SUCCESS

soft = bc.Custom(lambda b: cp.sum(cp.abs(b)), lambda b, t: b - np.clip(b, -t, t))
theta = bc.solve(bc.Problem(X, Y, blocks, soft), 1).theta
np.testing.assert_allclose(theta, [[2, 0], [0, 0], [0, 0], [0, 0]], atol=1e-8)
assert soft.is_compiled is False
"""


def test_the_solver_runs_with_the_compiler_disabled():
    command = [sys.executable, "-W", "error", "-c", WITHOUT_JIT]
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    run = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
