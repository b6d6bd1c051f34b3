"""What the theorems promise for a design: constants, λ, sample sizes and error bounds.

Equation numbers are those of Fattahi and Sojoudi. The group lasso results are those of Duarte,
Bajwa and Calderbank. Where a printed statement is false, the corrected one is used.
"""

from .conditions import Condition, ProofConditions, proof_conditions
from .constants import ColumnConstants, DesignConstants, design_constants
from .geometry import Coherence, coherence
from .group_lasso import (
    GroupLassoGuarantee,
    group_lasso_guarantee,
    near_isometry_bound,
    random_group_signal,
)
from .guarantees import Guarantee, fixed_design_guarantee, random_design_guarantee
from .simulation import SimulatedLam, simulated_lam

__all__ = [
    "Coherence",
    "ColumnConstants",
    "Condition",
    "DesignConstants",
    "GroupLassoGuarantee",
    "Guarantee",
    "ProofConditions",
    "SimulatedLam",
    "coherence",
    "design_constants",
    "fixed_design_guarantee",
    "group_lasso_guarantee",
    "near_isometry_bound",
    "proof_conditions",
    "random_design_guarantee",
    "random_group_signal",
    "simulated_lam",
]
