"""Problems built backwards from their solution, which is thus known without a solver."""

from .construction import Planted, planted_problem

__all__ = ["Planted", "planted_problem"]
