"""Where the data of a trial comes from."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from blockcvx._utils.arrays import Floats, is_sparse
from blockcvx._utils.validation import as_count, as_matrix, as_number
from blockcvx.arguments.doubles import require_unrounded
from blockcvx.arguments.labelled import pair_rows
from blockcvx.core.partition import Partition
from blockcvx.core.problem import Problem
from blockcvx.errors import InputError


@dataclass(frozen=True, eq=False)
class Sample:
    """What a generator returns: Y = X·theta + noise, and the grid of blocks over theta."""

    X: Any
    Y: Floats
    theta: Floats
    blocks: Partition | None = None


class FixedDesign:
    """A generator for your own X and Θ*: each trial draws new Gaussian noise.

    A grid may vary `sigma`, `scale`, which multiplies Θ*, and `n_samples`, for which each trial
    draws that many rows of X without replacement.

    Args:
        sigma: the standard deviation of the noise, unless the grid gives it.
    """

    def __init__(
        self, X: Any, truth: Any, blocks: Partition | None = None, *, sigma: float | None = None
    ) -> None:
        (X,) = pair_rows({"X": X})
        matrix = as_matrix("X", X.values)
        n_responses = as_matrix("truth", truth).shape[1] if np.ndim(truth) > 1 else 1
        # A problem checks the three against each other, and orders a named Θ* like X's columns.
        problem = Problem(X, np.zeros((matrix.shape[0], n_responses)), blocks)
        require_unrounded(problem.rounding)
        matrix = problem.X
        # Workers get X in one piece; a strided X here would round differently from theirs.
        self.X = matrix.tocsr() if is_sparse(matrix) else np.ascontiguousarray(matrix)
        self.truth, self.blocks = problem.as_theta(truth, "truth").copy(), problem.blocks
        self.sigma = None if sigma is None else as_number("sigma", sigma)

    def __call__(
        self,
        *,
        seed: Any = None,
        sigma: float | None = None,
        scale: float = 1.0,
        n_samples: int | None = None,
    ) -> Sample:
        if sigma is None and self.sigma is None:
            raise InputError("sigma is not given: pass it to FixedDesign or put it in the grid")
        sigma = as_number("sigma", self.sigma if sigma is None else sigma)
        rng, X, d = np.random.default_rng(seed), self.X, self.X.shape[0]
        if n_samples is not None:
            if as_count("n_samples", n_samples) > d:
                raise InputError(f"n_samples is {n_samples}, but X has {d} rows: pass at most {d}")
            X = X[np.sort(rng.permutation(d)[:n_samples])]
        theta = as_number("scale", scale, positive=True) * self.truth
        noise = sigma * rng.standard_normal((X.shape[0], theta.shape[1]))
        return Sample(X, X @ theta + noise, theta, self.blocks)
