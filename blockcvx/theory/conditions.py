"""The three conditions behind the group lasso bound, on one signal and one draw of noise."""

from dataclasses import dataclass
from math import inf, sqrt
from typing import NamedTuple

import numpy as np

from blockcvx._utils.arrays import Data, Floats
from blockcvx._utils.records import Record
from blockcvx._utils.text import printable
from blockcvx._utils.validation import as_real_array, require_finite
from blockcvx.arguments.labelled import pair_rows
from blockcvx.core.partition import Partition
from blockcvx.errors import InputError

from .gram import Gram
from .group_lasso import Groups
from .setting import as_setting, as_sigma


class Condition(NamedTuple):
    """One inequality, `value` ≤ `limit`.

    Attributes:
        value: the left side.
        limit: the right side.

    Example:
        >>> import blockcvx as bc
        >>> bc.theory.Condition(value=2.5, limit=2.0).holds
        False
    """

    value: float
    limit: float

    @property
    def holds(self) -> bool:
        """Whether `value` is at most `limit`."""
        return self.value <= self.limit


@dataclass(frozen=True, repr=False)
class ProofConditions(Record):
    """If all three hold, the group lasso at `lam` has ‖Xβ − Xβ̂‖² ≤ `error_bound`; else it is None.

    I is the support, z the noise, and t = σ√(2m·log(pm)).

    Attributes:
        invertibility: ‖(X_IᵀX_I)⁻¹‖₂ ≤ 2.
        orthogonality: no group of Xᵀz has a norm above √2·t.
        complementary_size: with H = X_IᶜᵀX_I(X_IᵀX_I)⁻¹, the largest group norm of 2t·H·sign(β_I)
            and that of H·X_Iᵀz add up to at most (2 − √2)·t.
        lam: the slides' λ in this package's scaling.
        error_bound: on ‖Xβ − Xβ̂‖², or None if a condition fails.

    Example:
        Noise of 3σ in one of four samples is too much:

        >>> import numpy as np
        >>> import blockcvx as bc
        >>> beta, noise = [5, 0, 0, 0], [0, 3, 0, 0]
        >>> bc.theory.proof_conditions(np.eye(4), None, beta, noise, sigma=1)
        The conditions of the proof do not all hold
          invertibility       1 ≤ 2
          orthogonality       3 > 2.355
          complementary_size  0 ≤ 0.9754
    """

    invertibility: Condition
    orthogonality: Condition
    complementary_size: Condition
    lam: float
    error_bound: float | None

    @property
    def holds(self) -> bool:
        """Whether all three hold."""
        return self.error_bound is not None

    @printable
    def __repr__(self) -> str:
        lines = ["The conditions of the proof do not all hold"]
        if self.holds:
            lines = [f"At λ = {self.lam:.6g}, ‖Xβ − Xβ̂‖² ≤ {self.error_bound:.6g}"]
        for name in ("invertibility", "orthogonality", "complementary_size"):
            test = getattr(self, name)
            lines.append(
                f"{name:<20}{test.value:.4g} {'≤' if test.holds else '>'} {test.limit:.4g}"
            )
        return "\n  ".join(lines)


def proof_conditions(
    X: Data, blocks: Partition | None, beta: Data, noise: Data, sigma: float
) -> ProofConditions:
    """Test the three conditions behind the group lasso bound, for y = X·beta + noise.

    Args:
        X: d×p array, DataFrame or sparse matrix. It is taken as it is, without scaling.
        blocks: the groups, or None for the lasso.
        beta: the p true coefficients. For multiple measurement vectors, a column per response.
        noise: one draw of the noise, with d rows and as many columns as `beta`.
        sigma: the standard deviation of the noise.

    Returns:
        Both sides of each condition, and the error bound if all three hold.

    Example:
        >>> import numpy as np
        >>> import blockcvx as bc
        >>> beta, noise = [5, 0, 0, 0], [1, -1, 1, -1]
        >>> conditions = bc.theory.proof_conditions(np.eye(4), None, beta, noise, sigma=1)
        >>> conditions.holds, round(conditions.error_bound, 1)  # 16(1 + √2)²·log 4
        (True, 129.3)
    """
    x_table, noise_table = pair_rows({"X": X, "noise": noise})
    z = as_real_array("noise", noise_table.values)
    sigma = as_sigma(sigma)
    setting = as_setting(x_table, blocks, z.shape[1] if z.ndim == 2 and z.size else 1)
    if z.shape not in (setting.Y.shape, setting.Y.shape[:1]):
        raise InputError(f"noise has shape {z.shape}: pass {len(setting.Y)} rows, as X has")
    require_finite("noise", z)
    groups = Groups.of(setting)
    rows = setting.blocks.row_axis
    theta = setting.as_theta(beta, "beta")

    def group_norms(matrix: Floats) -> Floats:
        return rows.per_block(np.linalg.matrix_norm, matrix)

    t = groups.noise_scale(sigma)
    norms = group_norms(theta)
    active = np.flatnonzero(norms)
    members = rows.members(active)
    correlation = setting.X.T @ z.reshape(setting.Y.shape)
    inverse_norm = size = inf
    if (regression := Gram(setting.X).regress_on(members)) is not None:
        inverse, H = regression
        inverse_norm = float(np.linalg.eigvalsh(inverse).max(initial=0)) / groups.n_samples
        signs = theta[members] / norms[rows.owner[members], None]
        terms = 2 * t * signs, correlation[members]
        size = sum(float(group_norms(H @ term)[norms == 0].max(initial=0)) for term in terms)
    invertibility = Condition(inverse_norm, 2.0)
    orthogonality = Condition(float(group_norms(correlation).max()), sqrt(2) * t)
    complementary_size = Condition(size, (2 - sqrt(2)) * t)
    holds = invertibility.holds and orthogonality.holds and complementary_size.holds
    return ProofConditions(
        invertibility=invertibility,
        orthogonality=orthogonality,
        complementary_size=complementary_size,
        lam=groups.lam(sigma),
        error_bound=groups.error_bound(len(active), sigma) if holds else None,
    )
