"""A CVXPY function on blocks of one shape: its value, its cone program, and its kind."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import cvxpy as cp
import numpy as np

from blockcvx._utils.arrays import Floats, as_dense
from blockcvx.errors import InputError
from blockcvx.penalties import Penalty
from blockcvx.penalties.base import Shape

from . import _compat
from .conic import ConicForm, ConicProgram, solve_conic
from .derivative import derivative_at_zero
from .symmetry import ignores_order
from .unit_ball import UnitBall

# The relative error allowed in a value: computed directly, or by a conic solve.
DIRECT_TOLERANCE = 1e-12
SOLVER_TOLERANCE = 1e-7
# An indicator's constraint may be off by this share of its terms. CVXPY's allowance is absolute.
FEASIBILITY_TOLERANCE = 1e-6
TRACE = 1e-10  # of a block's largest entry

# A convex scalar as a function of one block, both in CVXPY.
BlockExpression = Callable[[cp.Expression], cp.Expression]


class BlockForm:
    """`expression` on blocks of `shape`. Any variables that it creates are minimised over.

    Attributes:
        block: a variable of that shape.
        tree: the expression of `block`.
    """

    def __init__(self, expression: BlockExpression, shape: Shape) -> None:
        self.expression = expression
        self.shape = shape
        self.block = cp.Variable(shape, name="block")
        self.tree = self._checked_tree()
        self._auxiliary = [v for v in self.tree.variables() if v is not self.block]
        if self._auxiliary and self._reuses_a_variable():
            raise InputError(
                "expression uses a variable from outside, which all blocks would share: create "
                "it inside the function, or write your own model with block_norm"
            )
        # An atom's value ignores its domain, as x³ does for x < 0.
        domain = list(_domain(self.tree))
        self._with_domain = self.tree + cp.transforms.indicator(domain) if domain else self.tree
        self._evaluate = _evaluator(self._with_domain)
        self._has_indicator = _has_indicator(self._with_domain)

    def _reuses_a_variable(self) -> bool:
        """Whether a second call of the expression has a variable of the first, besides `block`."""
        again = {v.id for v in self.expression(self.block).variables()}
        return any(v.id in again for v in self._auxiliary)

    def _checked_tree(self) -> cp.Expression:
        where = f"on a {self.shape[0]}×{self.shape[1]} block"
        try:
            tree = self.expression(self.block)
        except Exception as error:
            raise InputError(
                f"expression fails {where} ({type(error).__name__}: {error}): it is given a 2-D "
                "CVXPY expression, so build it from cvxpy's functions"
            ) from error
        if not isinstance(tree, cp.Expression) or tree.size != 1 or tree.is_complex():
            raise InputError(f"expression gives {tree!r} {where}: return one real CVXPY scalar")
        if not tree.is_convex():
            raise InputError(
                f"expression is not convex by CVXPY's DCP rules {where}: {tree} has "
                f"{tree.curvature.lower()} curvature. Rewrite it with convex atoms, or approach "
                "a non-convex penalty by reweighting a convex one"
            )
        if any(parameter.value is None for parameter in tree.parameters()):
            raise InputError("expression has a parameter without a value: set its .value")
        return cp.sum(tree) if tree.shape else tree

    @cached_property
    def probes(self) -> Floats:
        """A few test blocks of Frobenius norm one, of no special structure."""
        stack = np.random.default_rng(0).standard_normal((3, *self.shape))
        return stack / np.linalg.norm(stack, axis=(1, 2), keepdims=True)

    @cached_property
    def unit(self) -> float:
        """The typical value on a block of Frobenius norm one, for a homogeneous function."""
        values = np.array([self.value(b) for b in (*self.probes, np.abs(self.probes[0]))])
        return float(values[np.isfinite(values)].max(initial=0.0)) or 1.0

    def fingerprint(self) -> bytes:
        """Bytes that change when a number that the expression reads from outside has changed."""
        return b"".join(map(_fingerprint, _nodes(self.expression(self.block))))

    def value(self, block: Floats) -> float:
        """The function at one block; infinite outside its domain."""
        return self._value_and_error(block)[0]

    def _value_and_error(self, block: Floats) -> tuple[float, float]:
        if not self._auxiliary:
            value = self._direct_value(block)
            if not np.isfinite(value):  # a solver may end just outside the domain
                is_trace = np.abs(block) <= TRACE * np.abs(block).max()
                value = self._direct_value(np.where(is_trace, 0.0, (1 - TRACE) * block))
            if not np.isnan(value):  # as 0/0 is, where the cone program has a limit
                return value, 0.0
        found = solve_conic(self.conic_form.with_fixed(block.ravel()))
        return (
            (found.objective + found.error, 2 * found.error) if found.is_solved else (np.inf, 0.0)
        )

    def _direct_value(self, block: Floats) -> float:
        with np.errstate(all="ignore"):
            value: object
            if self._evaluate is None:
                value = self.expression(cp.Constant(block)).value
            else:
                value = self._evaluate(block)
        return np.asarray(value).item()

    @cached_property
    def at_zero(self) -> tuple[float, float]:
        """f(0), and the error in it if that takes a solve."""
        return (0.0, 0.0) if self.is_homogeneous else self._value_and_error(np.zeros(self.shape))

    @cached_property
    def conic_form(self) -> ConicForm:
        """The function as a cone program, whose first variables are the block's rows in turn."""
        return self._compiled(self.tree)

    def _compiled(self, cost: cp.Expression) -> ConicForm:
        # The block must be a variable of the program even if the function ignores it.
        program = ConicProgram(cp.Problem(cp.Minimize(cost + 0 * cp.sum(self.block))))
        return program.form.with_first(program.columns_of(self.block).ravel())[0]

    @cached_property
    def is_finite(self) -> bool:
        """Whether the function seems to put no constraint on a block."""
        points = (self.probes[0], np.abs(self.probes[0]), -np.abs(self.probes[0]))
        if not self._has_indicator:  # an infinite value is an overflow
            return True
        return all(self.value(scale * point) < np.inf for point in points for scale in (1, 64))

    @cached_property
    def is_homogeneous(self) -> bool:
        """Whether f(cB) = |c|·f(B). For a convex f, f(cB)/c is monotone, so extremes tell most."""
        is_direct = not self._auxiliary and self._evaluate is not None
        tolerance = (DIRECT_TOLERANCE if is_direct else SOLVER_TOLERANCE) * self.unit
        if self.conic_form.P.nnz or self.conic_form.b.any():  # in some units no trial would notice
            return False
        if not self.is_finite or not abs(self.value(np.zeros(self.shape))) <= tolerance:
            return False
        for block in self.probes:
            value = self.value(block)
            for exponent in (0, -3, 3, -12, 12, -40, 40):
                scaled = self.value(-block * 2.0**exponent) / 2.0**exponent
                # High powers overflow, but an infinite indicator is meant.
                overflowed = abs(exponent) > 8 and scaled in (0, np.inf) and not self._has_indicator
                if not overflowed and not abs(scaled - value) <= tolerance:
                    return False
        return True

    @cached_property
    def unit_ball(self) -> UnitBall | None:
        """That of the derivative at zero, h(B) = lim (f(tB) − f(0))/t, which is f for a norm.

        None unless h is positive off zero: then no threshold is sure to make a block zero.
        """
        if (gauge := self._gauge) is None:
            return None
        form = self.conic_form if gauge is self.tree else self._compiled(gauge)
        if form.b.any():  # a variable has bounds of its own
            return None
        ball = UnitBall(form, self.shape)
        return ball if ball.is_bounded(self.probes[:2]) else None

    @cached_property
    def _gauge(self) -> cp.Expression | None:
        """h. Without constants the function is h plus squares, which a ball leaves out."""
        return derivative_at_zero(self._with_domain) if self.conic_form.b.any() else self.tree

    @property
    def treats_entries_alike(self) -> bool:
        """Whether a single entry is known to have the same dual norm wherever it stands."""
        return self._gauge is not None and ignores_order(self._gauge, self.block)

    def dual_norms(self, stack: Floats) -> tuple[Floats, Floats]:
        """The most that ⟨S, B⟩ can be in `unit_ball`, for each S, and the solver's error in it."""
        if self.unit_ball is None:
            return np.where(stack.any(axis=(1, 2)), np.inf, 0.0), np.zeros(len(stack))
        return self.unit_ball.dual_norms(stack)

    def has_induced_norm(self) -> bool:
        """Whether the tree holds what `cp.norm` makes of a matrix for p = 1 or "inf"."""
        return any(map(_compat.is_induced_norm, _nodes(self.tree)))


