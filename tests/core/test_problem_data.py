"""A Problem answers for the X that it was built from."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csc_array

import blockcvx as bc
from blockcvx.core.duality_gap import duality_gap
from blockcvx.core.preprocessing import Design


def arrays(d, p):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((d, p))
    return X, X[:, :3] @ rng.standard_normal((3, 6))


def frame_on(X):
    return pd.DataFrame(X, copy=False)


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("shape", [(30, 10), (1000, 200)])
@pytest.mark.parametrize("container", [np.asarray, np.asfortranarray, csc_array, frame_on])
def test_x_may_be_edited_after_the_problem_is_built(container, shape, fit_intercept, tmp_path):
    X, Y = arrays(*shape)
    X[[3, 17], [1, 5]] = -999
    original, given = X.copy(), container(X)
    problem = bc.Problem(given, Y, fit_intercept=fit_intercept)
    untouched = bc.Problem(container(original), Y, fit_intercept=fit_intercept)
    values = given.data if container is csc_array else X if container is frame_on else given
    values[values == -999] = 0
    np.testing.assert_array_equal(bc.solve(problem, 0.5).theta, bc.solve(untouched, 0.5).theta)
    cert = bc.certify(problem, 0.5, solver="prox")
    values[...] = 1
    cert.save(tmp_path / "proof.npz")
    assert bc.verify(tmp_path / "proof.npz", untouched).verdict is cert.verdict


def test_the_copy_of_x_is_shared_between_problems_and_cannot_be_written():
    X, Y = arrays(30, 10)
    problem = bc.Problem(X, Y)
    assert not np.shares_memory(problem.X, X)
    assert np.shares_memory(bc.Problem(problem.X, Y, penalty=bc.L2()).X, problem.X)
    with pytest.raises(ValueError, match="WRITEABLE"):
        problem.X.flags.writeable = True
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(problem)).X, X)


def test_block_columns_share_two_products_with_x(monkeypatch):
    X, Y = arrays(30, 10)
    blocks = bc.Partition.from_labels(range(10), "abcabc")
    problem = bc.Problem(X, Y, blocks, weights=1 - np.eye(10, 3))
    solution, calls = bc.solve(problem, 0.1), []
    rough = 0.9 * solution.theta
    apart = [duality_gap(c, 0.1, c.fit_of(rough)) for c in problem.preprocessed.block_columns()]
    np.testing.assert_allclose(
        problem.preprocessed.duality_gaps(rough, 0.1).gaps, apart, rtol=1e-12
    )

    def counted(method):
        return lambda *arguments: calls.append(method.__name__) or method(*arguments)

    for name in ("predict", "correlate"):
        monkeypatch.setattr(Design, name, counted(getattr(Design, name)))
    assert problem.gap(solution, 0.1) < 1e-7
    assert bc.audit(problem, 0.1, solution).optimal
    assert calls == ["predict", "correlate"] * 2
