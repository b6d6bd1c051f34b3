"""A CVXPY function on blocks of one shape: its value, its dual norm, and whether it is a norm."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import cvxpy as cp
import numpy as np

from blockcvx._utils.arrays import Floats, Indices, as_dense
from blockcvx._utils.progress import track
from blockcvx._utils.rounding import power_of_two_above
from blockcvx.errors import InputError
from blockcvx.penalties import Penalty
from blockcvx.penalties.base import Shape

from . import _compat
from .conic import ConicProgram
from .rescaling import rescaled

# A unit ball this many times longer than it is typically wide counts as unbounded.
MAX_ELONGATION = 1e7
# The relative error allowed in a value: computed directly, or by a conic solve.
DIRECT_TOLERANCE = 1e-12
SOLVER_TOLERANCE = 1e-7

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
        self._evaluate = _evaluator(self.tree)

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
        with np.errstate(all="ignore"):
            value: object
            if self._auxiliary:
                value = self._least_value(block)
            elif self._evaluate is None:
                value = self.expression(cp.Constant(block)).value
            else:
                value = self._evaluate(block)
        number = np.asarray(value).item()
        return number if number == number else np.inf

    def _least_value(self, block: Floats) -> float:
        """The minimum over the auxiliary variables, by a conic solve."""
        size = float(power_of_two_above(np.abs(block).max()))
        cost = rescaled(self.expression(cp.Constant(block)), own_unit=size)
        problem = cp.Problem(cp.Minimize(cost.expression))
        error = ConicProgram(problem).solve()
        return cost.unit * (problem.solution.opt_val + error) if error < np.inf else np.inf

    @cached_property
    def is_finite(self) -> bool:
        """Whether the function seems to put no constraint on a block."""
        points = (self.probes[0], np.abs(self.probes[0]), -np.abs(self.probes[0]))
        return all(self.value(scale * point) < np.inf for point in points for scale in (1, 64))

    @cached_property
    def is_homogeneous(self) -> bool:
        """Whether f(cB) = |c|·f(B). For a convex f, f(cB)/c is monotone, so extremes tell most."""
        is_direct = not self._auxiliary and self._evaluate is not None
        tolerance = (DIRECT_TOLERANCE if is_direct else SOLVER_TOLERANCE) * self.unit
        if not self.is_finite or not abs(self.value(np.zeros(self.shape))) <= tolerance:
            return False
        for block in self.probes:
            value = self.value(block)
            for exponent in (0, -3, 3, -12, 12, -40, 40):
                scaled = self.value(-block * 2.0**exponent) / 2.0**exponent
                # High powers overflow, but an infinite indicator is meant.
                overflowed = abs(exponent) > 8 and scaled in (0, np.inf) and self._evaluate
                if not overflowed and not abs(scaled - value) <= tolerance:
                    return False
        return True

    @cached_property
    def _unit_ball(self) -> tuple[ConicProgram, Indices]:
        """A linear objective over the unit ball, and where the block's entries are in its x."""
        # Distinct costs show where canonicalisation has put each entry.
        labels = np.arange(1.0, self.block.size + 1).reshape(self.shape)
        objective = cp.Minimize(cp.sum(cp.multiply(labels, self.block)))
        program = ConicProgram(cp.Problem(objective, [self.tree / self.unit <= 1]))
        return program, np.argsort(program.data["c"])[-self.block.size :]

    def dual_norms(self, stack: Floats) -> tuple[Floats, Floats]:
        """The most that ⟨S, B⟩ can be where f(B) ≤ 1, for each S, and the solver's error in it."""
        program, positions = self._unit_ball
        results = np.zeros((2, len(stack)))
        maxima = np.abs(stack).max(axis=(1, 2))
        for b in track(maxima.nonzero()[0], "Dual norms", int(np.count_nonzero(maxima))):
            cost = np.zeros(len(program.data["c"]))
            cost[positions] = -stack[b].ravel() / maxima[b]
            results[:, b] = np.abs(program.minimum(cost)) * (maxima[b] / self.unit)
        return results[0], results[1]

    @cached_property
    def is_definite(self) -> bool:
        """Whether only zero has the value zero: otherwise almost every dual norm is infinite."""
        norms, errors = self.dual_norms(self.probes[:2])
        return bool(((norms * self.unit < MAX_ELONGATION) & (errors < 1e-3 * norms)).all())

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


def _evaluator(node: _compat.Node) -> Callable[[Floats], Floats] | None:
    """The tree as nested calls of its atoms, which is quicker than `.value` and safe in threads.

    None if it holds something other than atoms, such as an indicator.
    """
    if isinstance(node, cp.Variable):
        return lambda block: block
    if isinstance(node, cp.Expression) and not node.variables():
        constant: Any = node.value  # a number, an array or a sparse matrix
        return lambda block: constant
    if (function := _compat.numeric_function(node)) is None:
        return None
    arguments = []
    for argument in _compat.arguments_of(node):
        if (evaluate := _evaluator(argument)) is None:
            return None
        arguments.append(evaluate)
    return lambda block: function([evaluate(block) for evaluate in arguments])


def _fingerprint(node: _compat.Node) -> bytes:
    """The numbers in one node, without those in its arguments."""
    if isinstance(node, cp.Constant | cp.Parameter):
        return np.asarray(as_dense(node.value)).tobytes()
    return repr((type(node), _compat.settings_of(node))).encode()
