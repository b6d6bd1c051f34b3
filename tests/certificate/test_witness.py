"""`certify` on cases that can be worked by hand, on the paper's identities, and on real data."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import blockcvx as bc
from blockcvx.errors import InputError
from blockcvx.solvers import conic

SUCCESS, FAILURE = bc.Verdict.SUCCESS, bc.Verdict.FAILURE
SOLVERS = ["prox", "clarabel", "scs"]
PENALTIES = [bc.LInf(), bc.L2(), bc.L1()]


def claims(cert):
    return cert.verdict, cert.unique, cert.exact_recovery


def planted(seed, penalty):
    data = bc.datasets.make_block_regression(60, 24, 4, 2, 2, sigma=0.1, magnitude=1, seed=seed)
    return data, bc.Problem(data.X, data.Y, data.blocks, penalty)


@pytest.mark.parametrize("solver", SOLVERS)
def test_stationarity_fixes_the_subgradient(solver):
    problem = bc.Problem([[1, 1], [0, 1]], [[3, 2.2], [-0.9, 0.6]])
    cert = bc.certify(problem, 0.5, [True, False], solver=solver)
    np.testing.assert_allclose(cert.theta, [[2.1, 2.1], [0, 0]], atol=1e-14)
    np.testing.assert_allclose(cert.subgradient[0], [0.9, 0.1], atol=1e-14)
    assert cert.margin == pytest.approx(0.3, abs=1e-12)
    assert claims(cert) == (SUCCESS, True, True)
    assert cert.solver == solver


@pytest.mark.parametrize("penalty", PENALTIES)
def test_success_without_uniqueness(penalty):
    problem = bc.Problem([[1, 1]], [3], penalty=penalty)
    assert claims(bc.certify(problem, 1, [True, True])) == (SUCCESS, False, False)
    assert claims(bc.certify(problem, 1, [True, False])) == (FAILURE, False, False)
    assert bc.certify(problem, 1, solver="prox").support.all()


def test_a_singular_pattern_does_not_disprove_uniqueness():
    cert = bc.certify(bc.Problem([[1, 1]], [1]), 1, [True, True])
    assert claims(cert) == (SUCCESS, True, False)


def test_an_exact_tie_fails_and_says_so():
    cert = bc.certify(bc.Problem(np.eye(2), [3, 1]), 0.5, [True, False])
    assert claims(cert) == (FAILURE, True, None)
    assert cert.lower[1, 0] == cert.upper[1, 0] == 1
    assert "exact tie" in repr(cert)


def test_a_tie_can_hold_a_second_solution():
    cert = bc.certify(bc.Problem([[1, -1]], [3]), 1, [True, False])
    assert claims(cert) == (FAILURE, False, False)


def test_a_tie_that_centring_would_hide():
    problem = bc.Problem([[0], [0], [5]], [0, 0, 9], fit_intercept=True)
    assert bc.certify(problem, 10, [False]).verdict is FAILURE
    assert bc.certify(problem, np.nextafter(10, 11), [False]).verdict is SUCCESS
    assert bc.certify(problem, 10).tied.all()


def test_a_sample_of_weight_zero_does_not_tell_duplicates_apart():
    X, y = [[1, 1], [2, 2], [3, -7]], [1, 2, 50]
    cert = bc.certify(bc.Problem(X, y, penalty=bc.L2(), sample_weight=[1, 1, 0]), 0.1)
    assert claims(cert) == (SUCCESS, False, False)
    assert cert.duplicates == (((0, 0), (1, 0)),)


def test_dependent_unpenalised_columns_and_infinite_weights():
    X, y = np.array([[1, 1, 5], [1, -1, 7], [1, 0, 2.0]]), [4, 0, 2]
    problem = bc.Problem(X, y, weights=[0, 1, np.inf], fit_intercept=True)
    cert = bc.certify(problem, 2, [False, False, False])
    assert (cert.verdict, cert.unique) == (SUCCESS, False)
    assert cert.margin == pytest.approx(1 / 3)  # 1 − 4/(3·2)


@pytest.mark.parametrize("penalty", PENALTIES)
def test_success_above_lambda_max_is_not_recovery(penalty):
    data, problem = planted(0, penalty)
    cert = bc.certify(problem, 1.01 * problem.lambda_max, data.support, solver="prox")
    assert claims(cert) == (SUCCESS, True, False)
    assert "zero in Θ̃ (4)" in repr(cert)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("penalty", PENALTIES)
def test_equations_40_44_and_45(penalty, solver):
    (data, problem), lam, d = planted(1, penalty), 0.4, 60
    cert = bc.certify(problem, lam, truth=data.theta, solver=solver)
    assert claims(cert) == (SUCCESS, True, True)
    assert (cert.false_positives, cert.false_negatives) == (0, 0)
    assert cert.distance < 1e-10
    assert (cert.dual_discrepancy is None) if solver == "prox" else (cert.dual_discrepancy < 1e-4)
    for j, responses in enumerate([slice(0, 2), slice(2, 4)]):
        active = data.support[:, j].repeat(2)
        XA, XI, W = data.X[:, active], data.X[:, ~active], data.noise[:, responses]
        theta, S = cert.theta[active, responses], cert.subgradient[active, responses]
        # (40): S̃_A is a subgradient, and balances the gradient of the loss.
        blocks, subgradients = theta.reshape(-1, 2, 2), S.reshape(-1, 2, 2)
        np.testing.assert_allclose(penalty.dual_norm(subgradients), 1, rtol=1e-13)
        inner = (blocks * subgradients).sum(axis=(1, 2))
        np.testing.assert_allclose(inner, penalty.value(blocks), rtol=1e-13)
        error = np.linalg.solve(XA.T @ XA / d, XA.T @ W / d - lam * S)  # (44)
        np.testing.assert_allclose(theta - data.theta[active, responses], error, atol=1e-13)
        passed_on = XI.T @ XA @ np.linalg.solve(XA.T @ XA, S)  # (45)
        noise = XI.T @ (W - XA @ np.linalg.lstsq(XA, W)[0]) / (d * lam)
        np.testing.assert_allclose(
            cert.subgradient[~active, responses], passed_on + noise, atol=1e-12
        )
        for term, matrix in ((cert.noise_term, noise), (cert.incoherence_term, passed_on)):
            expected = penalty.dual_norm(matrix.reshape(-1, 2, 2))
            np.testing.assert_allclose(term[~data.support[:, j], j], expected, atol=1e-12)


def test_truth_with_a_constrained_penalty():
    X, truth = np.random.default_rng(0).standard_normal((40, 6)), np.array([1.0, 1, 0, 0, 0, 0])
    problem = bc.Problem(X, X @ truth, penalty=bc.Nonnegative(bc.LInf()))
    cert = bc.certify(problem, 0.3, truth=truth, solver="prox")
    assert claims(cert) == (SUCCESS, True, True)
    assert cert.noise_term.max() < 1e-14


def test_a_margin_below_the_rounding_allowance_is_decided_at_section_iv_size():
    data = bc.datasets.make_block_regression(300, 100, 5, 5, 10, seed=0)
    cert = bc.certify(
        bc.Problem(data.X, data.Y, data.blocks), data.lam, data.support, solver="prox"
    )
    block, weights, verdicts = np.argmin(data.support), np.ones(20), []
    norm = np.abs(cert.subgradient[5 * block : 5 * block + 5]).sum()
    for factor in (1 - 1e-13, 1 + 1e-13):
        weights[:] = np.where(data.support[:, 0], 1, 100)
        weights[block] = norm * factor
        problem = bc.Problem(data.X, data.Y, data.blocks, weights=weights)
        close = bc.certify(problem, data.lam, data.support, solver="prox")
        assert close.rational
        verdicts.append(close.verdict)
    assert verdicts == [FAILURE, SUCCESS]


def test_more_active_rows_than_samples_still_gives_tight_enclosures():
    rng = np.random.default_rng(0)
    problem = bc.Problem(rng.standard_normal((10, 40)), rng.standard_normal((10, 6)), None, bc.L2())
    cert = bc.certify(problem, 0.1 * problem.lambda_max, solver="prox")
    assert cert.support.sum() > 10
    assert claims(cert) == (SUCCESS, True, True)


def test_rejected_duals_are_not_credited_to_their_solver(monkeypatch):
    solve = conic.solve_with_cvxpy
    monkeypatch.setattr(
        conic, "solve_with_cvxpy", lambda *a, **k: solve(*a, **k)._replace(dual_residual=None)
    )
    data, problem = planted(1, bc.LInf())
    cert = bc.certify(problem, 0.4, data.support)
    assert (cert.verdict, cert.solver, cert.dual_discrepancy) == (SUCCESS, "prox", None)


def test_misuse_is_refused():
    data, problem = planted(0, bc.LInf())
    with pytest.raises(InputError, match="lam is 0"):
        bc.certify(problem, 0)
    with pytest.raises(InputError, match="both given"):
        bc.certify(problem, 1, data.support, data.theta)
    with pytest.raises(TypeError, match="three values"):
        bool(SUCCESS)


def test_an_unproved_verdict_says_so():
    cert = bc.certify(bc.Problem([[1]], [3]), 1, solver="prox")
    assert "1 of 1 block:" in repr(cert)
    assert "not proved" in repr(replace(cert, rigorous=False))


def standardised(data_dir, name, penalty=None, order=slice(None)):
    X, Y = (pd.read_csv(data_dir / name / f"{table}.csv") for table in "XY")
    return bc.Problem(X.iloc[:, order], Y, None, penalty, fit_intercept=True, standardize=True)


@pytest.mark.parametrize(("seed", "solver"), list(enumerate([*SOLVERS, "auto"])))
def test_atp1d_from_every_solver_and_in_any_column_order(data_dir, solver, seed):
    plain = standardised(data_dir, "atp1d")
    lam, order = 0.3 * plain.lambda_max, np.random.default_rng(seed).permutation(plain.X.shape[1])
    reference = bc.certify(plain, lam, solver="prox")
    if solver in ("clarabel", "scs"):  # they are slow, so leave out the columns far from entering
        order = order[reference.upper[order, 0] >= np.sort(reference.upper[:, 0])[-40]]
    problem = standardised(data_dir, "atp1d", order=order)
    cert = bc.certify(problem, lam, solver=solver)
    assert (cert.verdict, cert.support.sum(), cert.unique) == (SUCCESS, 18, False)
    assert (cert.support == reference.support[order]).all()
    assert cert.duplicates
    for (first, _), *others in cert.duplicates:
        assert all((problem.X[:, i] == problem.X[:, first]).all() for i, _ in others)
        assert problem.block_name(first, 0) in repr(cert).split("Duplicate columns")[1]


def test_mice_has_more_active_rows_than_samples(data_dir):
    problem = standardised(data_dir, "mice", bc.L2())
    cert = bc.certify(problem, 0.003 * problem.lambda_max, solver="prox")
    assert cert.support.sum() > len(problem.Y)
    assert cert.verdict is SUCCESS
