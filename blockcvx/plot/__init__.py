"""Plots of results. Each takes matplotlib axes, or makes them, and returns them."""

from .canvas import save
from .curves import path, validation, window
from .enclosures import witness
from .matrices import graph, theta

__all__ = ["graph", "path", "save", "theta", "validation", "window", "witness"]
