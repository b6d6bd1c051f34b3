"""A Problem answers for the X that it was built from, or says that X has changed."""

import pickle

import numpy as np
import pandas as pd
import pytest

import blockcvx as bc
from blockcvx.reductions import Design


def arrays(d, p):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((d, p))
    return X, X[:, :3] @ rng.standard_normal((3, 6))


@pytest.mark.parametrize("fit_intercept", [False, True])
def test_a_small_x_may_be_overwritten(fit_intercept):
    X, Y = arrays(30, 10)
    problem, twin = (bc.Problem(own, Y, fit_intercept=fit_intercept) for own in (X, X.copy()))
    X *= 3
    np.testing.assert_array_equal(bc.solve(problem, 0.1).theta, bc.solve(twin, 0.1).theta)


@pytest.mark.parametrize("place", [np.s_[:], np.s_[7], np.s_[:, 5]], ids=["all", "row", "column"])
def test_a_large_x_is_shared_and_a_change_is_refused(place):
    X, Y = arrays(200, 600)
    problem = bc.Problem(X, Y)
    solution = bc.solve(problem, 1.0)
    assert np.shares_memory(problem.X, X)
    copy = pickle.loads(pickle.dumps(problem))
    X[place] *= 2
    for call in (
        lambda: bc.solve(problem, 1.0),
        lambda: bc.audit(problem, 1.0, solution),
        lambda: problem.gap(solution.theta, 1.0),
        lambda: solution.subgradient,
    ):
        with pytest.raises(bc.InputError, match="X has been changed"):
            call()
    assert bc.solve_path(copy, n_lams=5, min_ratio=0.5).converged.all()


def test_a_path_notices_one_changed_entry():
    X, Y = arrays(200, 600)
    problem = bc.Problem(X, Y)
    X[1, 1] = 50
    with pytest.raises(bc.InputError, match="X has been changed"):
        bc.solve_path(problem)


def test_block_columns_share_two_products_with_x(monkeypatch):
    X, Y = arrays(30, 10)
    blocks = bc.Partition.from_labels(range(10), "abcabc")
    problem = bc.Problem(X, Y, blocks, weights=1 - np.eye(10, 3))
    solution, calls = bc.solve(problem, 0.1), []
    rough = 0.9 * solution.theta
    apart = [c.assess(0.1, c.fit_of(rough)) for c in problem.block_columns()]
    np.testing.assert_allclose(problem.assess(rough, 0.1), apart, rtol=1e-12)

    def counted(method):
        return lambda *arguments: calls.append(method.__name__) or method(*arguments)

    for name in ("predict", "correlate"):
        monkeypatch.setattr(Design, name, counted(getattr(Design, name)))
    assert problem.gap(solution, 0.1) < 1e-7
    assert bc.audit(problem, 0.1, solution).optimal
    assert calls == ["predict", "correlate"] * 2


def test_labels_that_contradict_their_positions_are_refused():
    X, Y = arrays(30, 3)
    X = pd.DataFrame(X, columns=["age", "dose", "mass"])
    with pytest.raises(bc.InputError, match="'dose' in the place of 'age'"):
        bc.Problem(X, Y, weights=pd.Series({"dose": 1, "age": 2, "Mass": 3}))
    with pytest.raises(bc.InputError, match="'mass' in the place of 'age'"):
        bc.Problem(X, Y, bc.Partition.from_labels(pd.Series({"mass": 1, "age": 2, "dose": 2})))
    assert bc.Problem(
        X, Y, bc.Partition.from_labels({"age": 2, "dose": 2, "mass": 1})
    ).blocks.rows == (2, 1)
    in_place = bc.Problem(X, Y, weights=pd.Series({"age": 1, "dose": 2, "Mass": 3}))
    assert in_place.weights.ravel().tolist() == [1, 2, 3]
