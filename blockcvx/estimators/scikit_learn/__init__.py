"""scikit-learn estimators."""

from blockcvx.errors import import_extra

import_extra("sklearn", "sklearn")

from .block_lasso import BlockLasso, BlockLassoClassifier  # noqa: E402
from .block_lasso_cv import BlockLassoClassifierCV, BlockLassoCV  # noqa: E402

__all__ = ["BlockLasso", "BlockLassoCV", "BlockLassoClassifier", "BlockLassoClassifierCV"]
