import json
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats

import blockcvx as bc
from blockcvx.experiments import (
    FixedDesign,
    Sample,
    binomial_interval,
    monte_carlo,
    recovery,
    run_trials,
)

SMALL = partial(
    bc.datasets.make_block_regression, n_features=24, n_responses=4, block_size=2, n_active=2
)
GRID = {"n_samples": [30, 200], "lam": [0.2, 0.6]}
X = np.random.default_rng(0).standard_normal((40, 6))
TRUTH = np.array([1.0, -1, 0, 0, 0, 0])


def assert_identical(first, second):
    pd.testing.assert_frame_equal(first.trials, second.trials, check_exact=True)
    pd.testing.assert_frame_equal(first.table, second.table, check_exact=True)


@pytest.fixture(scope="module")
def reference():
    return monte_carlo(SMALL, GRID, 4, seed=7)


def test_probabilities_match_those_of_soft_thresholding():
    # With XᵀX/d = I, entry j of the estimate is non-zero if |θ_j + N(0, σ²/d)| > λ.
    d, sigma, truth = 8, 1.0, np.array([0.9, 0, 0, 0])
    design = FixedDesign(np.sqrt(d) * np.eye(d, 4), truth, sigma=sigma)
    table = monte_carlo(design, {"lam": [0.4, 0.8]}, 200, confidence=0.999).table
    noise = stats.norm(scale=sigma / np.sqrt(d))
    for row in table.itertuples():
        false, found = 2 * noise.sf(row.lam), noise.sf(row.lam - 0.9) + noise.cdf(-row.lam - 0.9)
        assert row.success_low < (1 - false) ** 3 < row.success_high
        assert row.exact_low < (1 - false) ** 3 * found < row.exact_high
        assert row.mismatch_low < 3 * false + 1 - found < row.mismatch_high
        assert row.rme == pytest.approx(row.mismatch / 4)
        assert (row.rns, row.trials, row.success_undecided) == (2, 200, 0)


def test_success_is_not_exact_recovery():
    row = monte_carlo(FixedDesign(X, TRUTH, sigma=0.1), n_trials=3, lam=100).table.iloc[0]
    assert (row.success_yes, row.exact_no, row.mismatch, row.max_error) == (3, 3, 2, 1)


def test_undecided_trials_are_counted_apart(monkeypatch):
    verdicts = iter(
        [bc.Verdict.UNDECIDED] * 3 + [bc.Verdict.SUCCESS] * 5 + [bc.Verdict.FAILURE] * 2
    )

    def certify(*arguments, **options):
        certificate = bc.certify(*arguments, **options)
        return replace(certificate, verdict=next(verdicts), exact_recovery=None)

    monkeypatch.setattr(recovery, "certify", certify)
    row = monte_carlo(FixedDesign(X, TRUTH, sigma=0.1), n_trials=10, lam=0.3).table.iloc[0]
    assert (row.success_yes, row.success_no, row.success_undecided) == (5, 2, 3)
    assert row.success_rate == 0.5
    assert row.success_low == pytest.approx(stats.binomtest(5, 10).proportion_ci().low)
    assert row.success_high == pytest.approx(stats.binomtest(8, 10).proportion_ci().high)
    assert (row.exact_undecided, row.exact_low, row.exact_high) == (10, 0, 1)


@given(st.integers(1, 40), st.floats(0.001, 0.999), st.sampled_from([0.8, 0.95]))
def test_intervals_cover_at_least_as_often_as_promised(n, probability, confidence):
    ends = np.array([binomial_interval(k, n, confidence=confidence) for k in range(n + 1)])
    covering = np.flatnonzero((ends[:, 0] <= probability) & (probability <= ends[:, 1]))
    assert stats.binom.pmf(covering, n, probability).sum() >= confidence - 1e-12


def test_the_interval_of_a_mean_is_students(reference):
    errors = reference.trials["frobenius_error"][:4]
    expected = stats.ttest_1samp(errors, 0).confidence_interval()
    row = reference.table.iloc[0]
    assert (row.frobenius_error_low, row.frobenius_error_high) == pytest.approx(expected)


