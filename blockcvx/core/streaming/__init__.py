"""Tall data, read chunk by chunk and reduced to an equivalent small problem."""

from .reduced import ReducedProblem, reduce_rows
from .rows import Rows, is_mapped, should_stream
from .summary import Summary

__all__ = [
    "ReducedProblem",
    "Rows",
    "Summary",
    "is_mapped",
    "reduce_rows",
    "should_stream",
]
