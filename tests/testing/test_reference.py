"""`reference_solution` against planted rationals, the exact oracles, and closed forms."""

import json
from decimal import Context, Decimal
from fractions import Fraction

import numpy as np
import pytest
from flint import fmpq
from scipy.linalg import hadamard

import blockcvx as bc
from blockcvx.cli import main
from blockcvx.errors import InputError, SizeLimitError
from tests.oracles import losses, sweep
from tests.oracles.composite import NoAnswerError

as_fractions = np.frompyfunc(Fraction, 1, 1)
as_rationals = np.frompyfunc(lambda number: fmpq(*number.as_integer_ratio()), 1, 1)

# For each penalty: 21·Θ on the two active rows, 5 times a subgradient there, and 21·‖Θ‖.
PLANTED = {
    bc.L2(): ([[9, 12], [-4, 3]], [[3, 4], [-4, 3]], 20),
    bc.LInf(): ([[11, -11], [2, 1]], [[2, -3], [5, 0]], 13),
    bc.L1(): ([[1, 0], [-10, 13]], [[5, 2], [-5, 5]], 24),
}


def planted(penalty):
    """X = 21·H·T and R = 5·H·T⁻ᵀ·S for a Hadamard H, so XᵀR/(dλ) = S at d = 8 and λ = 105."""
    active, subgradient, norm = PLANTED[penalty]
    H, T = hadamard(8)[:, :4], np.triu(np.ones((4, 4), int))
    theta = np.vstack([active, np.zeros((2, 2), int)])
    R = H @ np.linalg.inv(T).T.round().astype(int) @ np.vstack([subgradient, [[1, -2], [0, 3]]])
    objective = Fraction(int((R * R).sum()), 16) + Fraction(105 * norm, 21)
    problem = bc.Problem(21 * H @ T, H @ T @ theta + R, penalty=penalty)
    return problem, as_fractions(theta.astype(object)) / 21, objective


@pytest.mark.parametrize("digits", [1, 100, 1000])
@pytest.mark.parametrize("penalty", PLANTED, ids=repr)
def test_planted_rationals(penalty, digits):
    problem, theta, objective = planted(penalty)
    reference = bc.reference_solution(problem, 105.0, digits)
    assert reference.converged
    assert np.abs(reference.theta - theta).max() <= reference.theta_error < Fraction(1, 10**digits)
    assert abs(reference.objective - objective) <= reference.objective_error
    assert reference.objective_error < objective / 10**digits
    assert not reference.theta[2:].any()


def test_a_logarithm_and_a_root():
    """The intercept alone fits the mean 3. With σ = √6/3, the lasso shrinks 3/2 by λ/σ."""
    context = Context(90)
    counts = bc.Problem([[1], [2]], [2, 4], loss=bc.Poisson(), fit_intercept=True)
    reference = bc.reference_solution(counts, 5.0, 80)
    assert abs(reference.intercept - Fraction(context.ln(3))) <= reference.theta_error < 1e-80

    line = bc.Problem([[0], [1], [2]], [0, 2, 3], fit_intercept=True, standardize=True)
    reference = bc.reference_solution(line, 0.25, 80)
    slope = Fraction(3, 2) - Fraction(context.sqrt(6)) / 8
    assert abs(reference.theta[0] - slope) <= reference.theta_error < 1e-80
    assert abs(reference.intercept - (Fraction(5, 3) - slope)) <= reference.theta_error


INSTANCES = {
    "norms": sweep.make_instance,
    "composites": lambda seed: sweep.make_instance(seed, composite=True),
    "losses": losses.make_instance,
}


@pytest.mark.parametrize("family", INSTANCES)
def test_the_bound_on_theta_holds_against_the_oracles(family):
    n_bounded = 0
    for seed in range(70_000, 70_030):
        try:
            instance = INSTANCES[family](seed)
        except (NoAnswerError, bc.errors.SeparationError):
            continue
        if max(instance.squared_ratios()[~instance.support]) >= 1:
            continue  # the oracle's solution is only that of the restricted problem
        reference = bc.reference_solution(instance.problem, instance.lam, 30)
        assert reference.converged, seed
        if reference.theta_error is not None:
            assert all(oracle.is_unique() for oracle in instance.oracles), seed
            theta = np.hstack([oracle.theta for oracle in instance.oracles])
            error = np.abs(as_rationals(reference.theta).reshape(theta.shape) - theta).max()
            assert error <= as_rationals(reference.theta_error) + np.abs(theta).max() / 10**45, seed
            n_bounded += 1
    assert n_bounded >= 6


