"""Numbers printed by grpreg, glmnet, gglasso and scikit-learn, and convergence on real data."""

import numpy as np
import pytest

import blockcvx as bc
from tests.instances import BASIC_PENALTIES, read_data


def fit(problem, lam):
    return bc.solve(problem, lam, tol=1e-13)


def test_grpreg_birthwt(data_dir):
    X, Y, groups = read_data(data_dir, "birthwt")
    X, y = X.to_numpy(), Y.to_numpy()[:, 0]
    # grpreg penalises each group in an orthonormal basis of its centred columns.
    back = np.zeros((16, 16))
    for rows in np.split(np.arange(16), np.cumsum(groups.rows)[:-1]):
        triangle = np.linalg.qr((X - X.mean(axis=0))[:, rows] / np.sqrt(len(X)), mode="r")
        back[np.ix_(rows, rows)] = np.linalg.inv(triangle)
    problem = bc.Problem(X @ back, y, groups, bc.L2(), np.sqrt(groups.rows), fit_intercept=True)

    def coefficients(lam):
        solution = fit(problem, lam)
        return np.append(solution.intercept, back @ solution.theta)

    published = [
        *(3.02892181, 0.14045229, 0.62608119, 0.37683684, 0.74715315, -0.15825582, 0.58290856),
        *(0.18344777, -0.06107624, -0.18778377, -0.17422515, 0.05710668, -0.29776948),
        *(-0.38050822, 0, 0, 0),
    ]
    np.testing.assert_allclose(coefficients(0.05), published, atol=5e-4, rtol=0)
    blend = 0.74681212 * coefficients(0.0511505034) + 0.25318788 * coefficients(0.0466064336)
    np.testing.assert_allclose(blend, published, atol=2e-4, rtol=0)
    assert problem.lambda_max == pytest.approx(0.2064954650, abs=1e-9)
    assert fit(problem, 0.05).objective == pytest.approx(0.2349949743, abs=1e-9)
    assert set(problem.names_of(fit(problem, 0.1).support)) == {"race", "smoke", "ptl", "ht", "ui"}


MULTI_RESPONSE = {
    (0.1, 3.9269093707): [
        [-4.7106263, -1.1634574, 0.6027634, 3.740989],
        [4.1301735, -3.0507968, -1.2122630, 4.970141],
        [3.1595229, -0.5759621, 0.2607981, 2.053976],
        [0.6459242, 2.1205605, -0.2252050, 3.146286],
        [-1.1791890, 0.1056262, -7.3352965, 3.248370],
    ],
    (0.01, 1.8598907812): [
        [-4.6415158, -1.2290282, 0.6118289, 3.779521],
        [4.4712843, -3.2529658, -1.2572583, 5.266039],
        [3.4735228, -0.6929231, 0.4684037, 2.055574],
        [0.7353311, 2.2965083, -0.2190297, 2.989371],
        [-1.2759930, 0.2892536, -7.8259206, 3.205211],
    ],
}


@pytest.mark.parametrize("by_weights", [False, True])
def test_glmnet_multi_response(data_dir, by_weights):
    X, Y, _ = read_data(data_dir, "glmnet_multigaussian")
    scaling = {"weights": X.std(ddof=0)} if by_weights else {"standardize": True}
    problem = bc.Problem(X, Y, penalty=bc.L2(), fit_intercept=True, **scaling)
    assert problem.lambda_max == pytest.approx(3.1132162661, abs=1e-9)
    for (lam, objective), published in MULTI_RESPONSE.items():
        solution = fit(problem, lam)
        predicted = X[:5].to_numpy() @ solution.theta + solution.intercept
        np.testing.assert_allclose(predicted, published, atol=1e-3, rtol=0)
        assert solution.objective == pytest.approx(objective, abs=1e-9)


LASSO = {
    (0.1, 1e-4, 1.0208782509): {
        **{0: 0.150928072, 1: 1.320597195, 3: 0.675110234, 5: -0.817411518, 6: 0.521436671},
        **{7: 0.004829335, 8: 0.319415917, 11: 0.142498519, 14: -1.059978702, 20: -1.021873704},
    },
    (0.5, 1e-5, 2.8591269447): {
        **{0: 0.2613110, 1: 1.0055470, 3: 0.2677140, 5: -0.4476485, 6: 0.2379287},
        **{14: -0.8230862, 20: -0.5553678},
    },
}


@pytest.mark.parametrize("penalty", BASIC_PENALTIES, ids=repr)
def test_glmnet_lasso(data_dir, penalty):
    X, Y, _ = read_data(data_dir, "glmnet_quickstart")
    problem = bc.Problem(X, Y["y1"], penalty=penalty, fit_intercept=True, standardize=True)
    assert problem.lambda_max == pytest.approx(1.6307620820, abs=1e-9)
    for (lam, tolerance, objective), published in LASSO.items():
        solution = fit(problem, lam)
        found = {k: c for k, c in enumerate(np.append(solution.intercept, solution.theta)) if c}
        assert found == pytest.approx(published, abs=tolerance)
        assert solution.objective == pytest.approx(objective, abs=1e-9)
    fits = [fit(problem, lam) for lam in (0.0521724354, 0.0475375800)]
    blend = np.dot([0.53128303, 0.46871697], [X[:5] @ f.theta + f.intercept for f in fits])
    published = [-1.3362652, 2.5894245, 0.5872868, 2.0977222, 1.6436280]
    np.testing.assert_allclose(blend, published, atol=1e-4, rtol=0)


def test_scikit_learn_multi_task_lasso():
    X, Y = [[0, 1], [1, 2], [2, 4]], [[0, 0], [1, 1], [2, 3]]
    solution = fit(bc.Problem(X, Y, penalty=bc.L2(), fit_intercept=True), 0.1)
    np.testing.assert_allclose(
        solution.theta, [[0, 0], [0.60809415, 0.94592424]], atol=1e-7, rtol=0
    )
    np.testing.assert_allclose(solution.intercept, [-0.41888636, -0.87382323], atol=1e-7, rtol=0)
    assert solution.objective == pytest.approx(0.1275713117, abs=1e-9)


def test_gglasso_bardet(data_dir):
    problem = bc.Problem(*read_data(data_dir, "bardet"), bc.L2(), [5**0.5] * 20, fit_intercept=True)
    solution = bc.solve(problem, 3.51636121e-4)
    assert solution.objective <= 0.0034619027
    assert solution.objective == pytest.approx(0.0034574129, abs=1e-9)
    assert solution.support.all()


@pytest.mark.parametrize("penalty", BASIC_PENALTIES, ids=repr)
@pytest.mark.parametrize("name", ["atp1d", "bardet", "birthwt", "mice", "nir", "yeast"])
def test_real_data_converges_at_default_settings(data_dir, name, penalty):
    problem = bc.Problem(*read_data(data_dir, name), penalty, fit_intercept=True, standardize=True)
    for ratio in (1, 0.3, 0.03, 0.003):
        solution = bc.solve(problem, ratio * problem.lambda_max)
        assert solution.converged
        assert problem.gap(solution.theta, solution.lam) <= 1.1e-8 * solution.objective
