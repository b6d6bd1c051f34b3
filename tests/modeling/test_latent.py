"""Overlapping groups, with results in the user's own columns."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import blockcvx as bc

RNG = np.random.default_rng(0)
GROUPS = [[3, 0, 1], [1, 2], [2, 3, 4, 5], [5, 6]]
X = RNG.standard_normal((60, 7)) * np.linspace(1, 3, 7)
TRUTH = np.array([1, 1, 0, 1, 0, 0, 0.0])
Y = X @ TRUTH + 2 + 0.1 * RNG.standard_normal(60)


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_results_are_those_of_the_latent_model_in_the_users_columns(kind, tmp_path):
    parts = [cp.Variable(len(group)) for group in GROUPS]
    theta = sum(np.eye(7)[:, group] @ part for group, part in zip(GROUPS, parts, strict=True))
    intercept = cp.Variable()
    norms = [cp.norm(cp.multiply(X.std(0)[g], v)) for g, v in zip(GROUPS, parts, strict=True)]
    penalty = np.sqrt([1.5, 1, 2, 1]) @ cp.hstack(norms)
    objective = cp.sum_squares(Y - X @ theta - intercept) / 120 + 0.5 * penalty
    cp.Problem(cp.Minimize(objective)).solve(cp.CLARABEL)

    problem = bc.LatentGroups(kind(X), Y, GROUPS, fit_intercept=True, standardize=True)
    solution = bc.solve(problem, 0.5)
    certificate = bc.certify(problem, 0.5, truth=TRUTH)
    for result in (solution, certificate, bc.solve_path(problem, [1, 0.5])[1]):
        np.testing.assert_allclose(result.theta, theta.value, atol=1e-4)
        assert result.intercept == pytest.approx(intercept.value, abs=1e-4)
        assert result.latent.theta.shape == result.subgradient.shape == (11,)
    assert solution.support.ravel().tolist() == [True, False, False, False]
    assert certificate.rigorous
    assert certificate.exact_recovery
    assert certificate.max_error == pytest.approx(np.abs(theta.value - TRUTH).max(), abs=1e-4)
    assert certificate.truth == pytest.approx(TRUTH)
    certificate.save(tmp_path / "proof.npz")
    assert bc.verify(tmp_path / "proof.npz", problem).verdict is bc.Verdict.SUCCESS

    assert bc.audit(problem, 0.5, solution).optimal
    report = bc.audit(problem, 0.5, theta.value)
    assert report.optimal
    assert report.reference == pytest.approx(theta.value, abs=1e-4)
    assert bc.audit(problem, 0.5, TRUTH).optimal is False
    assert bc.refit(problem, solution.support).theta == pytest.approx(TRUTH, abs=0.05)
    assert bc.cross_validate(problem, lams=[5, 0.05]).lam == 0.05
    assert bc.recovery_window(problem, solution.support, min_ratio=0.1).exact
    table = bc.compare_penalties([bc.L2()], problem, truth=TRUTH, lams=[0.5])
    assert table.error[0] == pytest.approx(np.linalg.norm(theta.value - TRUTH) / 3**0.5, abs=1e-4)
    assert "1 of 4 blocks" in bc.plot.theta(solution).get_title()


def test_groups_and_columns_go_by_name():
    frame = pd.DataFrame(X, columns=list("abcdefg"))
    groups = {f"path {k}": list(frame.columns[group]) for k, group in enumerate(GROUPS)}
    problem = bc.LatentGroups(frame, np.column_stack([Y, -Y]), groups, fit_intercept=True)
    solution = bc.solve(problem, 1)
    assert "Selected 1 of 4 blocks: path 0" in str(solution)
    assert solution.theta.shape == (7, 2)
    assert bc.audit(problem, 1, pd.DataFrame(solution.theta, index=frame.columns)[::-1]).optimal


def test_groups_that_do_not_overlap_are_an_ordinary_grid():
    latent = bc.LatentGroups(X, Y, [[6, 0, 2], [1, 3], [4, 5]])
    plain = bc.Problem(X, Y, bc.Partition.from_labels("ababcca"), bc.L2(), "size")
    assert bc.solve(latent, 0.3).theta == pytest.approx(bc.solve(plain, 0.3).theta)


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        (GROUPS[:-1], "no group holds these columns: 6"),
        ([*GROUPS, [7]], "holds 7, which is no column"),
        ([*GROUPS, [-1]], "holds -1"),
        ([*GROUPS, [True]], "holds True"),
        ([*GROUPS, ["age"]], "holds 'age'"),
        ([*GROUPS, []], "non-empty list"),
        ([0, 0, 1, 1, 2, 2, 2], "non-empty list"),
        (3, "list of groups"),
    ],
)
def test_bad_groups_are_refused(groups, message):
    with pytest.raises(bc.InputError, match=message):
        bc.LatentGroups(X, Y, groups)