def test_a_point_depends_on_the_seed_but_not_on_the_rest_of_the_run(reference):
    point = [{"n_samples": 200, "lam": 0.2}]
    alone = monte_carlo(SMALL, point, 2, seed=7).trials
    assert alone["margin"].tolist() == reference.trials["margin"][8:10].tolist()
    assert alone["margin"].nunique() == 2
    assert set(monte_carlo(SMALL, point, 2, seed=8).trials["margin"]).isdisjoint(alone["margin"])


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_workers_change_nothing(reference, backend):
    with joblib.parallel_config(backend=backend):
        assert_identical(monte_carlo(SMALL, GRID, 4, seed=7, n_jobs=2), reference)


def test_an_interrupted_run_resumes_where_it_stopped(reference, tmp_path):
    file, calls = tmp_path / "run.json", []

    def generator(**point):
        calls.append(point)
        if len(calls) == 8:
            raise KeyboardInterrupt
        return SMALL(**point)

    with pytest.raises(KeyboardInterrupt):
        monte_carlo(generator, GRID, 4, seed=7, checkpoint=file)
    assert len(json.loads(file.read_text())["trials"]) == 6  # one call was the fingerprint
    assert_identical(monte_carlo(generator, GRID, 4, seed=7, checkpoint=file), reference)
    assert len(calls) - 8 == 1 + 2 + 10  # the fingerprint, a replay per begun point, the rest
    assert len(monte_carlo(SMALL, GRID, 1, seed=7, checkpoint=file).trials) == 4
    assert len(json.loads(file.read_text())["trials"]) == 16
    assert list(tmp_path.iterdir()) == [file]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"seed": 1}, "the seed"),
        ({"grid": {"sigma": [0.1, 0.3]}}, "the grid"),
        ({"lam": 0.31}, "another result"),
        ({"penalty": bc.L2()}, "the penalty"),
        ({"weights": [1, 1, 1, 1, 1, 2]}, "the weights"),
        ({"fit_intercept": True}, "fit_intercept"),
        ({"generator": FixedDesign(X + 1e-12 * np.eye(40, 6, 5), TRUTH)}, "in X"),
        ({"generator": FixedDesign(X, -TRUTH)}, "data"),
        ({"generator": FixedDesign(X, TRUTH, bc.Partition([2, 2, 2]))}, "the blocks"),
    ],
)
def test_a_checkpoint_of_other_settings_is_refused_and_kept(tmp_path, change, reason):
    file = tmp_path / "run.json"
    call = {"generator": FixedDesign(X, TRUTH), "grid": {"sigma": [0.1, 0.2]}, "lam": 0.3}
    monte_carlo(**call, n_trials=1, checkpoint=file)
    saved = file.read_bytes()
    with pytest.raises(bc.InputError, match=f"other settings.*{reason}"):
        monte_carlo(**call | change, n_trials=2, checkpoint=file)
    assert file.read_bytes() == saved


@pytest.mark.parametrize("content", [b"a,b\n1,2\n", b"[1]", b"{}", b'{"format": "bl', b"\x80\x04."])
def test_another_file_is_not_overwritten(tmp_path, content):
    (file := tmp_path / "other").write_bytes(content)
    with pytest.raises(bc.InputError, match="not a readable file of saved trials"):
        run_trials(lambda rng: {"x": rng.random()}, {}, 2, checkpoint=file)
    assert file.read_bytes() == content


def test_every_kind_of_cell_survives_a_checkpoint(tmp_path):
    def trial(rng, kind):
        return {"x": rng.random(), "n": np.int32(3), "b": np.True_, "no": None, "odd": float(kind)}

    run = partial(run_trials, trial, {"kind": ["nan", "inf"]})
    run(2, checkpoint=tmp_path / "run.json")
    pd.testing.assert_frame_equal(
        run(3, checkpoint=tmp_path / "run.json"), run(3), check_exact=True
    )


