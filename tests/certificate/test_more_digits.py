"""Verdicts and uniqueness that doubles leave open."""

import numpy as np
import pandas as pd
import pytest

import blockcvx as bc
from blockcvx.certificate import check
from tests.oracles import losses, sweep


@pytest.mark.parametrize("seed", [220, 718, 1345])
def test_dirty_whose_kinks_lie_within_rounding(seed):
    """Three times the double 1/3 is 1 − 2⁻⁵⁴."""
    instance = losses.make_instance(seed)
    cert = bc.certify(instance.problem, instance.lam, instance.support, solver="prox")
    assert repr(bc.Dirty(1 / 3)) in repr(instance.problem.penalty)
    assert cert.verdict is not bc.Verdict.UNDECIDED
    assert not losses.faults(cert, instance)


def test_dependent_columns_on_which_newton_steps_zigzag():
    instance = sweep.make_instance(3488)
    cert = bc.certify(instance.problem, instance.lam, instance.support, solver="prox")
    assert cert.verdict is bc.Verdict.SUCCESS
    assert not sweep.faults(cert, instance)


def with_a_repeated_column(multiple, penalty):
    """Orthogonal X and one block, so that Θ clips XᵀY/d at m. The last column repeats the first.

    XᵀY/d is `multiple` in the first row, 3 in the second, and small elsewhere. At λ = 1, m is
    near 2, which the two copies reach together only if `multiple` is over 2m.
    """
    rng = np.random.default_rng(0)
    X = np.linalg.qr(rng.standard_normal((150, 130)))[0] * np.sqrt(150)
    theta = np.r_[multiple, 3, rng.uniform(0.1, 0.9, 128)]
    return bc.Problem(np.c_[X, X[:, 0]], X @ theta, bc.Partition([131]), penalty)


@pytest.mark.parametrize("penalty", [bc.LInf(), bc.Nonnegative(bc.LInf())], ids=repr)
@pytest.mark.parametrize(("multiple", "unique"), [(1.0, False), (3.9, False), (4.5, True)])
def test_a_repeated_column_in_a_large_block(multiple, unique, penalty, tmp_path):
    problem = with_a_repeated_column(multiple, penalty)
    cert = bc.certify(problem, 1.0, [True], solver="prox")
    assert cert.unique is unique
    cert.save(tmp_path / "proof.npz")
    assert bc.verify(tmp_path / "proof.npz").unique is unique
    assert check(problem, 1.0, [True], cert.theta).unique in (unique, None)


def test_a_repeated_column_at_the_bound_of_its_sign_is_unique():
    cert = bc.certify(with_a_repeated_column(-1.0, bc.Nonnegative(bc.LInf())), 1.0, [True])
    assert cert.unique is True


def test_equal_markers_within_a_chromosome(data_dir):
    """Half the difference of two equal columns can move, if neither is at its block's maximum."""
    X, Y, groups = (pd.read_csv(data_dir / "mice" / f"{n}.csv") for n in ("X", "Y", "groups"))
    blocks = bc.Partition.from_labels(groups.group, [0] * Y.shape[1])
    problem = bc.Problem(X, Y, blocks, fit_intercept=True, standardize=True)
    assert bc.certify(problem, 0.1 * problem.lambda_max).unique is False
