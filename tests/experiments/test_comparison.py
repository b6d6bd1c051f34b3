"""`compare_penalties`."""

from functools import partial

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

import blockcvx as bc

SMALL = partial(bc.datasets.make_block_regression, 60, 20, 2, 2, 2, sigma=0.1)


def test_measures_by_hand():
    # X = 2I makes the solution the prox at `target`; λ_max is 5 for LInf and 3 for L1.
    target = np.array([[3, 1], [-1, 0], [0.2, 0.1], [0, -0.3]])
    problem = bc.Problem(2 * np.eye(4), 2 * target, bc.Partition([2, 2]))
    truth = target * [[1], [1], [0], [0]]
    table = bc.compare_penalties(
        {"linf": bc.LInf(), "l1": bc.L1()}, problem, truth=truth, lam_ratios=[0.2, 0.05]
    )
    np.testing.assert_allclose(table.lam, [1, 0.25, 0.6, 0.15])
    np.testing.assert_allclose(table.margin, [0.4, -1.4, 0.5, -1])
    assert list(table.verdict) == ["success", "failure"] * 2
    assert list(table.recovered) == [True, False] * 2
    assert list(table.false_positives) == [0, 1] * 2
    assert table.error[0] == pytest.approx(11**-0.5)
    assert table.loss[0] == pytest.approx(0.57)


def test_every_penalty_sees_the_same_seeded_instances():
    penalties = [bc.L2(), bc.L2(), bc.Custom(lambda b: cp.norm(b, "fro"))]
    table = bc.compare_penalties(penalties, SMALL, lam_ratios=0.3, n_trials=2, seed=4)
    errors = table.pivot(index="trial", columns="penalty", values="error")
    assert errors.shape == (2, 3)
    assert (errors.std(axis=1) < 1e-5).all()
    assert list(table.rigorous) == [True, True, False] * 2
    alone = bc.compare_penalties([bc.L2()], SMALL(seed=5), lam_ratios=0.3)
    assert alone.error[0] == table.error[3] != table.error[0]


def test_without_a_truth_the_estimates_own_support_is_certified():
    data = SMALL(seed=0)
    problem = bc.Problem(pd.DataFrame(data.X), data.Y[:, 0], fit_intercept=True)
    table = bc.compare_penalties(data=problem)
    assert "error" not in table
    assert list(table.verdict) == ["success"] * 9


def test_a_tie_at_a_rounded_weight_is_no_success():
    # The first block's dual norm is √2, as is its weight, which rounds up.
    problem = bc.Problem(2 * np.eye(4), [2, 2, 1, 0], bc.Partition([2, 1, 1]), bc.L2(), "size")
    table = bc.compare_penalties([bc.L2()], problem, truth=np.zeros(4), lam_ratios=1)
    assert bc.certify(problem, 1.0, [0, 0, 0]).verdict is bc.Verdict.UNDECIDED
    assert list(table.verdict) == ["undecided"]


@pytest.mark.parametrize(
    "options",
    [
        {"penalties": []},
        {"penalties": ["linf"]},
        {"penalties": [bc.Custom(cp.sum_squares)]},
        {"lam_ratios": [0]},
        {"lam_ratios": []},
        {"data": np.eye(2)},
        {"truth": np.zeros((20, 2))},
    ],
)
def test_bad_arguments_are_refused(options):
    with pytest.raises(bc.InputError):
        bc.compare_penalties(**{"data": SMALL} | options)
