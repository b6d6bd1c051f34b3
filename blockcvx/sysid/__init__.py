"""Identify a network of linear subsystems, x⁺ = Ax + Bu + c + w, from its trajectories."""

from .estimation import identify
from .result import Identification
from .systems import (
    System,
    consensus_network,
    mass_spring_chain,
    precision_recall,
    swing_network,
    uneven_ring,
)

__all__ = [
    "Identification",
    "System",
    "consensus_network",
    "identify",
    "mass_spring_chain",
    "precision_recall",
    "swing_network",
    "uneven_ring",
]