def test_an_unwritable_checkpoint_stops_the_run_before_any_trial(tmp_path):
    with pytest.raises(bc.InputError, match="cannot write"):
        run_trials(lambda rng: pytest.fail("ran"), {}, checkpoint=tmp_path / "no" / "run.json")


def test_own_design_draws_rows_scale_and_noise():
    sample = FixedDesign(X, TRUTH, sigma=9)(seed=1, sigma=0, scale=2, n_samples=25)
    assert len({tuple(row) for row in sample.X} & {tuple(row) for row in X}) == 25
    np.testing.assert_allclose(sample.Y[:, 0], 2 * (sample.X[:, 0] - sample.X[:, 1]))


def test_own_design_takes_sparse_and_named_data(tmp_path):
    def margins(X, truth, name):
        design, grid = FixedDesign(X, truth, sigma=0.3), {"n_samples": [20, 40]}
        return monte_carlo(design, grid, 2, lam=0.3, checkpoint=tmp_path / name).trials["margin"]

    names, expected = list("abcdef"), margins(X, TRUTH, "dense")
    np.testing.assert_allclose(margins(sparse.coo_array(X), TRUTH, "sparse"), expected, atol=1e-7)
    named = pd.DataFrame(X, columns=names), pd.Series(TRUTH, names)[::-1]
    np.testing.assert_array_equal(margins(*named, "named"), expected)


def test_lam_from_the_data_and_a_summary_that_stays_text():
    def generator(seed, label):
        return Sample(X, X @ TRUTH + 0.1 * seed.standard_normal(40), TRUTH)

    result = monte_carlo(generator, {"label": ["\x1b[31m", None]}, 2, lam=lambda s: len(s.X) / 100)
    assert result.table["lam"].tolist() == [0.4, 0.4]
    assert "\x1b" not in repr(result)
    assert "1.00 [0.16, 1.00]" in repr(result)  # √0.025 = 0.158


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"lam": None}, "exactly once"),
        ({"grid": {"lam": [1]}}, "exactly once"),
        ({"grid": {"lam": [1, 0]}, "lam": None}, "lam is 0"),
        ({"grid": {"samples": [10]}}, "grid's names"),
        ({"grid": {"seed": [1]}}, "pass seed as an argument"),
        ({"grid": {"n_samples": []}}, "grid is empty"),
        ({"grid": [10, 20]}, "holds no points"),
        ({"grid": {"sigma": [1, 1.0]}}, "twice"),
        ({"grid": {"sigma": [np.nan]}}, "finite"),
        ({"grid": {"covariance": [np.eye(24)]}}, "must be a number"),
        ({"grid": [{"sigma": 1}, {"n_samples": 9}]}, "the same strings"),
        ({"n_trials": 0}, "n_trials is 0"),
        ({"n_trials": 10**9}, "above the limit"),
        ({"seed": None}, "seed is None"),
        ({"n_jobs": 0}, "n_jobs is 0"),
        ({"confidence": 95}, "confidence is 95"),
        ({"generator": X}, "generator cannot be called"),
        ({"generator": lambda seed: (X, TRUTH)}, "returned a tuple"),
        ({"generator": FixedDesign(X, TRUTH)}, "sigma is not given"),
        ({"generator": FixedDesign(X, TRUTH, sigma=1), "grid": {"n_samples": 41}}, "40 rows"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(bc.InputError, match=message):
        monte_carlo(**{"generator": SMALL, "n_trials": 1, "lam": 0.3} | change)


def test_a_checkpoint_of_the_first_release_goes_on(tmp_path):
    file = shutil.copy(Path(__file__).with_name("checkpoint-0.1.0.json"), tmp_path)
    design, grid = FixedDesign(np.eye(6), [3, 0, 0, 0, 0, 0]), {"sigma": [0.1, 0.2]}
    resumed = monte_carlo(design, grid, 3, lam=0.3, checkpoint=file)
    pd.testing.assert_frame_equal(resumed.table, monte_carlo(design, grid, 3, lam=0.3).table)
    saved = json.loads(Path(file).read_bytes())["trials"]
    assert len(saved) == 6
