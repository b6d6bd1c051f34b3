"""Every loss with every penalty, on seeded random problems, against CVXPY written by hand."""

from dataclasses import replace
from itertools import count

import cvxpy as cp
import numpy as np
import pytest

import blockcvx as bc
from blockcvx.errors import SeparationError
from blockcvx.solvers.backends import Settings, solve_sequence
from blockcvx.solvers.prox import costs
from tests.solvers.generalised import random_instance

PERIOD = 80 * 10**6  # seeds this far apart have the same loss and penalty


def solvable(seed):
    """An instance that has a solution, its problem, and a λ at which that is not zero."""
    for other in count(seed, PERIOD):
        instance = random_instance(other)
        try:
            problem = instance.problem()
            if problem.lambda_max > 1e-6:
                return instance, problem, [0.7, 0.2, 0.02][seed % 3] * problem.lambda_max
        except SeparationError:
            continue


def check_optimal(instance, solution, optimum, rel=3e-8):
    """`optimum` is the objective of some Θ, so the solution must be no worse, up to its gap."""
    assert solution.converged
    by_hand = instance.objective(solution.theta, solution.intercept, solution.lam)
    assert solution.objective == pytest.approx(by_hand, rel=rel / 30, abs=1e-13)
    assert by_hand <= optimum + solution.gap + rel / 30 * optimum + 1e-13
    assert solution.gap <= rel * by_hand + 1e-12


@pytest.mark.parametrize("seed", range(80))
def test_solution_and_gap_agree_with_cvxpy(seed):
    instance, problem, lam = solvable(seed)
    optimum, solution = instance.reference(lam), bc.solve(problem, lam)
    check_optimal(instance, solution, optimum)
    assert solution.objective == pytest.approx(optimum, rel=1e-5)
    assert (solution.support == problem.blocks.support_of(solution.theta)).all()

    dual_norms = problem.blocks.per_block(problem.penalty.dual_norm, solution.subgradient)
    assert not solution.support[dual_norms < 0.99 * instance.weights].any()

    rng = np.random.default_rng(seed)
    for size in (0, 1e-4, 0.1, 1):
        theta = solution.theta * (1 + size * rng.uniform(-1, 1, solution.theta.shape))
        theta[instance.row_labels == instance.row_labels[0]] += size * rng.random()
        objective = problem.objective(theta, lam)
        by_hand = instance.objective(theta, problem.intercept_of(theta), lam)
        assert objective == pytest.approx(by_hand, rel=1e-9)
        assert objective <= solution.objective + problem.gap(theta, lam) + 1e-10 * objective


@pytest.mark.parametrize("seed", range(100, 180, 3))
def test_lambda_max_paths_starts_and_threads(seed):
    instance, problem, lam = solvable(seed)
    penalised = instance.weights > 0
    assert not bc.solve(problem, problem.lambda_max).support[penalised].any()
    assert bc.solve(problem, 0.99 * problem.lambda_max).support[penalised].any()

    cold = bc.solve(problem, lam)
    path = bc.solve_path(problem, lams=np.geomspace(problem.lambda_max, lam, 5))
    check_optimal(instance, path[-1], cold.objective)
    noise = np.random.default_rng(seed).standard_normal(cold.theta.shape)
    for start in (cold, path[2], noise, 1e3 * noise):
        check_optimal(instance, bc.solve(problem, lam, start=start), cold.objective)
    assert np.array_equal(bc.solve(problem, lam, n_jobs=2).theta, cold.theta)


@pytest.mark.parametrize("seed", range(200, 280, 7))
def test_a_support_is_infinite_weights_outside_it(seed):
    instance, problem, lam = solvable(seed)
    support = np.random.default_rng(seed).random(instance.weights.shape) < 0.5
    is_allowed = support | (instance.weights == 0)
    restricted = replace(instance, weights=np.where(is_allowed, instance.weights, np.inf))
    check_optimal(restricted, bc.solve(problem, lam, support=support), restricted.reference(lam))


