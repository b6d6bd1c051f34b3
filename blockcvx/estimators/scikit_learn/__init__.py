"""scikit-learn estimators."""

from blockcvx.errors import import_extra

import_extra("sklearn", "sklearn")

from .block_lasso import BlockLasso  # noqa: E402
from .block_lasso_cv import BlockLassoCV  # noqa: E402

__all__ = ["BlockLasso", "BlockLassoCV"]
