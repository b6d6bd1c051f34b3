"""The three conditions behind the group lasso bound, on one signal and one draw of noise."""

from dataclasses import dataclass
from math import inf, sqrt
from typing import Any, NamedTuple

import numpy as np

from blockcvx._utils.arrays import Floats
from blockcvx._utils.records import Record
from blockcvx._utils.text import printable
from blockcvx._utils.validation import as_real_array, require_finite
from blockcvx.arguments.labelled import pair_rows
from blockcvx.errors import InputError

from .gram import Gram
from .group_lasso import Groups
from .setting import as_setting, as_sigma


class Condition(NamedTuple):
    """One inequality, `value` ≤ `limit`."""

    value: float
    limit: float

    @property
    def holds(self) -> bool:
        return self.value <= self.limit


@dataclass(frozen=True, repr=False)
class ProofConditions(Record):
    """If all three hold, the group lasso at `lam` has ‖Xβ − Xβ̂‖² ≤ `error_bound`; else it is None.

    I is the support, z the noise, and t = σ√(2m·log(pm)).

    Attributes:
        invertibility: ‖(X_IᵀX_I)⁻¹‖₂ ≤ 2.
        orthogonality: no group of Xᵀz is longer than √2·t.
        complementary_size: with H = X_IᶜᵀX_I(X_IᵀX_I)⁻¹, the longest group of 2t·H·sign(β_I) and
            that of H·X_Iᵀz add up to at most (2 − √2)·t.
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


def proof_conditions(X: Any, blocks: Any, beta: Any, noise: Any, sigma: float) -> ProofConditions:
    """Test the three conditions for y = X·beta + noise, with X as it is given.

    For multiple measurement vectors, `beta` and `noise` have a column per response.
    """
    X, noise = pair_rows({"X": X, "noise": noise})
    z, sigma = as_real_array("noise", noise.values), as_sigma(sigma)
    setting = as_setting(X, blocks, z.shape[1] if z.ndim == 2 and z.size else 1)
    if z.shape not in (setting.Y.shape, setting.Y.shape[:1]):
        raise InputError(f"noise has shape {z.shape}: pass {len(setting.Y)} rows, as X has")
    require_finite("noise", z)
    groups, rows, beta = Groups.of(setting), setting.blocks.row_axis, setting.as_theta(beta, "beta")

    def lengths(matrix: Floats) -> Floats:
        return rows.per_block(np.linalg.matrix_norm, matrix)

    sizes, t = lengths(beta), groups.noise_scale(sigma)
    active = np.flatnonzero(sizes)
    members, products = rows.members(active), setting.X.T @ z.reshape(setting.Y.shape)
    inverse_norm = size = inf
    if (regression := Gram(setting.X).regress_on(members)) is not None:
        inverse, H = regression
        inverse_norm = float(np.linalg.eigvalsh(inverse).max(initial=0)) / groups.n_samples
        signs = beta[members] / sizes[rows.owner[members], None]
        terms = 2 * t * signs, products[members]
        size = sum(float(lengths(H @ term)[sizes == 0].max(initial=0)) for term in terms)
    conditions = (
        Condition(inverse_norm, 2.0),
        Condition(float(lengths(products).max()), sqrt(2) * t),
        Condition(size, (2 - sqrt(2)) * t),
    )
    bound = groups.error_bound(len(active), sigma) if all(c.holds for c in conditions) else None
    return ProofConditions(*conditions, groups.lam(sigma), bound)
