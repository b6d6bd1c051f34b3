"""Verdicts, enclosures and claims against the exact oracle."""

import os
from collections import Counter
from dataclasses import replace
from multiprocessing import parent_process

import numpy as np
import pytest

import blockcvx as bc
from blockcvx._utils.arrays import as_dense
from blockcvx._utils.interruptible import interruptibly
from blockcvx.certificate import check
from blockcvx.certificate.checker import Proof, StandardisedProblem
from tests.oracles import sweep

FIRST_SEED = 50_000  # clear of the seeds of the long run


def test_a_sample_of_the_long_run():
    counts = Counter()
    found = {
        seed: sweep.check_instance(seed, counts) for seed in range(FIRST_SEED, FIRST_SEED + 120)
    }
    assert {seed: faults for seed, faults in found.items() if faults} == {}
    assert {"success", "failure", "exact ties"} <= {what for _, _, what in counts}


def test_the_sweep_notices_false_statements():
    instance = sweep.make_instance(FIRST_SEED + 1)
    cert = bc.certify(instance.problem, instance.lam, instance.support, solver="prox")
    succeeded = cert.verdict is bc.Verdict.SUCCESS
    lies = {
        "verdict": bc.Verdict.FAILURE if succeeded else bc.Verdict.SUCCESS,
        "lower": cert.upper * (1 + 1e-15),
        "upper": cert.lower * (1 - 1e-15),
        "exact_recovery": not cert.exact_recovery,
        "unique": not cert.unique,
        "distance": 0.0,
    }
    for field, lie in lies.items():
        assert sweep.faults(replace(cert, **{field: lie}), instance) == [field]


@pytest.mark.parametrize("seed", range(FIRST_SEED, FIRST_SEED + 30))
def test_bad_candidates_prove_nothing_false(seed):
    instance, rng = sweep.make_instance(seed), np.random.default_rng(seed)
    problem, lam, support = instance.problem, instance.lam, instance.support
    good = np.hstack([oracle.theta for oracle in instance.oracles]).astype(float)
    candidates = [
        *(0 * good, -good, 2 * good, good[::-1], good * (rng.random(good.shape) < 0.5)),
        *(np.full(good.shape, size) for size in (5e-324, 1e-200, 1e150, 1.7e308)),
        good + 1e-300,
        rng.standard_normal(good.shape) * 10.0 ** rng.integers(-300, 300, good.shape),
        np.linalg.lstsq(as_dense(problem.X), problem.Y)[0],
    ]
    for theta in candidates:
        assert sweep.faults(check(problem, lam, support, theta), instance) == []


def test_false_exact_evidence_is_ignored():
    problem, support = bc.Problem(np.eye(2), [3.0, 1.0]), np.array([[True], [False]])
    cert = bc.certify(problem, 0.5, support, solver="prox")
    (evidence,) = cert.rational.values()
    for forged in (evidence.numerators + 1, evidence.numerators * 0, np.ones((3, 2), dtype=object)):
        proof = Proof(StandardisedProblem(problem), 0.5, support, problem.as_theta(cert.theta))
        proof.add_rational({0: evidence._replace(numerators=forged)})
        assert proof.verdict is bc.Verdict.UNDECIDED


@pytest.mark.parametrize("seed", range(60))
def test_underflow_and_overflow_prove_nothing_false(seed):
    """Columns, sample weights, block weights and λ range over all that doubles can hold."""
    rng, penalty = np.random.default_rng(seed), ("linf", "l1")[seed % 2]
    owner, support = np.array([0, 1, 1, 2]), np.array([[True], [True], [False]])

    def sometimes(size, exponents):
        return 10.0 ** np.where(rng.random(size) < 0.3, rng.choice(exponents, size), 0)

    X = rng.standard_normal((6, 4)) * np.append(1, sometimes(3, [-320, -200, -150, -139, 55]))
    Y = rng.standard_normal((6, 2)) * 10.0 ** rng.choice([-58, 0, 58])
    s = np.append(1, sometimes(5, [-320, -200, -30])) * 10.0 ** rng.choice([-58, 0, 58])
    weights = sometimes(3, [-320, -150, 150, 308]) * (rng.random(3) < [0.7, 1, 1])
    lam = 0.1 * np.abs(Y).max() * sometimes(1, [-260, -150, 150, 240])[0]
    intercept = bool(rng.random() < 0.5)
    blocks = bc.Partition([1, 2, 1])
    problem = bc.Problem(X, Y, blocks, sweep.PENALTIES[penalty], weights, intercept, False, s)
    oracle = sweep.Oracle(
        X, Y, owner, penalty, lam, weights, support, intercept, np.ones(4, int), s
    )
    instance = sweep.Instance(problem, lam, support, [oracle], sweep.ILL, 0.0)
    rounded = np.clip(oracle.theta, -(10**300), 10**300)
    rounded = np.vectorize(lambda q: int(q.numerator) / int(q.denominator))(rounded)
    for theta in (rounded, 0 * rounded, sweep.spoiled(rounded, rng)):
        cert = check(problem, lam, support, theta)
        assert sweep.faults(cert, instance) == []
        assert str(cert.verdict) in repr(cert)