def form_of(penalty: Penalty, shape: Shape) -> BlockForm:
    """A penalty on blocks of one shape."""
    return penalty.cached_form(shape) or BlockForm(partial(block_expression, penalty), shape)


def block_expression(penalty: Penalty, block: cp.Expression) -> cp.Expression:
    """A penalty's `cvxpy_form` on one block."""
    n_rows, n_cols = block.shape
    flat = cp.reshape(block, (1, block.size), order="C")
    return penalty.cvxpy_form(cp, flat, (n_rows, n_cols))


def _nodes(node: _compat.Node) -> Iterator[_compat.Node]:
    """Every node of a tree, each before its arguments."""
    yield node
    for argument in _compat.arguments_of(node):
        yield from _nodes(argument)


def _has_indicator(node: _compat.Node) -> bool:
    return any(isinstance(part, cp.transforms.indicator) for part in _nodes(node))


def _domain(node: Any) -> Iterator[cp.Constraint]:
    """The constraints that a tree's atoms imply, less those that always hold."""
    if _has_indicator(node):  # which has no `domain` to read
        for argument in _compat.arguments_of(node):
            yield from _domain(argument)
    elif isinstance(node, cp.Expression):
        for constraint in node.domain:
            is_void = (
                isinstance(constraint, cp.constraints.Inequality) and constraint.expr.is_nonpos()
            )
            if constraint.variables() and not is_void:
                yield constraint


