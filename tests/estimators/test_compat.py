"""The private and experimental interfaces of scikit-learn on which the estimators rely."""

import numpy as np
import pytest
import sklearn
from sklearn.base import BaseEstimator
from sklearn.model_selection import GridSearchCV, GroupKFold

from blockcvx.estimators.scikit_learn import _compat


class Probe(_compat.SplitterRoutingMixin, BaseEstimator):
    def __init__(self, cv=None):
        self.cv = cv

    def fit(self, X, y, sample_weight=None, groups=None):
        self.in_fold_ = _compat.is_fold_of_a_search()
        return self

    def score(self, X, y):
        return float(self.in_fold_ and _compat.is_fold_of_a_search())


def test_sklearn_model_selection_validation_fits_and_scores_the_folds():
    search = GridSearchCV(Probe(), {}, cv=2).fit(np.eye(4), np.ones(4))
    assert search.best_score_ == 1
    assert not search.best_estimator_.in_fold_


def test_enable_metadata_routing_is_a_key_of_get_config():
    assert not _compat.is_routing_enabled()
    with sklearn.config_context(enable_metadata_routing=True):
        assert _compat.is_routing_enabled()


def test_metadata_request_fit_removes_groups_from_the_estimators_own_requests():
    with sklearn.config_context(enable_metadata_routing=True):
        Probe().set_fit_request(sample_weight=True)
        with pytest.raises(TypeError, match="groups"):
            Probe().set_fit_request(groups=True)


def test_process_routing_gives_the_splitter_what_it_requests():
    metadata = {"groups": [0, 1], "sample_weight": [1, 2]}
    with sklearn.config_context(enable_metadata_routing=True):
        assert Probe(GroupKFold())._route_to_splitter(metadata) == {"groups": [0, 1]}
        with pytest.raises(TypeError, match="groups"):
            Probe(cv=5)._route_to_splitter(metadata)
