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
from cvxpy.atoms import Pnorm, QuadForm
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.atoms.affine.binary_operators import DivExpression, MulExpression
from cvxpy.atoms.affine.hstack import Hstack
from cvxpy.atoms.affine.vstack import Vstack
from cvxpy.atoms.atom import Atom
from cvxpy.constraints import Equality, Inequality
from cvxpy.constraints.constraint import Constraint
from cvxpy.transforms import indicator
from scipy import sparse

from blockcvx._utils.rounding import power_of_two_above

# Some atoms are made by functions, and their classes are not public.
_POWER: Any = type(cp.power(cp.Variable(), 3))
_HUBER = type(cp.huber(cp.Variable()))

# f(c·x, c·y, …) = c·f(x, y, …) for every c > 0.
_DEGREE_ONE = (
    *(AddExpression, Hstack, Vstack, Equality, Inequality),
    *(cp.abs, cp.maximum, cp.minimum, cp.max, cp.min, cp.sum_largest),
    *(Pnorm, cp.norm1, cp.norm_inf, cp.normNuc, cp.sigma_max),
)
# f(a·x, b·y) = aᵏ·bˡ·f(x, y), with these (k, l).
_DEGREES = {
    MulExpression: (1, 1),
    DivExpression: (1, -1),
    cp.quad_over_lin: (2, -1),
    QuadForm: (2, 1),
}


class Scaled(NamedTuple):
    """`unit` times `expression`. A unit of 0 marks a zero or an indicator, which any unit suits."""

    expression: Any
    unit: float

    def in_unit(self, unit: float) -> Any:
        return self.expression if self.unit in (0, unit) else self.unit / unit * self.expression


def rescaled(expression: Any, own_unit: float, shared: cp.Variable | None = None) -> Scaled:
    """The same function as a number times an expression of order one.

    Args:
        own_unit: the likely size of the variables that are minimised over within `expression`.
            They are measured in this unit afterwards.
        shared: a variable of order one that is used outside `expression`, and keeps its meaning.
    """
    if not _can_be_rebuilt(expression):
        return Scaled(expression, 1.0)
    done: dict[int, Scaled] = {}  # by identity, so that a part used twice is modelled once

    def visit(node: Any) -> Scaled:
        if id(node) not in done:
            if isinstance(node, cp.Variable):
                keeps_unit = node is shared or node.bounds is not None
                done[id(node)] = Scaled(node, 1.0 if keeps_unit else own_unit)
            elif isinstance(node, cp.Expression) and not node.variables():
                done[id(node)] = _constant(node)
            else:
                done[id(node)] = _rebuilt(node, [visit(argument) for argument in node.args])
        return done[id(node)]

    result = visit(expression)
    # A matrix that was only declared semidefinite loses that mark when it is scaled.
    if not result.expression.is_convex():
        return Scaled(expression, 1.0)
    return Scaled(result.expression, result.unit or 1.0)


def _can_be_rebuilt(node: Any) -> bool:
    """False for what `partial_optimize` makes, which holds a whole problem."""
    if isinstance(node, cp.Variable | cp.Constant | cp.Parameter):
        return True
    return isinstance(node, Atom | indicator | Constraint) and all(map(_can_be_rebuilt, node.args))


def _constant(node: Any) -> Scaled:
    value = node.value
    largest = abs(value).max() if sparse.issparse(value) else np.max(np.abs(value))
    if not 0 < largest < np.inf:
        return Scaled(node, 0.0 if largest == 0 else 1.0)
    unit = float(power_of_two_above(largest))
    return Scaled(cp.Constant(value / unit), unit)


def _rebuilt(node: Any, arguments: Sequence[Scaled]) -> Scaled:
    """The atom or constraint `node`, on rescaled arguments."""
    expressions = [argument.expression for argument in arguments]
    units = [argument.unit for argument in arguments]
    if isinstance(node, indicator):
        return Scaled(indicator(expressions, node.err_tol), 0.0)
    if isinstance(node, _DEGREE_ONE) or (isinstance(node, AffAtom) and len(arguments) == 1):
        unit = max(units)
        return Scaled(node.copy([argument.in_unit(unit) for argument in arguments]), unit)
    if isinstance(node, _HUBER) and units[0]:
        return Scaled(cp.huber(expressions[0], node.M.value / units[0]), units[0] ** 2)
    if (degrees := _degrees(node)) is not None:
        powers = (unit**degree if unit else 0 for unit, degree in zip(units, degrees, strict=True))
        return Scaled(node.copy(expressions), math.prod(powers))
    return Scaled(node.copy([argument.in_unit(1.0) for argument in arguments]), 1.0)


def _degrees(node: Any) -> tuple[float, ...] | None:
    """The degree of homogeneity in each argument, if the atom has one."""
    if isinstance(node, _POWER):
        return (float(node.p_used),)
    return next((degrees for kind, degrees in _DEGREES.items() if isinstance(node, kind)), None)