def _evaluator(node: _compat.Node) -> Callable[[Floats], Floats] | None:
    """The tree as nested calls of its atoms, which is quicker than `.value` and safe in threads.

    None if it holds something other than atoms and indicators, as `partial_optimize` makes.
    """
    if isinstance(node, cp.Variable):
        return lambda block: block
    if isinstance(node, cp.Expression) and not node.variables():
        constant: Any = node.value  # a number, an array or a sparse matrix
        return lambda block: constant
    function = _compat.numeric_function(node)
    if function is None and not isinstance(node, cp.Constraint | cp.transforms.indicator):
        return None
    arguments = []
    for argument in _compat.arguments_of(node):
        if (evaluate := _evaluator(argument)) is None:
            return None
        arguments.append(evaluate)
    if isinstance(node, cp.Constraint):
        return partial(_indicator_value, node, arguments)
    combine = function or (lambda of_constraints: np.asarray(sum(of_constraints)))
    return lambda block: combine([evaluate(block) for evaluate in arguments])


def _indicator_value(
    constraint: cp.Constraint, sides: list[Callable[[Floats], Floats]], block: Floats
) -> Floats:
    """Zero if the block meets the constraint, and otherwise infinity."""
    values = [side(block) for side in sides]
    # The terms of a side may cancel, but not on another block that is as large.
    other = np.abs(block).max() * np.cos(np.arange(block.size) ** 2).reshape(block.shape)
    size = max(np.abs(as_dense(side(point))).max() for side in sides for point in (block, other))
    is_met = _compat.violation(constraint, values) <= FEASIBILITY_TOLERANCE * size
    return np.array(0.0 if is_met else np.inf)


def _fingerprint(node: _compat.Node) -> bytes:
    """The numbers in one node, without those in its arguments."""
    if isinstance(node, cp.Constant | cp.Parameter):
        return np.asarray(as_dense(node.value)).tobytes()
    return repr((type(node), _compat.settings_of(node))).encode()
