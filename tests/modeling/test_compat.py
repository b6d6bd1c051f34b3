"""One test for each private interface in `modeling/_compat.py`, so that a failure names it."""

import cvxpy as cp
import numpy as np
import pytest
from cvxpy.transforms.partial_optimize import partial_optimize

from blockcvx.modeling import _compat
from blockcvx.modeling.conic import SOLVER_OPTIONS, ConicProgram

VALUE = np.array([[3.0, -4.0], [1.0, 2.0]])


def least_x_within_one_of_three():
    x = cp.Variable()
    return x, cp.Problem(cp.Minimize(x), [cp.abs(x - 3) <= 1])


def test_cvxpy_chain_invert_and_problem_unpack_give_a_status_and_a_count():
    x, problem = least_x_within_one_of_three()
    program = ConicProgram(problem)
    assert program.solve() < 1e-9
    assert (program.problem.status, x.value) == (cp.OPTIMAL, pytest.approx(2))
    assert program.iterations > 0
    assert ConicProgram(cp.Problem(cp.Minimize(x), [x >= 1, x <= 0])).solve() == float("inf")


def test_cvxpy_scs_solve_via_data_gives_the_vectors_and_the_info():
    data = ConicProgram(least_x_within_one_of_three()[1], "scs").data
    raw = _compat.solve_with_scs(data, dict(SOLVER_OPTIONS["scs"]))
    assert raw.keys() >= _compat.ScsSolution.__required_keys__
    assert raw["info"].keys() >= _compat.ScsInfo.__required_keys__
    assert raw["info"]["pobj"] == pytest.approx(2)


def test_cvxpy_dims_to_solver_cones_and_parse_solver_opts_set_up_clarabel():
    data = ConicProgram(least_x_within_one_of_three()[1]).data
    assert _compat.solve_with_clarabel(data, {}, lambda: False).obj_val == pytest.approx(2)
    assert _compat.solve_with_clarabel(data, {"max_iter": 1}, lambda: False).iterations == 1


def test_clarabel_set_termination_callback_stops_a_solve():
    data = ConicProgram(least_x_within_one_of_three()[1]).data
    assert str(_compat.solve_with_clarabel(data, {}, lambda: True).status) == "CallbackTerminated"


@pytest.mark.parametrize(
    ("reshape", "supported"), [(cp.reshape, True), (_compat.ReshapeWithoutDiffengine, False)]
)
def test_cvxpy_supports_diffengine_is_asked_of_each_atom(reshape, supported):
    problem = cp.Problem(cp.Minimize(cp.max(reshape(cp.Variable(4), (2, 2), order="F"))))
    assert problem._supports_diffengine() is supported


def test_cvxpy_args_and_copy_rebuild_an_atom_and_a_constraint():
    x = cp.Variable((2, 2))
    atom = cp.max(x, axis=1)
    assert _compat.arguments_of(atom)[0] is x
    assert _compat.with_arguments(atom, [cp.Constant(VALUE)]).value.tolist() == [3, 2]
    assert _compat.with_arguments(x <= 0, [cp.Constant(1), cp.Constant(2)]).value()


def test_cvxpy_indicator_keeps_its_err_tol():
    x = cp.Variable()
    rebuilt = _compat.with_arguments(cp.transforms.indicator([x >= 0], 0.25), [x >= 1])
    assert rebuilt.err_tol == 0.25


def test_cvxpy_partial_optimize_makes_no_atom():
    x, y = cp.Variable(), cp.Variable()
    partial = partial_optimize(cp.Problem(cp.Minimize(cp.abs(x - y))), [y])
    assert not _compat.is_rebuildable(partial)
    assert _compat.is_rebuildable(cp.abs(x))


def test_cvxpy_atom_numeric_evaluates_without_setting_a_variable():
    x = cp.Variable((2, 2))
    assert _compat.numeric_function(cp.norm1(x))([VALUE]) == 10
    assert _compat.numeric_function(cp.transforms.indicator([x >= 0])) is None
    assert x.value is None


def test_cvxpy_get_data_holds_axes_and_exponents():
    x = cp.Variable((2, 2))
    assert _compat.settings_of(cp.max(x, axis=0)) != _compat.settings_of(cp.max(x, axis=1))
    assert _compat.settings_of(cp.power(x, 2)) != _compat.settings_of(cp.power(x, 4))


def test_cvxpy_builds_expressions_from_the_atom_classes_of_degree_one():
    x = cp.Variable((2, 2))
    nodes = [x + x, -x, x[0], cp.hstack([x, x]), cp.vstack([x, x]), cp.norm(x[0]), x <= 1, x == 1]
    assert all(map(_compat.has_degree_one, nodes))
    assert not _compat.has_degree_one(cp.exp(x))


def test_cvxpy_power_p_used_and_the_classes_of_products_give_the_degrees():
    x = cp.Variable(2)
    nodes = [cp.power(x, 1.5), VALUE @ x, x / 2, cp.sum_squares(x), cp.quad_form(x, np.eye(2))]
    assert list(map(_compat.degrees_of, nodes)) == [(1.5,), (1, 1), (1, -1), (2, -1), (2, 1)]


def test_cvxpy_huber_atom_has_its_threshold_in_m():
    assert _compat.huber_threshold(cp.huber(cp.Variable(), 2.5)) == 2.5
    assert _compat.huber_threshold(cp.abs(cp.Variable())) is None


def test_cvxpy_norm_of_a_matrix_is_a_max_of_norm1():
    x = cp.Variable((2, 2))
    assert _compat.is_induced_norm(cp.norm(x, 1))
    assert _compat.is_induced_norm(cp.norm(x, "inf"))
    assert not _compat.is_induced_norm(cp.max(cp.sum(cp.abs(x), axis=1)))
