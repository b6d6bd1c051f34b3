"""Observed failure rates against promised ones, by one-sided binomial tests."""

import tracemalloc

import numpy as np
import pytest
from scipy import linalg, stats

import blockcvx as bc
from blockcvx import theory

LEVEL = 0.001
CASES = {
    "lasso": ([1] * 14, [1], 9, 0.0),
    "correlated": ([3] * 6, [1], 3, 0.9),
    "uneven": ([1, 2, 3, 3, 2, 1, 3], [2, 1], 5, 0.0),
    "correlated and uneven": ([2, 1, 4, 2, 4, 1, 3], [1, 3], 4, 0.8),
}


def covariance_of(sizes, inside, between):
    within = linalg.block_diag(*(np.ones((size, size)) for size in sizes))
    return (1 - inside - between) * np.eye(sum(sizes)) + inside * within + between


def case(name):
    rows, cols, n_active, inside = CASES[name]
    blocks = bc.Partition(rows, cols)
    support = np.column_stack([np.roll(np.arange(len(rows)) < n_active, -j) for j in cols])
    return blocks, support, covariance_of(rows, inside, 0.02)


def signal(rng, blocks, support, least):
    """Blocks whose largest entry is barely detectable."""
    theta = rng.uniform(-1, 1, (sum(blocks.rows), sum(blocks.cols)))
    maxima = blocks.per_block(lambda stack: np.abs(stack).max(axis=(1, 2)), theta)
    factors = 1.001 * least * support / maxima
    return theta * factors.repeat(blocks.rows, axis=0).repeat(blocks.cols, axis=1)


def compressed_sample(rng, covariance, d, r):
    """A short X and unit noise with the second moments of d Gaussian rows, in distribution."""
    moments = stats.wishart.rvs(d, linalg.block_diag(covariance, np.eye(r)), random_state=rng)
    root = np.linalg.cholesky(moments * len(moments) / d).T
    return root[:, :-r], root[:, -r:]


def breaks(guarantee, X, noise, theta, blocks):
    certificate = bc.certify(
        bc.Problem(X, X @ theta + noise, blocks), guarantee.lam, truth=theta, solver="prox"
    )
    recovered = certificate.exact_recovery and certificate.unique
    return not recovered or np.abs(certificate.theta - theta).max() > guarantee.error_bound


def witness_fails(X, Y, blocks, support, lam):
    certificate = bc.certify(bc.Problem(X, Y, blocks), lam, support, solver="prox")
    return certificate.verdict is not bc.Verdict.SUCCESS


def p_value(outcomes, promise):
    return stats.binomtest(int(sum(outcomes)), len(outcomes), promise, "greater").pvalue


@pytest.mark.parametrize("name", CASES)
def test_fixed_design_guarantee_holds(name):
    rng, (blocks, support, covariance) = np.random.default_rng(1), case(name)
    X, _ = compressed_sample(rng, covariance, 5000, 1)
    guarantee = theory.fixed_design_guarantee(X, blocks, support, sigma=2, failure=0.02)
    assert guarantee.applies
    outcomes = []
    for _ in range(150):
        theta = signal(rng, blocks, support, guarantee.min_signal)
        noise = rng.normal(0, 2, (len(X), theta.shape[1]))
        outcomes.append(breaks(guarantee, X, noise, theta, blocks))
    assert p_value(outcomes, guarantee.failure) > LEVEL


@pytest.mark.parametrize("name", CASES)
def test_random_design_guarantee_holds(name):
    rng, (blocks, support, covariance) = np.random.default_rng(2), case(name)
    guarantee = theory.random_design_guarantee(covariance, blocks, support, sigma=2, failure=0.2)
    assert guarantee.applies
    outcomes = []
    for _ in range(100):
        theta = signal(rng, blocks, support, guarantee.min_signal)
        X, noise = compressed_sample(rng, covariance, guarantee.min_samples, theta.shape[1])
        outcomes.append(breaks(guarantee, X, 2 * noise, theta, blocks))
    assert p_value(outcomes, guarantee.failure) > LEVEL


@pytest.mark.parametrize("name", CASES)
def test_simulated_lam_holds_and_is_sharper(name):
    rng, (blocks, support, covariance) = np.random.default_rng(3), case(name)
    X, _ = compressed_sample(rng, covariance, 5000, 1)
    lam = theory.simulated_lam(X, blocks, support, sigma=2, failure=0.1).lam
    assert lam < theory.fixed_design_guarantee(X, blocks, support, sigma=2, failure=0.1).lam
    mean = X @ signal(rng, blocks, support, 100)
    outcomes = [witness_fails(X, rng.normal(mean, 2), blocks, support, lam) for _ in range(150)]
    assert p_value(outcomes, 0.1) > LEVEL


