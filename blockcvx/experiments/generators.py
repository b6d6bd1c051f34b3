"""What a generator of `monte_carlo` returns, and the generator for a user's own design."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from blockcvx._utils.arrays import Data, Floats, Matrix, is_sparse
from blockcvx._utils.validation import as_count, as_matrix, as_number
from blockcvx.arguments.doubles import require_unrounded
from blockcvx.arguments.labelled import pair_rows
from blockcvx.core.partition import Partition
from blockcvx.core.problem import Problem
from blockcvx.errors import InputError


class Instance(Protocol):
    """What a generator may return, such as a `Sample` or a `BlockRegression`."""

    @property
    def X(self) -> Matrix: ...
    @property
    def Y(self) -> Floats: ...
    @property
    def theta(self) -> Floats: ...
    @property
    def blocks(self) -> Partition | None: ...


@dataclass(frozen=True, eq=False)
class Sample:
    """The data of one trial, for a generator of your own to return.

    Attributes:
        X, Y: Y = X·theta + noise.
        theta: Θ*, whose support the trial tries to recover.
        blocks: the grid over `theta`. By default each row is a block.

    Example:
        >>> import numpy as np
        >>> import blockcvx as bc
        >>> def uniform_noise(seed):
        ...     theta = np.array([5.0, 0.0])
        ...     return bc.experiments.Sample(np.eye(2), theta + seed.uniform(-1, 1, 2), theta)
        >>> study = bc.experiments.monte_carlo(uniform_noise, n_trials=3, lam=1.0)
        >>> study.trials["exact"].tolist()
        [True, True, True]
    """

    X: Matrix
    Y: Floats
    theta: Floats
    blocks: Partition | None = None


class FixedDesign:
    """A generator for your own X and Θ*: each trial draws new Gaussian noise.

    A grid may vary `sigma`, `scale`, which multiplies Θ*, and `n_samples`, for which each trial
    draws that many rows of X without replacement.

    Args:
        X: d×p, dense or sparse.
        truth: Θ*, p×r or a vector.
        blocks: the grid over Θ*. By default each row is a block.
        sigma: the standard deviation of the noise, unless the grid gives it.

    Example:
        >>> import numpy as np
        >>> import blockcvx as bc
        >>> design = bc.experiments.FixedDesign(np.eye(3), truth=[1, 2, 0], sigma=0)
        >>> design(scale=10).Y.ravel().tolist()
        [10.0, 20.0, 0.0]
    """

    def __init__(
        self, X: Data, truth: Data, blocks: Partition | None = None, *, sigma: float | None = None
    ) -> None:
        (table,) = pair_rows({"X": X})
        matrix = as_matrix("X", table.values)
        n_responses = as_matrix("truth", truth).shape[1] if np.ndim(truth) > 1 else 1
        # A problem checks the three against each other, and orders a named Θ* like X's columns.
        problem = Problem(table, np.zeros((matrix.shape[0], n_responses)), blocks)
        require_unrounded(problem.rounding)
        matrix = problem.X
        # Workers get X in one piece; a strided X here would round differently from theirs.
        self.X = matrix.tocsr() if is_sparse(matrix) else np.ascontiguousarray(matrix)
        self.truth = problem.as_theta(truth, "truth").copy()
        self.blocks = problem.blocks
        self.sigma = None if sigma is None else as_number("sigma", sigma)

    def __call__(
        self,
        *,
        seed: int | np.random.Generator | None = None,
        sigma: float | None = None,
        scale: float = 1.0,
        n_samples: int | None = None,
    ) -> Sample:
        """Draw the data of one trial.

        Args:
            seed: of the noise and the choice of rows.
            sigma: in place of the design's own.
            scale: multiplies Θ*.
            n_samples: how many rows of X to draw; by default X is used as it is.
        """
        if sigma is None and self.sigma is None:
            raise InputError("sigma is not given: pass it to FixedDesign or put it in the grid")
        sigma = as_number("sigma", self.sigma if sigma is None else sigma)
        rng = np.random.default_rng(seed)
        X = self.X
        d = X.shape[0]
        if n_samples is not None:
            if as_count("n_samples", n_samples) > d:
                raise InputError(f"n_samples is {n_samples}, but X has {d} rows: pass at most {d}")
            X = X[np.sort(rng.permutation(d)[:n_samples])]
        theta = as_number("scale", scale, positive=True) * self.truth
        noise = sigma * rng.standard_normal((X.shape[0], theta.shape[1]))
        return Sample(X, X @ theta + noise, theta, self.blocks)
