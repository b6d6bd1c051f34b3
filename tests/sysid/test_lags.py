"""The choice of lags, and the test of the residuals. The truth is the simulated model."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import blockcvx as bc
from blockcvx import sysid

EYE, NEXT = np.eye(5), np.eye(5, k=-1)


def autoregression(matrices, steps, seed, forcing=0):
    """x[t] = Σ matrices[k]·x[t − 1 − k] + forcing[t] + noise, after 100 steps to settle."""
    x = np.random.default_rng(seed).standard_normal((steps + 100, len(matrices[0])))
    x[100:] += forcing
    for t in range(len(matrices), len(x)):
        x[t] += sum(A @ x[t - 1 - k] for k, A in enumerate(matrices))
    return x[100:]


@pytest.mark.parametrize("seed", range(5))
def test_independent_series_of_second_order_have_no_edges(seed):
    x = autoregression([1.6 * np.eye(10), -0.8 * np.eye(10)], 500, seed)
    result = sysid.identify(x)
    assert (result.edges, result.lags, result.n_samples) == ([], 2, 498)
    assert_allclose(result.A, np.hstack([1.6 * np.eye(10), -0.8 * np.eye(10)]), atol=0.12)
    assert not result.autocorrelated.any()

    too_few = sysid.identify(x, lags=1)
    assert too_few.autocorrelated.all()
    assert "still correlated in time" in repr(too_few)


@pytest.mark.parametrize(
    "matrices",
    [
        [0.5 * EYE + 0.3 * NEXT],
        [1.2 * EYE + 0.2 * NEXT, -0.6 * EYE],
        [2.1 * EYE, -1.6 * EYE, 0.42 * EYE],
        [0.5 * EYE, *[0 * EYE] * 4, 0.5 * NEXT],
        [0.6 * EYE, *[0 * EYE] * 10, 0.7 * EYE, -0.42 * EYE],
    ],
    ids=["one lag", "second order", "third order", "delayed edges", "seasonal"],
)
def test_lags_and_graph_are_found_in_any_units(matrices):
    x = autoregression(matrices, 600, seed=11)
    for states in (x, (x + 1e4 * np.arange(5)) * 1e3 ** np.arange(-2, 3)):
        result = sysid.identify(states)
        assert result.lags == len(matrices)
        assert_array_equal(result.graph, np.any(matrices, axis=0))
        assert not result.autocorrelated.any()


def test_each_subsystem_has_its_own_number_of_lags():
    first = np.diag([1.0, 0, 0, 0, 0])
    x = autoregression([0.5 * EYE + 1.1 * first + 0.3 * NEXT, -0.8 * first], 500, seed=12)
    result = sysid.identify(x)
    assert result.subsystem_lags.tolist() == [2, 1, 1, 1, 1]
    assert_allclose(result.A[1:, :5], sysid.identify(x, lags=1).A[1:])
    assert not result.A[1:, 5:].any()
    assert "1 to 2 lags" in repr(result)


def test_an_input_that_acts_late():
    u = np.random.default_rng(13).standard_normal((403, 1))
    x = autoregression([[[0.5]]], 400, seed=14, forcing=2 * u[:-3])
    result = sysid.identify(x, u[3:])
    assert_allclose(result.B, [[0, 0, 2]], atol=0.2)
    assert "1 state, 1 input" in repr(result)


def test_given_lags_are_least_squares_within_each_run():
    rng = np.random.default_rng(15)
    states = [rng.standard_normal((length, 2)) for length in (30, 2, 17)]
    inputs = [rng.standard_normal((len(x) - 1, 1)) for x in states]
    rows = [
        np.concatenate([x[t - 1], x[t - 2], u[t - 1], u[t - 2], [1], x[t]])
        for x, u in zip(states, inputs, strict=True)
        for t in range(2, len(x))
    ]
    before, after = np.hsplit(np.array(rows), [7])
    expected = np.linalg.lstsq(before, after)[0]
    result = sysid.identify(states, inputs, lam=0, lags=2)
    assert_allclose(np.column_stack([result.A, result.B, result.offset]), expected.T, atol=1e-12)
    assert_allclose(result.noise, (after - before @ expected).std(axis=0))


def test_witness_has_all_lags_of_a_subsystem_in_one_block():
    x = autoregression([0.9 * EYE + 0.4 * NEXT, -0.5 * EYE], 500, seed=16)
    result = pickle.loads(pickle.dumps(sysid.identify(x, lam=0.2)))
    problem = result.problem(2)
    assert problem.blocks.rows == (2,) * 5
    assert_array_equal(bc.solve(problem, 0.2, solver="clarabel").support[:, 0], [0, 1, 1, 0, 0])
    assert_array_equal(result.graph[2], [0, 1, 1, 0, 0])
    assert result.certify(2, solver="prox").verdict is bc.Verdict.SUCCESS


@pytest.mark.parametrize("noise", [0, 0.01])
def test_rounding_of_saved_data_adds_no_lags(noise):
    chain = sysid.mass_spring_chain(4)
    states, forces = chain.simulate(1, 1000, noise=noise, seed=17)
    result = sysid.identify(np.char.mod("%.6g", states).astype(float), forces, 2, 1)
    assert result.lags == 1
    assert not result.autocorrelated.any()


def test_scarce_short_runs_are_not_spent_on_lags(data_dir):
    lines = pd.read_csv(data_dir / "ieee_grid" / "edges.csv")
    grid = sysid.swing_network(lines[["from_bus", "to_bus"]] - 1, 1 / lines["x"])
    assert sysid.identify(*grid.simulate(20, 5, seed=18), 2, 1).lags == 1


def test_noise_of_varying_size_is_not_reported_as_correlated():
    rng = np.random.default_rng(19)
    x = rng.standard_normal((2000, 5)) * np.exp(2 * np.sin(np.arange(2000) / 50))[:, None]
    assert not sysid.identify(x, lags=1).autocorrelated.any()


@pytest.mark.parametrize(
    ("lags", "message"),
    [(0, "at least 1"), (1.5, "whole number"), ("all", "'auto'"), (40, "fewer lags")],
)
def test_bad_lags(lags, message):
    with pytest.raises(bc.InputError, match=message):
        sysid.identify(autoregression([EYE / 2], 50, seed=20), lags=lags)
