"""Defaults that must not depend on an outlier, or on the number of tasks."""

import numpy as np
import pytest

import blockcvx as bc


@pytest.mark.parametrize("outlier", [100, 1e6])
def test_an_outlier_does_not_empty_the_one_standard_error_rule(outlier):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 10))
    y = 2 * X[:, 0] + rng.normal(size=200)
    y[3] = outlier
    model = bc.BlockLassoCV(20, loss=bc.Huber(), rule="1se", refit=True, eps=0.01).fit(X, y)
    assert model.coef_[0] == pytest.approx(2, abs=0.2)
    assert np.count_nonzero(model.coef_) == 1


def test_the_default_alpha_of_a_classifier_follows_lambda_max():
    X, y, task = np.array([[1.0], [-1.0]] * 3), [1, 0] * 3, [0, 0, 1, 1, 2, 2]
    # Each task has |xᵀ(y − 1/2)|/d = 1/2, and the dual norm of ℓ∞ adds them.
    assert bc.BlockLassoClassifier().fit(X, y, task=task).alpha_ == pytest.approx(1.5 / 20)
    assert bc.BlockLassoClassifier().fit(100 * X, y).alpha_ == pytest.approx(50 / 20)


def test_a_regressor_sends_text_labels_to_the_classifier():
    with pytest.raises(bc.InputError, match="BlockLassoClassifier"):
        bc.BlockLasso(loss=bc.Logistic()).fit([[0], [1]], ["a", "b"])
