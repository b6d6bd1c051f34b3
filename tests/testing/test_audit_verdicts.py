"""Verdicts, checked against planted solutions and an objective computed here."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import blockcvx as bc
from blockcvx.core.preprocessing import Design
from blockcvx.testing import assert_optimal, planted_problem
from blockcvx.testing.auditing import optimality

PENALTIES = [bc.LInf(), bc.L2(), bc.L1(), bc.SparseGroup(), bc.Dirty(), bc.Nonnegative()]
TOL = 1e-6
X = 2 * np.eye(4)
TOY = bc.Problem(X, X @ [[3, 1], [-1, 0], [0.2, 0.1], [0, -0.3]], bc.Partition([2, 2], [2]))
T = np.array([[2.0, 1], [-1, 0], [0, 0], [0, 0]])


def random_planted(seed):
    rng = np.random.default_rng(seed)
    blocks = bc.Partition(rng.integers(1, 4, 7), rng.integers(1, 3, rng.integers(1, 3)))
    return rng, planted_problem(
        blocks,
        PENALTIES[seed % 6],
        n_samples=rng.choice([6, 30]),
        n_active=rng.integers(1, 4),
        margin=10 ** rng.uniform(-4, -0.3),
        n_ties=rng.integers(0, 2),
        condition=10 ** rng.uniform(0, 3),
        n_duplicates=int(seed % 5 == 0),
        scale=10 ** rng.uniform(-8, 8),
        x_scale=10 ** rng.uniform(-4, 4),
        lam=10 ** rng.uniform(-2, 0),
        weights=rng.uniform(0.5, 2, blocks.shape),
        seed=seed,
    )


def objectives(made, theta):
    problem = made.problem
    losses = np.square(problem.Y - problem.X @ theta).mean(axis=0) / 2
    norms = problem.blocks.per_block(problem.penalty.value, theta)
    owner = problem.blocks.col_axis.owner
    return np.bincount(owner, losses) + made.lam * (problem.weights * norms).sum(axis=0)


def perturbed(made, rng, excess):
    """A Θ whose worst block column has a relative suboptimality of `excess`, to 1%."""
    direction = rng.standard_normal(made.theta.shape) * np.abs(made.theta).max()
    direction *= [1, made.theta != 0, rng.random(made.theta.shape) < 0.5][rng.integers(3)]
    direction[0, 0] = np.abs(made.theta).max()
    best, low, high = objectives(made, made.theta), -40.0, 8.0
    while True:
        middle = (low + high) / 2
        theta = made.problem.penalty.nearest_feasible(made.theta + 2**middle * direction)
        found = (1 - best / objectives(made, theta)).max()
        if abs(found / excess - 1) < 0.01:
            return theta
        assert high - low > 1e-9
        low, high = (middle, high) if found < excess else (low, middle)


def correct_answer(made, rng, kind):
    theta = made.theta.copy()
    if made.unique is False:  # move part of a block to its copy
        axis = made.problem.blocks.row_axis
        source, copy = axis.block(made.support.any(axis=1).argmax()), axis.block(len(axis) - 1)
        theta[copy] = rng.choice([0.3, 1.0]) * theta[source]
        theta[source] -= theta[copy]
    if kind == 0:
        return theta
    if kind == 1:
        return theta.astype(np.float32)
    if kind == 2:
        return theta + 1e-10 * np.abs(theta).max() * rng.standard_normal(theta.shape)
    return perturbed(made, rng, TOL * rng.uniform(0.01, 0.9))


def test_no_false_alarm_on_1000_correct_answers_and_no_miss_on_1000_wrong_ones():
    alarms, misses, solved = [], [], 0
    for seed in range(1000):
        rng, made = random_planted(seed)
        kind = rng.integers(4)
        right = bc.audit(made.problem, made.lam, correct_answer(made, rng, kind))
        if right.optimal is not True or (kind < 3 and right.support_matches is not True):
            alarms.append(seed)
        solved += right.gap > TOL * right.objective
        wrong = perturbed(made, rng, TOL * 10 ** rng.uniform(0.05, 3))
        if bc.audit(made.problem, made.lam, wrong).optimal is not False:
            misses.append(seed)
    assert (alarms, misses) == ([], [])
    assert solved > 100  # the gap alone would have raised these alarms


def test_figures_of_a_hand_derived_case():
    # Moving a free entry by .5 costs .125; a spurious entry of .1 costs .1 + .005 − .02.
    theta = T + np.array([[0, 0], [0, 0.5], [0.1, 0], [0, 0]])
    report = bc.audit(TOY, 1.0, theta)
    assert report.optimal is False
    assert report.objective == pytest.approx(2.57 + 0.21)
    assert report.suboptimality == pytest.approx(0.21)
    assert report.relative_suboptimality == pytest.approx(0.21 / 2.78)
    assert report.distance == pytest.approx(np.hypot(0.5, 0.1))
    assert report.gap == pytest.approx(TOY.gap(theta, 1.0))
    assert report.wrongly_nonzero.tolist() == [[False], [True]]
    assert not report.wrongly_zero.any()
    np.testing.assert_allclose(report.reference, T, atol=1e-12)
    # S is (.1, .1, 0, −.3) on block 1, where ⟨S, Θ⟩/‖Θ‖ = .1; on block 0 |S|₁ = 1.5.
    found = [(violation.name, violation.amount) for violation in report.violations]
    assert found == [("1", pytest.approx(0.9)), ("0", pytest.approx(0.5))]


@pytest.mark.parametrize("lam", [0.0, 0.1])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("flag", [False, True])
def test_shared_pass_agrees_with_the_problems_own_gap(lam, form, flag):
    rng = np.random.default_rng(0)
    weights = [[1, 0], [0, 2], [0.5, np.inf]]
    blocks = bc.Partition.from_labels("abcabc", "xyx")
    data = form(rng.normal(1, 1, (20, 6))), rng.normal(2, 1, (20, 3))
    problem = bc.Problem(*data, blocks, bc.L2(), weights, flag, flag, rng.random(20))
    theta = rng.standard_normal((6, 3))
    theta[[2, 5], 1] = 0
    report = bc.audit(problem, lam, theta)
    assert report.gap == pytest.approx(problem.gap(theta, lam))
    assert report.objective == pytest.approx(problem.objective(theta, lam))
    assert report.optimal is False
    assert report.violations
    assert report.hints
    assert_optimal(problem, lam, bc.solve(problem, lam).theta, support=True)


def test_two_missed_blocks_show_although_the_answer_is_optimal():
    made = planted_problem(smallest=2e-4)
    sizes = made.problem.blocks.per_block(bc.LInf().value, made.theta)
    small = made.support & (sizes < 1e-3)
    theta = np.where(np.kron(small, np.ones((2, 2))), 0, made.theta)
    report = bc.audit(made.problem, made.lam, theta)
    assert report.optimal is True
    assert report.support_matches is False
    assert small.sum() == 2
    assert np.array_equal(report.wrongly_zero, small)
    with pytest.raises(AssertionError, match="Wrongly zero"):
        assert_optimal(made.problem, made.lam, theta, support=True)


def test_a_spurious_block_shows_although_the_answer_is_optimal():
    problem = bc.Problem(np.eye(2), [3, 1 - 1e-4])  # at λ = .5 the solution is (2, 0)
    report = bc.audit(problem, 0.5, [2, 1e-4])
    assert (report.optimal, report.support_matches) == (True, False)


@pytest.mark.parametrize("penalty", PENALTIES, ids=repr)
def test_raw_interior_point_answers_pass(penalty):
    made = planted_problem(penalty=penalty)
    problem, theta = made.problem, cp.Variable(made.theta.shape)
    loss = cp.sum_squares(problem.Y - problem.X @ theta) / (2 * len(problem.Y))
    norm = bc.block_norm(theta, problem.blocks, penalty)
    cp.Problem(cp.Minimize(loss + made.lam * norm)).solve("CLARABEL")
    report = assert_optimal(problem, made.lam, theta.value, support=True)
    assert np.array_equal(report.negligible, ~made.support)


def test_a_faint_response_cannot_hide_behind_a_loud_one():
    Y = np.array([[3e6, 3.0], [0, 0]])
    problem = bc.Problem(np.eye(2), Y, bc.Partition([1, 1], [1, 1]))
    assert bc.audit(problem, 0.5, [[3e6 - 1, 2], [0, 0]]).optimal is True
    assert bc.audit(problem, 0.5, [[3e6 - 1, 1.9], [0, 0]]).optimal is False


@pytest.mark.parametrize(("size", "optimal"), [(1e-11, True), (1e-3, False)])
def test_forbidden_entries_pass_only_if_negligible(size, optimal):
    forced = bc.Problem(np.eye(2), [3, 5], weights=[1, np.inf])
    signed = bc.Problem(np.eye(2), [3, -5], penalty=bc.Nonnegative())
    for problem in (forced, signed):
        report = bc.audit(problem, 0.5, [2, -size])
        assert (report.optimal, report.support_matches) == (optimal, optimal)
        assert ("set to zero" if optimal else "forbidden") in str(report)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e300, 1e100])
def test_a_diverged_answer_fails_without_a_crash(value):
    theta = T.copy()
    theta[2, 1] = value
    report = bc.audit(TOY, 1.0, theta)
    assert (report.optimal, report.support_matches, report.implied_lam) == (False, False, None)
    assert report.suboptimality > 1e100
    assert "NaN" in str(report) or "diverged" in str(report)


def test_an_unconverged_reference_decides_nothing(monkeypatch):
    made = planted_problem(condition=100, n_active=6)
    solve = optimality.solve_sequence

    def one_epoch(problem, lams, settings, *arguments, polished):
        return solve(problem, lams, replace(settings, max_iter=1), *arguments)

    monkeypatch.setattr(optimality, "solve_sequence", one_epoch)
    report = bc.audit(made.problem, made.lam, 0.5 * made.theta)
    assert report.optimal is None
    assert "undecided" in str(report)
    with pytest.raises(AssertionError, match="undecided"):
        assert_optimal(made.problem, made.lam, 0.5 * made.theta)


def test_a_wrong_reference_cannot_acquit():
    assert bc.audit(TOY, 1.0, 0.9 * T, reference=0.9 * T).optimal is None
    assert bc.audit(TOY, 1.0, 0.9 * T, reference=T).optimal is False


def test_a_pass_on_the_gap_takes_two_products_and_no_solve(monkeypatch):
    made, calls = planted_problem(), []
    monkeypatch.setattr(optimality, "solve_sequence", None)
    for name in ("predict", "correlate"):
        original = getattr(Design, name)
        monkeypatch.setattr(Design, name, lambda *a, f=original: calls.append(f) or f(*a))
    report = bc.audit(made.problem, made.lam, made.theta)
    assert (report.optimal, report.hints, report.implied_lam) == (True, (), made.lam)
    assert len(calls) == 2


def test_the_report_outlives_changes_to_the_answer():
    theta = T.copy()
    report = bc.audit(TOY, 1.0, theta)
    theta[:] = 9
    assert report.distance < 1e-12
    with pytest.raises(TypeError, match="optimal"):
        bool(report)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((TOY, 1.0, T[:3]), "theta has shape"),
        ((TOY, -1.0, T), "lam is -1"),
        ((TOY, 1.0, T, 2.0), "tol is 2"),
        ((TOY, 1.0, "T"), "theta holds"),
        ((X, 1.0, T), "problem is a ndarray"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(bc.InputError, match=message):
        bc.audit(*arguments)


@pytest.mark.parametrize("offset", [0, 300, 1e4, 1e6])
@pytest.mark.parametrize("n_features", [20, 120])
def test_a_constant_that_no_theta_changes_buys_no_tolerance(offset, n_features):
    """With X centred, an offset in Y leaves the solution as it is."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((60, n_features))
    X -= X.mean(axis=0)
    Y = X[:, :4] @ rng.standard_normal((4, 3)) + rng.standard_normal((60, 3))
    plain, shifted = bc.Problem(X, Y), bc.Problem(X, Y + offset)
    lam = 0.13 * plain.lambda_max
    assert bc.audit(shifted, lam, bc.solve(plain, lam)).optimal is True
    for factor in (10, 2, 1.05, 0.5):
        wrong = bc.solve(plain, factor * lam).theta
        report = bc.audit(shifted, lam, wrong)
        assert (report.optimal, report.negligible.any()) == (False, False)
        with pytest.raises(AssertionError, match="NOT optimal"):
            assert_optimal(shifted, lam, wrong)


