"""A Newton step on the pattern in extended precision throughout, for `refinement`. Not trusted.

A step in doubles stalls where columns are nearly dependent, or where two kinks of the penalty lie
within rounding of each other. This one is dense and slow, and so is for small problems only.
"""

from collections.abc import Callable

import numpy as np
from flint import arb, arb_mat, ctx

from blockcvx._utils.arrays import Floats, Objects

from . import verifier

MAX_UNKNOWNS = 150
MAX_KINKS = 6  # that one step follows
ALMOST_ONE = 1 - 2.0**-40  # a step that still descends at this length is taken whole

midpoints = np.frompyfunc(lambda number: arb(number).mid(), 1, 1)


class PreciseStep:
    """Steps for min loss(Θ) + penalty(Θ), on arrays that are shaped like Θ.

    Args:
        hessian_times: the product with the loss's Hessian G.
        prox: that of the penalty, times `prox_steps`, one for each entry, and its last argument.
        penalty: its value, or None outside its domain.
    """

    def __init__(
        self,
        hessian_times: Callable[[Objects], Objects],
        prox: Callable[[Objects, arb], Objects],
        prox_steps: Floats,
        penalty: Callable[[Objects], arb | None],
    ) -> None:
        self._prox = prox
        self._penalty = penalty
        self._steps = prox_steps.reshape(-1, 1).astype(object)
        self._identity = midpoints(np.eye(prox_steps.size))
        self._units = self._identity.reshape(-1, *prox_steps.shape)
        self._hessian = _columns([hessian_times(unit) for unit in self._units])

    def take(
        self, point: Objects, theta: Objects, negative_gradient: Objects, kkt_residual: Objects
    ) -> Objects:
        """The next iterate after `theta` = prox(`point`), at which the other two are given."""
        shrink = arb(1)
        for _ in range(MAX_KINKS):
            step = self._newton_step(point, theta, kkt_residual, shrink)
            curved = (self._hessian @ step.ravel()).reshape(step.shape)
            slope, curvature = (negative_gradient * step).sum(), (curved * step).sum()
            length = self._best_length(theta, step, slope, curvature)
            point = midpoints(theta + length * step)
            if length > 0.5:
                break
            # It has met a kink, which a gradient step would leave again. A very short prox step
            # with no gradient stays on that face, and so the next Newton step goes along it.
            shrink = arb(2) ** (-ctx.prec // 8)
            theta = self._prox(point, shrink)
            negative_gradient = midpoints(negative_gradient - length * curved)
            steps = self._steps.reshape(theta.shape) * shrink
            kkt_residual = negative_gradient - (point - theta) / steps
        return point

    def _newton_step(
        self, point: Objects, theta: Objects, kkt_residual: Objects, shrink: arb
    ) -> Objects:
        """Solve (I − J(I − sG))·step = Js·`kkt_residual`, for the prox's steps s and Jacobian J."""
        steps = self._steps * shrink
        h = (midpoints(np.abs(point)).max() * arb(2) ** (-ctx.prec // 2)).mid()
        moved = [self._prox(midpoints(point + h * unit), shrink) - theta for unit in self._units]
        jacobian = verifier.to_matrix(_columns(moved) / h)
        # Along dependent columns the damped step is very long, and the line search ends it.
        kept = self._identity * (1 - arb(2) ** (-ctx.prec // 3)) - steps * self._hessian
        system = verifier.to_matrix(self._identity) - jacobian * verifier.to_matrix(kept)
        right = jacobian * verifier.to_matrix(steps * kkt_residual.reshape(-1, 1))
        step = verifier.to_array(arb_mat.solve(system, right, nonstop=True, algorithm="approx"))
        if not verifier.is_finite(step.sum()):
            raise np.linalg.LinAlgError("the Newton system is singular")
        return midpoints(step).reshape(theta.shape)

    def _best_length(self, theta: Objects, step: Objects, slope: arb, curvature: arb) -> arb:
        """By bisection on the derivative of the objective, which is convex along the step."""
        h = arb(2) ** (-ctx.prec // 2)

        def descends(length: arb) -> bool:
            here, further = (
                self._penalty(midpoints(theta + a * step)) for a in (length, length + h)
            )
            if here is None or further is None:
                return False
            return bool(((further - here) / h - slope + length * curvature).mid() < 0)

        low, high = arb(0), arb(1)
        if descends(arb(ALMOST_ONE)):
            return high
        for _ in range(ctx.prec // 2):
            middle = (low + high) / 2
            low, high = (middle, high) if descends(middle) else (low, middle)
        return high


def _columns(arrays: list[Objects]) -> Objects:
    return midpoints(np.column_stack([array.ravel() for array in arrays]))