@pytest.mark.parametrize(
    "loss", [bc.Squared(), bc.Huber(0.5), bc.Logistic(), bc.Poisson()], ids=repr
)
@pytest.mark.parametrize("has_tasks", [False, True])
def test_the_objective_is_the_problems_own(loss, has_tasks):
    rng = np.random.default_rng(0)
    X, Y = rng.standard_normal((40, 5)), rng.integers(0, 2, (40, 2)).astype(float)
    Y[::7, 1] = np.nan
    responses = (
        {"Y": Y[:, 0], "task": np.arange(40) % 3} if has_tasks else {"Y": Y, "missing": "skip"}
    )
    problem = bc.Problem(
        X,
        penalty=bc.ElasticNet(0.6),
        loss=loss,
        fit_intercept=True,
        standardize=True,
        sample_weight=rng.uniform(1, 2, 40),
        **responses,
    )
    lam = 0.3 * problem.lambda_max
    reference = bc.reference_solution(problem, lam, 20)
    optimum = problem.objective(bc.solve(problem, lam, solver="clarabel"), lam)
    assert float(reference.objective) == pytest.approx(optimum, rel=1e-7)


def test_many_solutions_have_one_objective_and_no_bound_on_theta():
    reference = bc.reference_solution(bc.Problem([[3, 3]], [2]), 3.0, 60)
    assert reference.theta_error is None
    assert "not proved unique" in str(reference)
    assert abs(reference.objective - Fraction(3, 2)) <= reference.objective_error < 1e-60
    assert abs(reference.theta.sum() - Fraction(1, 3)) < 1e-59


@pytest.mark.parametrize("digits", [1, 10])
def test_few_digits_where_large_terms_cancel(digits):
    """An intercept absorbs a shift of X, which leaves these whole numbers exact."""
    X, y = np.array([[1.0, 0], [2, 1], [4, 1], [3, 5]]), [1, 0, 7, 2]
    centred = bc.reference_solution(bc.Problem(X, y, fit_intercept=True), 0.1)
    shifted = bc.reference_solution(bc.Problem(X + 1.7e9, y, fit_intercept=True), 0.1, digits)
    assert shifted.converged
    assert abs(shifted.objective - centred.objective) < centred.objective / 10**digits


def test_a_column_that_is_taken_as_constant_is_refused():
    X = np.float32([[1e6], [1e6 + 1], [1e6], [1e6 + 1]])
    with pytest.raises(InputError, match="taken as constant"):
        bc.reference_solution(bc.Problem(X, [0, 1, 0, 1], fit_intercept=True), 0.1)
    doubles = bc.Problem(X.astype(float), [0, 1, 0, 1], fit_intercept=True)
    assert float(bc.reference_solution(doubles, 0.1).theta[0]) == pytest.approx(0.6)


def test_refusals():
    problem = bc.Problem(np.eye(3), [1, 2, 3], bc.Partition([1, 2]), bc.L2())
    with pytest.raises(InputError, match="digits is 0"):
        bc.reference_solution(problem, 0.1, 0)
    with pytest.raises(SizeLimitError, match="1,000"):
        bc.reference_solution(problem, 0.1, 1001)
    with pytest.raises(InputError, match="a double cannot hold"):
        bc.reference_solution(problem, Fraction(1, 10))
    with pytest.raises(InputError, match="one real number"):
        bc.reference_solution(problem, (0.1, 0.2))
    with pytest.raises(InputError, match="built-in"):
        bc.reference_solution(problem.with_penalty(bc.L2() + bc.LInf()), 0.1)
    with pytest.raises(InputError, match="rounded weights"):
        bc.reference_solution(problem.restated(weights="size"), 0.1)


def test_the_command_writes_every_digit(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    problem, theta, objective = planted(bc.L2())
    np.savetxt("X.csv", problem.X, delimiter=",")
    np.savetxt("Y.csv", problem.Y, delimiter=",")
    words = [
        "reference",
        "X.csv",
        "Y.csv",
        "--no-header",
        "--penalty",
        "l2",
        "--lam",
        "105",
        "--digits",
        "60",
    ]
    with pytest.raises(
        SystemExit,
    ) as stop:
        main([*words, "--json", "--out", "theta.csv"])
    assert stop.value.code == 0, capsys.readouterr().err
    record = json.loads(capsys.readouterr().out)
    assert abs(Fraction(record["objective"]) - objective) <= Fraction(record["objective_error"])
    written = [line.split(",") for line in (tmp_path / "theta.csv").read_text().splitlines()]
    assert written == record["theta"]
    assert abs(Fraction(Decimal(written[0][0])) - theta[0, 0]) < 1e-60

    with pytest.raises(SystemExit):
        main([*words, "--out", "theta.npy"])
    assert "only doubles" in capsys.readouterr().err