def test_a_sample_of_the_composite_penalties():
    seeds, counts = range(FIRST_SEED, FIRST_SEED + 33), Counter()
    found = {seed: sweep.check_instance(seed, counts, composite=True) for seed in seeds}
    assert {seed: faults for seed, faults in found.items() if faults} == {}
    for family in ("SparseGroup", "Dirty", "Nonnegative"):
        assert {"success", "failure"} <= {what for name, _, what in counts if name == family}


def wide_group_lasso(seed):
    """More active rows than samples, so that only the span of the directions has full rank."""
    rng, intercept = np.random.default_rng(seed), seed % 2 == 1
    X, Y = rng.standard_normal((6, 18)), rng.standard_normal((6, 1 + seed % 3 // 2))
    X *= 10 ** rng.uniform(-4, 4)
    problem = bc.Problem(X, Y, bc.Partition([3] * 6), bc.L2(), fit_intercept=intercept)
    lam, support = problem.lambda_max * 10 ** rng.uniform(-3, -1), np.arange(6)[:, None] < 5
    owner, ones = np.arange(18) // 3, np.ones(6)
    start, formula = (
        bc.certify(problem, lam, support, solver="prox").theta,
        sweep.Formula("l2", 0),
    )
    oracle = sweep.CurvedOracle(
        start, X, Y, owner, formula, lam, ones, support, intercept, np.ones(18, int), ones
    )
    return sweep.Instance(problem, lam, support, [oracle], sweep.DEFICIENT, 0.0)


@pytest.mark.parametrize("seed", range(8))
def test_e11_curvature_bounds_hold_near_the_solution(seed):
    instance, rng = wide_group_lasso(seed), np.random.default_rng(seed)
    good = instance.oracles[0].theta.astype(float)
    for size in (0, 1e-13, 1e-11, 1e-9, 1e-7, 1e-5):
        theta = good * (1 + size * rng.standard_normal(good.shape))
        cert = check(instance.problem, instance.lam, instance.support, theta)
        assert sweep.faults(cert, instance) == []
        assert size or cert.distance < 1e-6 * np.abs(good).max()


def test_a_wide_group_lasso_has_its_small_blocks_proved():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, 3000))
    y = X[:, :60] @ rng.standard_normal(60) + rng.standard_normal(200)
    problem = bc.Problem(X, y, bc.Partition([10] * 300), bc.L2())
    cert = bc.certify(problem, 0.005 * problem.lambda_max, solver="prox")
    assert 10 * cert.support.sum() > len(X)
    assert cert.exact_recovery


@pytest.mark.parametrize("penalty", [bc.LInf(), bc.L2(), bc.SparseGroup(), bc.Dirty()], ids=repr)
@pytest.mark.parametrize("offset", [0, 1e-15, -1e-13, 1e-11, -1e-8])
def test_the_own_support_succeeds_where_a_block_enters(penalty, offset):
    """With X = I the second block enters at λ_max/2, as it is half the first."""
    y = np.array([0.7, -0.3, 0.35, -0.15, 0.01, 0.02])
    problem = bc.Problem(np.eye(6), y, bc.Partition([2] * 3), penalty)
    cert = bc.certify(problem, problem.lambda_max / 2 * (1 + offset))
    assert cert.verdict is bc.Verdict.SUCCESS
    assert cert.support[0]
    assert not cert.support[2]


def test_exact_arithmetic_in_a_worker_process_settles_a_tie(monkeypatch):
    monkeypatch.setattr("blockcvx.core.rational.MAX_LOCAL_ENTRIES", 0)
    assert interruptibly(os.getpid, is_long=True) != os.getpid() or parent_process()
    cert = bc.certify(bc.Problem(np.eye(2), [3.0, 1.0]), 0.5, [True, False], solver="prox")
    assert cert.verdict is bc.Verdict.FAILURE
    assert cert.rational