def test_promises_hold_where_the_signs_attain_the_incoherence():
    X = np.linalg.cholesky(3 * np.array([[1, 0, 0.45], [0, 1, 0.45], [0.45, 0.45, 1]])).T
    draws, support = np.random.default_rng(7).normal(X @ [1e3, 1e3, 0], 1, (200, 3)), [1, 1, 0]

    def outcomes(lam):
        return [witness_fails(X, y, None, support, lam) for y in draws]

    for method in (theory.fixed_design_guarantee, theory.simulated_lam):
        lam = method(X, None, support, sigma=1, failure=0.2, n_responses=1).lam
        assert p_value(outcomes(lam), 0.2) > LEVEL
    # Leaving out γ = 0.1 would be noticed.
    assert p_value(outcomes(0.1 * lam), 0.2) < LEVEL


def test_the_same_test_rejects_the_printed_lam_under_correlation():
    rng, blocks, support = np.random.default_rng(4), bc.Partition([20] * 10), np.arange(10) < 1
    X = np.sqrt(400) * np.linalg.cholesky(covariance_of(blocks.rows, 0.9, 0)).T
    guarantee = theory.fixed_design_guarantee(
        X, blocks, support, sigma=1, c1=2, c2=2, n_responses=1
    )
    assert guarantee.failure == pytest.approx(1.25e-5, rel=1e-3)
    draws = rng.normal(X[:, :20].sum(axis=1), 1, (60, 200))
    printed, corrected = (
        p_value([witness_fails(X, y, blocks, support, lam) for y in draws], guarantee.failure)
        for lam in (guarantee.printed_lam, guarantee.lam)
    )
    assert printed < 1e-12
    assert corrected > LEVEL


def test_a_support_can_stand_for_the_block_columns():
    X, rows = np.random.default_rng(0).standard_normal((400, 6)), [2, 2, 2]
    support = np.array([[1, 0], [0, 1], [0, 0]])

    def lam(blocks, support, **options):
        return theory.fixed_design_guarantee(X, blocks, support, 1, **options).lam

    assert (
        lam(bc.Partition(rows), support, n_responses=2)
        == lam(bc.Partition(rows, [1, 1]), support)
        > 0
    )
    grid = bc.Partition(rows, [2, 1])
    assert lam(grid, [1, 0, 0]) == lam(grid, [[1, 1], [0, 0], [0, 0]]) > 0
    with pytest.raises(bc.InputError, match="cols"):
        lam(bc.Partition(rows), support, n_responses=3)


@pytest.mark.parametrize("blocks", [None, bc.Partition([2] * 3)], ids=repr)
@pytest.mark.parametrize("n_block_columns", [1, 2])
def test_the_number_of_responses_is_never_guessed(blocks, n_block_columns):
    X, support = np.eye(6), np.ones((6 if blocks is None else 3, n_block_columns))
    for promise in (
        lambda: theory.fixed_design_guarantee(X, blocks, support, 1),
        lambda: theory.random_design_guarantee(X, blocks, support, 1),
        lambda: theory.simulated_lam(X, blocks, support, 1),
        lambda: theory.group_lasso_guarantee(X, blocks, 1, 1),
    ):
        with pytest.raises(bc.InputError, match="number of responses is not given"):
            promise()


def test_the_promise_holds_for_the_100_responses_of_a_problem():
    rng, support = np.random.default_rng(0), np.arange(20) < 2
    X = rng.standard_normal((2000, 40))
    Y = X[:, :4] @ np.ones((4, 100)) + rng.standard_normal((2000, 100))
    problem = bc.Problem(X, Y, bc.Partition([2] * 20))
    guarantee = theory.fixed_design_guarantee(X, problem.blocks, support, 1)
    assert guarantee.n_responses == 100
    assert bc.certify(problem, guarantee.lam, support, solver="prox").verdict is bc.Verdict.SUCCESS


def test_responses_take_no_memory():
    X, support = np.random.default_rng(0).standard_normal((200, 6)), [1, 1, 0, 0, 0, 0]
    tracemalloc.start()
    guarantee = theory.fixed_design_guarantee(X, None, support, 1, n_responses=10**7)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (guarantee.n_responses, peak < 10**7) == (10**7, True)
    with pytest.raises(bc.SizeLimitError, match="one draw"):
        theory.simulated_lam(X, None, support, 1, n_responses=10**7)
