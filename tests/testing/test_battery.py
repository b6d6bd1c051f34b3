"""Our solvers pass the battery, and solvers with a planted fault fail the case that is about it."""

import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import SkipTest

import numpy as np
import pytest
from sklearn.linear_model import MultiTaskLasso

import blockcvx as bc
from blockcvx.penalties import BUILT_IN
from blockcvx.testing import battery, check_solver

T = np.array([[2, 1], [-1, 0], [0, 0], [0, 0]])
CASES = {case.name.removeprefix("linf-"): case for case in battery("linf")}


@pytest.mark.parametrize("penalty", BUILT_IN)
@pytest.mark.parametrize("name", ["prox", "clarabel", "scs"])
def test_our_solvers_pass_every_case(name, penalty):
    def solver(problem, lam, X, Y, start=None, lams=None):
        if lams is not None:
            return bc.solve_path(problem, lams, solver=name)
        return bc.solve(problem, lam, name, start=start)

    cases = battery(penalty)
    # A ridge term rules out the cases about units and about many solutions.
    assert len(cases) >= (46 if penalty == "elastic-net" else 54)
    if name != "prox" and penalty != "l2":  # a conic solver takes seconds for the large ones
        cases = [case for case in cases if max(case.problem.X.shape) < 150]
    results = [case.run(solver) for case in cases]
    assert [found for found in results if found.result != "passed"] == []


def test_every_stored_solution_has_no_gap():
    for case in battery():
        objective = case.problem.objective(case.theta, case.lam)
        assert case.problem.gap(case.theta, case.lam) <= 1e-10 * objective, case


def test_the_small_cases_have_their_hand_derived_answers():
    assert CASES["orthogonal"].theta == pytest.approx(T)
    assert CASES["large_units"].theta == pytest.approx(1e8 * T)
    forced = np.array([[0, 0], [0, 0], [0.2, 0.1], [0, -0.2]])
    assert CASES["infinite_weight"].theta == pytest.approx(forced)


@pytest.mark.parametrize("case", battery("l2", ["multi_response", "intercept"])[:6], ids=str)
def test_use_as_parametrised_cases(case):
    def multitask_lasso(problem, lam):
        model = MultiTaskLasso(lam, fit_intercept=problem.fit_intercept, tol=1e-12)
        return model.fit(problem.X, problem.Y).coef_.T

    case.check(multitask_lasso)


def test_cases_keep_to_what_is_declared():
    for case in battery(["l1", bc.L2()], supports=[]):
        problem = case.problem
        assert (max(problem.blocks.rows), problem.blocks.cols) == (1, (1,))
        assert (problem.weights == 1).all()
        assert isinstance(problem.X, np.ndarray)
        assert not problem.fit_intercept
    assert len({case.name for case in battery([bc.Dirty(0.3), bc.Dirty(0.6)])}) == 2 * len(CASES)
    with pytest.raises(bc.InputError, match="supports is 'weight'"):
        battery(supports=["weight"])


def right(problem, lam):
    return bc.solve(problem, lam).theta


def absolute_threshold(problem, lam):
    theta = right(problem, lam)
    return theta * (np.abs(theta) > 1e-5)


def keeps_the_type(problem, lam, X):
    return (0.999999999 * right(problem, lam)).astype(X.dtype)


def ignores_strides(problem, lam, X):
    misread = X.ravel("K").reshape(X.shape)
    return right(bc.Problem(misread, problem.Y, problem.blocks), lam)


def overwrites_y(problem, lam, Y):
    theta = right(problem, lam)
    Y -= problem.X @ theta
    return theta


def trusts_the_start(problem, lam, start=None):
    return right(problem, lam) if start is None else start


def claims_no_gap(problem, lam):
    return SimpleNamespace(theta=0.9999 * right(problem, lam), gap=0.0)


def drops_small_blocks(problem, lam):
    sizes = problem.blocks.per_block(bc.LInf().value, right(problem, lam))
    return bc.solve(problem, lam, support=sizes > 0.01).theta


@pytest.mark.parametrize(
    ("solver", "name", "reason"),
    [
        (absolute_threshold, "small_units", "Θ is zero"),
        (keeps_the_type, "integer_x", "not optimal"),
        (ignores_strides, "fortran_order", "not optimal"),
        (overwrites_y, "planted", "modified its input Y"),
        (overwrites_y, "read_only", "raised ValueError"),
        (trusts_the_start, "wrong_start", "not optimal"),
        (claims_no_gap, "planted", "reports a gap of 0"),
        (drops_small_blocks, "small_block", "wrong support"),
        (lambda problem, lam: None, "planted", "shape"),
        (lambda problem, lam: right(problem, lam) * np.nan, "planted", "NaN"),
    ],
)
def test_each_fault_fails_its_case(solver, name, reason):
    with pytest.raises(AssertionError, match=reason):
        CASES[name].check(solver)


def test_mutants_fail_with_their_bug_and_pass_without_it():
    script = Path(__file__).parents[2] / "examples/benchmarks/mutants/run.py"
    command = [sys.executable, "-X", "utf8", script, "working_set", "linf_gradient"]
    printed = subprocess.run(command, capture_output=True, encoding="utf-8").stdout
    assert "Of 2 solvers, 2 fail with their bug and 2 pass without it." in printed


def test_state_from_an_earlier_fit_is_caught():
    cache = {}
    found = CASES["after_other_data"].run(lambda p, lam: cache.setdefault(p.X.shape, right(p, lam)))
    assert found.result == "failed"


def test_an_exception_fails_its_own_case_only():
    def solver(problem, lam):
        if not problem.Y.any():
            raise ZeroDivisionError("\x1b[2J")
        return right(problem, lam)

    report = check_solver(solver, "linf")
    assert (report.passed, report.names("failed")) == (False, ["linf-zero_response"])
    assert "ZeroDivisionError" in str(report)
    assert "\x1b" not in str(report)
    assert "linf-wrong_start" in report.names("skipped")
    with pytest.raises(SkipTest, match="start"):
        CASES["wrong_start"].check(solver)


def test_a_prox_that_ignores_its_step_fails_a_basic_case():
    def ista(problem, lam, uses_step):
        X, Y = problem.X, problem.Y
        step, theta = len(X) / np.linalg.norm(X, 2) ** 2, np.zeros((X.shape[1], 1))
        for _ in range(500):
            point, t = theta + step * X.T @ (Y - X @ theta) / len(X), lam * step**uses_step
            theta = point - point.clip(-t, t)
        return theta

    (case,) = (case for case in bc.testing.battery("l1", []) if case.name == "l1-planted")
    case.check(lambda problem, lam: ista(problem, lam, True))
    with pytest.raises(AssertionError, match="times the λ given"):
        case.check(lambda problem, lam: ista(problem, lam, False))
