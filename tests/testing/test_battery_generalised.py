"""The cases of other losses, the elastic net, tasks and missing responses."""

import cvxpy as cp
import numpy as np
import pytest

import blockcvx as bc
from blockcvx.testing import battery, check_solver
from blockcvx.testing.solver_battery.catalogue import FEATURES

from .by_hand import LOSSES, mean_loss, row_norms

OTHER_LOSSES = [name for name in LOSSES if name != "squared"]


def failures(solver, penalty, supports, loss=None):
    report = check_solver(solver, penalty, supports, losses=loss)
    return {found.name for found in report.failures}


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("penalty", ["linf", "elastic-net"])
def test_our_solver_passes_every_case(loss, penalty):
    def solver(problem, lam, X, Y, start=None, lams=None):
        if lams is not None:
            return bc.solve_path(problem, lams)
        return bc.solve(problem, lam, "prox", start=start)

    report = check_solver(solver, penalty, [*FEATURES, "tasks", "missing"], losses=loss)
    assert len(report.names("passed")) == len(report.results) > 20, report


@pytest.mark.parametrize("loss", LOSSES)
def test_planted_solutions_are_those_of_cvxpy(loss):
    cases = battery("l2", ["multi_response", "tasks", "missing"], losses=LOSSES[loss])
    basic = [case for case in cases if case.grade == "basic"]
    assert len(basic) >= 3
    for case in basic:
        X, Y, task = case.problem.X, case.problem.Y, case.problem.task
        if task is not None:
            Y = np.where(task[:, None] == np.arange(3), Y, np.nan)
        theta = cp.Variable(case.theta.shape)
        objective = mean_loss(loss, X, Y, theta) + case.lam * row_norms(theta)
        cp.Problem(cp.Minimize(objective)).solve(cp.CLARABEL)
        assert theta.value == pytest.approx(case.theta, abs=1e-3), case


@pytest.mark.parametrize("loss", OTHER_LOSSES)
def test_a_solver_that_ignores_the_loss_fails(loss):
    def solver(problem, lam):
        return bc.solve(problem.restated(loss=bc.Squared()), lam)

    assert f"{loss}-l2-planted" in failures(solver, "l2", [], loss)


def test_a_solver_that_pools_the_tasks_fails():
    def solver(problem, lam):
        pooled = bc.solve(bc.Problem(problem.X, problem.Y, penalty=bc.L1()), lam).theta
        return pooled if problem.task is None else np.tile(pooled, 3)

    expected = {"l1-tasks", "l1-tasks_narrow_margin", "l1-tasks_wide"}
    assert failures(solver, "l1", ["tasks"]) == expected


def test_a_solver_that_fills_missing_responses_with_zero_fails():
    def solver(problem, lam):
        return bc.solve(problem.restated(Y=np.nan_to_num(problem.Y)), lam)

    expected = {"l1-missing", "l1-missing_narrow_margin", "l1-missing_wide"}
    assert failures(solver, "l1", ["missing"]) == expected


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_a_solver_that_ignores_the_ridge_term_fails(loss):
    def solver(problem, lam):
        net = problem.penalty
        return bc.solve(problem.restated(penalty=net.base), net.l1_ratio * lam).theta

    name = f"{loss}-elastic-net-planted".removeprefix("squared-")
    assert name in failures(solver, "elastic-net", [], loss)


@pytest.mark.parametrize("penalty", ["l1", "nonnegative"])
def test_tasks_get_intercepts_under_a_penalty_that_can_leave_one_without_coefficients(penalty):
    cases = {case.name: case for case in battery(penalty, ["tasks", "intercept"])}
    cases[f"{penalty}-tasks_intercept"].check(bc.solve)


def test_the_default_battery_is_least_squares_with_norms():
    for case in battery():
        assert case.problem.is_least_squares
        assert case.problem.penalty.is_norm


def test_losses_without_cases_are_refused():
    class Changed(bc.Logistic):
        pass

    for losses, words in ((Changed(), "pass a built-in"), ([], "is empty"), ("hinge", "'hinge'")):
        with pytest.raises(bc.InputError, match=words):
            battery("l1", losses=losses)
