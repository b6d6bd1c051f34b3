"""Choosing λ by the error on held-out rows.

`search` has `cross_validate`. It takes the rows of each fold from `splits`, which keeps the
`strata` in training, and its training problem from `folds`. It has `scoring` extend each fold's
path until `grid` ends the search, by the errors and the `residuals`.
"""

from .result import CrossValidation
from .search import cross_validate

__all__ = ["CrossValidation", "cross_validate"]
