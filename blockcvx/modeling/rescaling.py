"""Rewrite a CVXPY expression so that every part of it has values of order one.

CVXPY gives each non-linear atom a variable and a cone. For sum_squares(1e6·x) that cone holds 1e12
beside 1, which no conic solver resolves, while 1e12·sum_squares(x) only changes the objective. So
factors are moved out through each atom whose degree of homogeneity is known.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse

from blockcvx._utils.rounding import power_of_two_above

from . import _compat
from ._compat import Node


class Scaled(NamedTuple):
    """`unit` times `expression`. A unit of 0 marks a zero or an indicator, which any unit suits."""

    expression: Any  # a `Node`, which is a constraint only inside an indicator
    unit: float

    def in_unit(self, unit: float) -> cp.Expression:
        return self.expression if self.unit in (0, unit) else self.unit / unit * self.expression


def rescaled(
    expression: cp.Expression, own_unit: float, shared: cp.Variable | None = None
) -> Scaled:
    """The same function as a number times an expression of order one.

    Args:
        own_unit: the likely size of the variables that are minimised over within `expression`.
            They are measured in this unit afterwards.
        shared: a variable of order one that is used outside `expression`, and keeps its meaning.
    """
    if not _can_be_rebuilt(expression):
        return Scaled(expression, 1.0)
    done: dict[int, Scaled] = {}  # by identity, so that a part used twice is modelled once

    def visit(node: Node) -> Scaled:
        if id(node) not in done:
            if isinstance(node, cp.Variable):
                keeps_unit = node is shared or node.bounds is not None
                done[id(node)] = Scaled(node, 1.0 if keeps_unit else own_unit)
            elif isinstance(node, cp.Expression) and not node.variables():
                done[id(node)] = _constant(node)
            else:
                arguments = [visit(argument) for argument in _compat.arguments_of(node)]
                done[id(node)] = _rebuilt(node, arguments)
        return done[id(node)]

    result = visit(expression)
    # A matrix that was only declared semidefinite loses that mark when it is scaled.
    if not result.expression.is_convex():
        return Scaled(expression, 1.0)
    return Scaled(result.expression, result.unit or 1.0)


def _can_be_rebuilt(node: Node) -> bool:
    if isinstance(node, cp.Variable | cp.Constant | cp.Parameter):
        return True
    return _compat.is_rebuildable(node) and all(map(_can_be_rebuilt, _compat.arguments_of(node)))


def _constant(node: cp.Expression) -> Scaled:
    value: Any = node.value  # a number, an array or a sparse matrix
    largest = abs(value).max() if sparse.issparse(value) else np.max(np.abs(value))
    if not 0 < largest < np.inf:
        return Scaled(node, 0.0 if largest == 0 else 1.0)
    unit = float(power_of_two_above(largest))
    return Scaled(cp.Constant(value / unit), unit)


def _rebuilt(node: Node, arguments: Sequence[Scaled]) -> Scaled:
    """The atom or constraint `node`, on rescaled arguments."""
    expressions = [argument.expression for argument in arguments]
    units = [argument.unit for argument in arguments]
    if isinstance(node, cp.transforms.indicator):
        return Scaled(_compat.with_arguments(node, expressions), 0.0)
    if _compat.has_degree_one(node):
        return _in_common_unit(node, arguments, max(units))
    if (threshold := _compat.huber_threshold(node)) is not None and units[0]:
        return Scaled(cp.huber(expressions[0], threshold / units[0]), units[0] ** 2)
    if (degrees := _compat.degrees_of(node)) is not None:
        powers = (unit**degree if unit else 0 for unit, degree in zip(units, degrees, strict=True))
        return Scaled(_compat.with_arguments(node, expressions), math.prod(powers))
    return _in_common_unit(node, arguments, 1.0)


def _in_common_unit(node: Node, arguments: Sequence[Scaled], unit: float) -> Scaled:
    expressions = [argument.in_unit(unit) for argument in arguments]
    return Scaled(_compat.with_arguments(node, expressions), unit)
