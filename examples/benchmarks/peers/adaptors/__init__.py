"""One module per solver, each imported only in the environment that holds that solver.

A module gives:

- ``PACKAGES``, the distributions whose versions the report states, and ``version(name)`` if they
  are not Python's;
- ``TOLERANCES``, the values of its own tolerance to try, loosest first, and ``POWER`` if the gap
  goes as a power of it other than 1;
- ``variants(case)``, its other settings worth trying, the likely fastest first, and none if it
  cannot solve the case;
- ``prepare(case, **variant)``, which puts the arrays in the solver's preferred layout and returns
  the call to be timed: a tolerance in, and out one p×r Θ per λ, or a `judge.Choice` if the case
  has folds. All arithmetic is inside that call, standardising too. Where defaults are compared,
  the first variant with the tolerance None is the solver as it comes.
"""

import numpy as np
from judge import deviations


def decades(loosest: int, tightest: int) -> list[float]:
    """10^−loosest down to 10^−tightest."""
    return [float(f"1e-{k}") for k in range(loosest, tightest + 1)]


def has_row_blocks(case) -> bool:
    """Whether each block is one whole row of Θ."""
    return len(case.cols) == 1 and case.rows.max() == 1


def standardise(X):
    """X centred and scaled, for a solver that leaves that to its user; and the p×1 scales."""
    scale = deviations(X)
    centred = X - X.mean(axis=0)
    return np.divide(centred, scale, out=centred), scale[:, None]


def block_columns(case) -> list[slice]:
    """The responses of each block column."""
    ends = case.cols.cumsum()
    return [slice(end - width, end) for width, end in zip(case.cols, ends, strict=True)]
