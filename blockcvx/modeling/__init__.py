"""The specification: the block norm and the restricted problem, stated in CVXPY."""

from .custom import Custom
from .latent import LatentGroups
from .model import Model
from .norm import block_norm
from .restricted import ColumnModel, RestrictedModel, restricted_model

__all__ = [
    "ColumnModel",
    "Custom",
    "LatentGroups",
    "Model",
    "RestrictedModel",
    "block_norm",
    "restricted_model",
]
