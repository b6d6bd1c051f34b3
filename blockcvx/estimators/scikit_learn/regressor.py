"""What the regressors share: their loss, the mean response and R²."""

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score

from blockcvx._utils.arrays import Data, Floats
from blockcvx.arguments.dask_frames import is_lazy
from blockcvx.arguments.labelled import in_order, unpack
from blockcvx.arguments.responses import with_nan_for_missing
from blockcvx.errors import InputError, import_extra
from blockcvx.losses import Loss, as_loss

from .base import BlockEstimator, Target


class BlockRegressor(MultiOutputMixin, RegressorMixin, BlockEstimator):
    """The base of `BlockLasso` and `BlockLassoCV`."""

    loss: Loss | None = None

    def _target(self, y: Data, *, fitting: bool) -> Target:
        loss = as_loss(self.loss)
        if loss.couples_responses:
            raise InputError(f"loss is {loss!r}, which is for classes: use BlockLassoClassifier")
        if loss.has_classes and np.asarray(unpack(y).values).dtype.kind in "US":
            raise InputError("y holds labels of text: use BlockLassoClassifier")
        return Target(y, loss)

    def predict(self, X: Data, *, task: Data | None = None) -> Floats:
        """The mean response: X·coef_ᵀ + intercept_, or the rate or probability that it stands for.

        Args:
            X: a row per sample. A memory map is read in chunks.
            task: a label per row, if the fit had tasks.

        Returns:
            A row per sample; a vector if y was one, or with tasks. Without tasks, a Dask array
            gives a Dask array.
        """
        x_table, task_table = self._paired_for_prediction(task, X=X)
        return self._loss.mean(self._linear_predictor(x_table, task_table.values))

    def score(
        self, X: Data, y: Data, sample_weight: Data | None = None, *, task: Data | None = None
    ) -> float:
        """R² of the predictions, with labelled rows and responses paired as in `fit`.

        It is averaged over the responses, each on the rows that it has. Tasks are taken together.
        """
        x_table, y_table, weight_table, task_table = self._paired_for_prediction(
            task, X=X, y=y, sample_weight=sample_weight
        )
        y = in_order("y", y_table, rows=None, columns=self._responses)
        predictions = self._loss.mean(self._linear_predictor(x_table, task_table.values))
        if is_lazy(predictions):  # together, as a shuffle orders its rows anew each time
            predictions, y = import_extra("dask", "dask").compute(predictions, y)
        if self._incomplete:
            return _r2_where_present(with_nan_for_missing("y", y), predictions, weight_table.values)
        return r2_score(y, predictions, sample_weight=weight_table.values)


def _r2_where_present(y: Floats, predictions: Floats, sample_weight: Data | None) -> float:
    is_present = ~np.isnan(y).reshape(len(y), -1)
    filled = np.where(is_present, y.reshape(len(y), -1), 0.0)
    weights = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight)
    columns = zip(filled.T, predictions.reshape(len(predictions), -1).T, is_present.T, strict=True)
    scores = [
        r2_score(observed, predicted, sample_weight=weights * rows)
        for observed, predicted, rows in columns
        if weights @ rows > 0
    ]
    if not scores:
        raise InputError("y is missing in every row that has weight: there is nothing to score")
    return float(np.mean(scores))
