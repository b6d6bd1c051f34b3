"""The losses, one file each."""

from .squared import Squared

__all__ = ["Squared"]
