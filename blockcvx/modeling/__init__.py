"""The specification: the block norm and the restricted problem, stated in CVXPY."""

from .custom import Custom
from .norm import block_norm
from .restricted import ColumnModel, RestrictedModel, restricted_model

__all__ = ["ColumnModel", "Custom", "RestrictedModel", "block_norm", "restricted_model"]
