"""What the classifiers share: labels in, and labels and probabilities out."""

import numpy as np
from scipy.special import log_softmax
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import assert_all_finite
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from blockcvx._utils.arrays import Array, Data, Floats
from blockcvx.arguments.labelled import Labelled, unpack
from blockcvx.arguments.responses import label_names
from blockcvx.errors import InputError
from blockcvx.losses import Logistic, Multinomial

from .base import BlockEstimator, Target
from .labels import numbered


class BlockClassifier(ClassifierMixin, BlockEstimator):
    """The base of `BlockLassoClassifier` and `BlockLassoClassifierCV`."""

    classes_: Array

    def _target(self, y: Data, *, fitting: bool) -> Target:
        column_or_1d(unpack(y).values, warn=True)
        classes, numbers = numbered("y", y, None if fitting else self.classes_)
        if classes.dtype.kind in "fc":  # they may be measurements
            assert_all_finite(classes, input_name="y")
            check_classification_targets(classes)
        if len(classes) < 2:
            raise InputError(f"y has {len(classes)} class, but a classifier needs two or more")
        self.classes_ = classes
        names = label_names(classes)
        if len(classes) == 2:
            return Target(numbers, Logistic(), names[1:])
        return Target(numbers, Multinomial(), names)

    def _set_coefficients(self, theta: Floats, intercept: Floats) -> None:
        super()._set_coefficients(theta.reshape(len(theta), -1), np.atleast_1d(intercept))

    def _decision(self, x_table: Labelled, task_table: Labelled) -> Floats:
        z = np.asarray(self._linear_predictor(x_table, task_table.values))
        return z.ravel() if len(self.classes_) == 2 else z

    def _likeliest(self, decision: Floats) -> Array:
        return self.classes_[_by_class(decision).argmax(axis=1)]

    def decision_function(self, X: Data, *, task: Data | None = None) -> Floats:
        """X·coef_ᵀ + intercept_.

        Args:
            X: a row per sample.
            task: a label per row, if the fit had tasks.

        Returns:
            A column per class or, for two classes, a vector: the log-odds of the later one.
        """
        return self._decision(*self._paired_for_prediction(task, X=X))

    def predict(self, X: Data, *, task: Data | None = None) -> Array:
        """The likeliest of `classes_` for each row. The arguments are `decision_function`'s."""
        return self._likeliest(self.decision_function(X, task=task))

    def predict_log_proba(self, X: Data, *, task: Data | None = None) -> Floats:
        """The logarithm of `predict_proba`, which stays finite where that underflows."""
        return log_softmax(_by_class(self.decision_function(X, task=task)), axis=1)

    def predict_proba(self, X: Data, *, task: Data | None = None) -> Floats:
        """The probability of each of `classes_`, with a row per sample."""
        return np.exp(self.predict_log_proba(X, task=task))

    def score(
        self, X: Data, y: Data, sample_weight: Data | None = None, *, task: Data | None = None
    ) -> float:
        """The share of right predictions, with labelled rows paired as in `fit`."""
        classes, numbers = numbered("y", y)
        x_table, y_table, weight_table, task_table = self._paired_for_prediction(
            task, X=X, y=numbers, sample_weight=sample_weight
        )
        predictions = self._likeliest(self._decision(x_table, task_table))
        labels = classes[np.asarray(y_table.values)]
        return accuracy_score(labels, predictions, sample_weight=weight_table.values)


def _by_class(decision: Floats) -> Floats:
    """A column per class, whose softmax is the probabilities."""
    return np.column_stack([np.zeros_like(decision), decision]) if decision.ndim == 1 else decision
