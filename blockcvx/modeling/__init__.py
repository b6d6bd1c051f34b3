"""The specification: the block norm and the restricted problem, stated in CVXPY."""

from .restricted import ColumnModel, RestrictedModel, restricted_model

__all__ = ["ColumnModel", "RestrictedModel", "restricted_model"]
