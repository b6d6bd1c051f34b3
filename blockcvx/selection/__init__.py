"""Choosing λ by cross-validation, and the least-squares refit on the chosen blocks."""

from .cross_validation import cross_validate
from .refitting import Refit, refit
from .result import CrossValidation

__all__ = ["CrossValidation", "Refit", "cross_validate", "refit"]
