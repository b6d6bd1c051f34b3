"""A CVXPY function on blocks of one shape: its value, its dual norm, and whether it is a norm."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.atom import Atom

from blockcvx._utils.arrays import Floats
from blockcvx._utils.progress import track
from blockcvx._utils.rounding import power_of_two_above
from blockcvx.errors import InputError
from blockcvx.penalties import Penalty

from .conic import ConicProgram
from .rescaling import rescaled

# A unit ball this many times longer than it is typically wide counts as unbounded.
MAX_ELONGATION = 1e7


class BlockForm:
    """`expression` on blocks of `shape`. Any variables that it creates are minimised over."""

    def __init__(self, expression: Callable[[Any], Any], shape: tuple[int, int]) -> None:
        self.expression, self.shape = expression, shape
        self.block = cp.Variable(shape, name="block")
        self.tree = self._checked_tree()
        self._others = [v for v in self.tree.variables() if v is not self.block]
        if self._others and {v.id for v in self._others} & {
            v.id for v in expression(self.block).variables()
        }:
            raise InputError(
                "expression uses a variable from outside, which all blocks would share: create "
                "it inside the function, or write your own model with block_norm"
            )
        self._evaluate = _evaluator(self.tree)

    def _checked_tree(self) -> Any:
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
        """A few blocks of length one, of no special structure."""
        stack = np.random.default_rng(0).standard_normal((3, *self.shape))
        return stack / np.linalg.norm(stack, axis=(1, 2), keepdims=True)

    @cached_property
    def unit(self) -> float:
        """The typical value on a block of length one, for a homogeneous function."""
        values = np.array([self.value(b) for b in (*self.probes, np.abs(self.probes[0]))])
        return float(values[np.isfinite(values)].max(initial=0.0)) or 1.0

    def fingerprint(self) -> bytes:
        """Changes when a number that the expression reads from outside has changed."""
        return b"".join(_numbers(self.expression(self.block)))

    def value(self, block: Floats) -> float:
        """Infinite outside the function's domain."""
        with np.errstate(all="ignore"):
            if self._others:
                value = self._least_value(block)
            elif self._evaluate is None:
                value = self.expression(cp.Constant(block)).value
            else:
                value = self._evaluate(block)
        value = np.asarray(value).item()
        return value if value == value else np.inf

    def _least_value(self, block: Floats) -> float:
        size = float(power_of_two_above(np.abs(block).max()))
        cost = rescaled(self.expression(cp.Constant(block)), own_unit=size)
        problem = cp.Problem(cp.Minimize(cost.expression))
        error = ConicProgram(problem).solve()
        return cost.unit * (problem.solution.opt_val + error) if error < np.inf else np.inf

    @cached_property
    def is_finite(self) -> bool:
        """Whether the function seems to put no constraint on a block."""
        sides = (self.probes[0], np.abs(self.probes[0]), -np.abs(self.probes[0]))
        return all(self.value(scale * side) < np.inf for side in sides for scale in (1, 64))

    @cached_property
    def is_homogeneous(self) -> bool:
        """Whether f(cB) = |c|·f(B). For a convex f, f(cB)/c is monotone, so extremes tell most."""
        tolerance = (1e-7 if self._others or self._evaluate is None else 1e-12) * self.unit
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
    def _ball(self) -> tuple[ConicProgram, Any]:
        """A linear objective over the unit ball, and the places of the block's entries in it."""
        marks = np.arange(1.0, self.block.size + 1).reshape(self.shape)
        objective = cp.Minimize(cp.sum(cp.multiply(marks, self.block)))
        program = ConicProgram(cp.Problem(objective, [self.tree / self.unit <= 1]))
        return program, np.argsort(program.data["c"])[-self.block.size :]

    def dual_norms(self, stack: Floats) -> tuple[Floats, Floats]:
        """The most that ⟨S, B⟩ can be where f(B) ≤ 1, for each S, and the solver's error in it."""
        (program, places), results = self._ball, np.zeros((2, len(stack)))
        peaks = np.abs(stack).max(axis=(1, 2))
        for b in track(peaks.nonzero()[0], "Dual norms", int(np.count_nonzero(peaks))):
            cost = np.zeros(len(program.data["c"]))
            cost[places] = -stack[b].ravel() / peaks[b]
            results[:, b] = np.abs(program.minimum(cost)) * (peaks[b] / self.unit)
        return results[0], results[1]

    @cached_property
    def is_definite(self) -> bool:
        """Whether only zero has the value zero: otherwise almost every dual norm is infinite."""
        norms, errors = self.dual_norms(self.probes[:2])
        return bool(((norms * self.unit < MAX_ELONGATION) & (errors < 1e-3 * norms)).all())

    def has_induced_norm(self) -> bool:
        """Whether the tree holds what `cp.norm` makes of a matrix for p = 1 or "inf"."""

        def search(node: Any) -> bool:
            if isinstance(node, cp.max) and isinstance(inner := node.args[0], cp.norm1):
                matrix = inner.args[0]
                return matrix.ndim == 2 and matrix.shape[1] > 1 and inner.axis is not None
            return any(map(search, node.args))

        return search(self.tree)


def form_of(penalty: Penalty, shape: tuple[int, int]) -> BlockForm:
    """A penalty's `cvxpy_form` on one block."""

    def expression(block: Any) -> Any:
        return penalty.cvxpy_form(cp, cp.reshape(block, (1, block.size), order="C"), shape)

    return penalty.cached_form(shape) or BlockForm(expression, shape)


def _evaluator(node: Any) -> Callable[[Floats], Any] | None:
    """The tree as nested calls of its atoms, which is quicker than `.value` and safe in threads."""
    if isinstance(node, cp.Variable):
        return lambda block: block
    if not node.variables():
        constant = node.value
        return lambda block: constant
    if not isinstance(node, Atom):
        return None
    arguments: list[Any] = [_evaluator(argument) for argument in node.args]
    if None in arguments:
        return None
    atom: Any = node
    return lambda block: atom.numeric([argument(block) for argument in arguments])


def _numbers(node: Any) -> list[bytes]:
    if isinstance(node, cp.Constant | cp.Parameter):
        value: Any = node.value
        return [np.asarray(value.toarray() if hasattr(value, "toarray") else value).tobytes()]
    settings = [s.value if isinstance(s, cp.Expression) else s for s in node.get_data() or ()]
    own = repr((type(node), settings if isinstance(node, Atom) else None)).encode()
    return [own, *(part for argument in node.args for part in _numbers(argument))]
