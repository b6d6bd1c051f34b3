"""Choosing λ by the error on held-out rows."""

from .result import CrossValidation
from .search import cross_validate

__all__ = ["CrossValidation", "cross_validate"]
