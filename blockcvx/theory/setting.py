"""The arguments that the theorems share, validated."""

from typing import Any

import numpy as np

from ..errors import InputError, SizeLimitError
from ..partition import Partition
from ..problem import Problem
from ..validation import as_count, as_matrix, as_number, checked_column_squares, require_moderate

LARGEST_BLOCK = 4_000


def as_setting(X: Any, blocks: Any, n_responses: int | None = None, name: str = "X") -> Problem:
    """A problem with Y = 0: the design, the grid and the names are all that a theorem reads."""
    if n_responses is None:
        n_responses = sum(blocks.cols) if isinstance(blocks, Partition) and blocks.cols else 1
    matrix = as_matrix(name, X)
    checked_column_squares(name, matrix)
    setting = Problem(X, np.zeros((matrix.shape[0], as_count("n_responses", n_responses))), blocks)
    if (largest := setting.blocks.row_axis.largest) > LARGEST_BLOCK:
        raise SizeLimitError(
            f"blocks has a block of {largest:,} predictors, over the limit of {LARGEST_BLOCK:,}: "
            "split it"
        )
    return setting


def as_sigma(sigma: Any) -> float:
    sigma = as_number("sigma", sigma, positive=True)
    require_moderate("sigma", sigma)
    return sigma


def as_probability(name: str, value: Any) -> float:
    probability = as_number(name, value, positive=True)
    if probability >= 1:
        raise InputError(f"{name} is {probability:g}: pass a probability below 1, such as 0.05")
    return probability