@pytest.mark.parametrize(
    ("value", "weight", "offset", "penalty"),
    [
        (1, 1, -1e4, bc.Nonnegative()),
        (1, np.inf, 1e4, None),
        (1, 1e6, 1e4, None),
        (1e-6, 1, 1e4, None),
    ],
)
def test_a_column_that_cannot_enter_does_not_widen_the_tolerance(value, weight, offset, penalty):
    """The centred columns have correlations of 1 to 3 with y, so zero is wrong at λ = 0.4."""
    centred = np.random.default_rng(0).standard_normal((60, 8))
    centred -= centred.mean(axis=0)
    design, y = np.c_[centred, np.full(60, value)], centred[:, :3] @ [1, 2, 3] + offset
    problem = bc.Problem(design, y, penalty=penalty, weights=[1] * 8 + [weight])
    assert bc.audit(problem, 0.4, np.zeros(9)).optimal is False
    assert bc.audit(problem, 0.4, bc.solve(problem, 0.8)).optimal is False


def test_rounding_in_the_prox_at_lambda_max_passes():
    """At λ = |3| + |1| the solution is zero, and a prox may leave the rounding of 4 − λ."""
    problem = bc.Problem([[1.0]], [[3.0, 1.0]])
    assert bc.audit(problem, 4.0, [[1e-16, -1e-16]]).optimal
    assert not bc.audit(problem, 4.0, [[1e-3, -1e-3]]).optimal