@pytest.mark.parametrize("seed", range(300, 310))
def test_zero_lambda_is_the_unpenalised_fit(seed):
    instance = replace(solvable(seed)[0], penalty=bc.L2())
    instance = replace(instance, weights=np.where(instance.weights == 0, 1.0, instance.weights))
    while True:  # with fewer and fewer blocks, until they no longer separate
        try:
            solution = bc.solve(instance.problem(), 0)
            break
        except SeparationError:
            weights = instance.weights.copy()
            weights[np.isfinite(weights).any(axis=1).argmax()] = np.inf
            instance = replace(instance, weights=weights)
    check_optimal(instance, solution, instance.reference(0))


@pytest.mark.parametrize("seed", range(400, 480, 9))
def test_clarabel_and_the_model_agree_with_prox(seed):
    instance, problem, lam = solvable(seed)
    expected = bc.solve(problem, lam, tol=1e-11)
    check_optimal(instance, bc.solve(problem, lam, "clarabel"), expected.objective)
    of_model = bc.solve(bc.Model.from_problem(problem), lam, tol=1e-6)
    assert of_model.objective == pytest.approx(expected.objective, rel=1e-6)
    assert problem.objective(of_model.theta, lam) == pytest.approx(expected.objective, rel=1e-6)


@pytest.mark.parametrize("seed", range(500, 505))
def test_a_custom_penalty_agrees_with_the_built_in_one(seed):
    instance, _, lam = solvable(seed)
    instance = replace(instance, penalty=bc.L2())
    problem = instance.problem(penalty=bc.Custom(lambda block: cp.norm(block, "fro")))
    expected = bc.solve(instance.problem(), lam, tol=1e-11)
    check_optimal(instance, bc.solve(problem, lam, tol=1e-6), expected.objective, rel=1e-5)
    assert problem.lambda_max == pytest.approx(expected.problem.lambda_max, rel=1e-4)
    half = expected.theta / 2
    assert problem.objective(half, lam) - expected.objective <= problem.gap(half, lam) + 1e-8


@pytest.mark.parametrize("seed", range(600, 610))
def test_latent_groups_are_copies_of_columns(seed):
    instance, given, _ = solvable(seed)
    groups = [[0, 1], [1, 2], [0, 2]]
    copies = replace(
        instance,
        X=instance.X[:, [0, 0, 1, 1, 2, 2]],
        penalty=bc.L2(),
        row_labels=np.array([0, 2, 0, 1, 1, 2]),
        col_labels=0 * instance.col_labels,
        weights=np.ones((3, 1)),
    )
    names = "fit_intercept", "standardize", "sample_weight", "loss", "missing", "task"
    options = {name: getattr(given, name) for name in names}
    problem = bc.LatentGroups(
        given.X[:, :3], given.Y, groups, penalty=bc.L2(), weights=np.ones((3, 1)), **options
    )
    solution = bc.solve(problem, 0.3 * problem.lambda_max)
    check_optimal(copies, solution.latent, copies.reference(solution.lam))
    np.testing.assert_allclose(
        instance.X[:, :3] @ solution.theta, copies.X @ solution.latent.theta, atol=1e-12
    )


def never_store_the_hessian(patch):
    patch.setattr(costs, "MAX_COUPLED_UNKNOWNS", 0)
    patch.setattr(costs, "MAX_SPARSE_GRAM_COLUMNS", 0)


def finish_by_newton_at_once(patch):
    patch.setattr(costs, "newton_cost", lambda working: 1.0)
    patch.setattr(costs, "FIRST_CALL_COST", 0)
    patch.setattr(costs, "FIRST_CALL_EPOCHS", 2)


@pytest.mark.parametrize("seed", range(700, 780, 3))
@pytest.mark.parametrize("is_factored", [False, True])
def test_every_form_of_the_newton_model_agrees(seed, is_factored, monkeypatch):
    instance, problem, lam = solvable(seed)
    expected = bc.solve(problem, lam, tol=1e-11).objective
    if is_factored:
        never_store_the_hessian(monkeypatch)
        check_optimal(instance, bc.solve(problem, lam), expected)
    finish_by_newton_at_once(monkeypatch)
    check_optimal(instance, bc.solve(problem, lam), expected)
    settings = Settings.checked(problem, "prox", 1e-8)
    (outcomes,) = solve_sequence(problem, [lam], settings, polished=True)
    polished = bc.Solution.from_outcomes(problem, lam, outcomes, "prox", 1e-8)
    assert problem.gap(polished.theta, lam) <= 1e-10 * expected
