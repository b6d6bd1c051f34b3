"""The evidence that a solver stopped early: a textbook method passes through Θ on its way.

That descent from Θ lowers its residual is no evidence, as it does so from any wrong Θ.
"""

from collections.abc import Iterator
from functools import partial
from itertools import islice

import numpy as np

from blockcvx._utils.arrays import Floats, Indices
from blockcvx.core.block_column import as_matrix
from blockcvx.core.partition import Axis

from .causes import CHANCE, Cause, Diagnosis
from .optimality import OptimalityTest

NEAR = 0.1  # of Θ's distance from the solution, or from the start if that is less
NEAR_WITH_RIVAL = 1e-3
PAST = 0.1  # an iterate this much nearer to the solution than Θ has gone past it
ASTRAY = 3  # times the start's distance from the solution: no descent goes so far
AT_REST = 1e-6  # a step this small beside Θ's error has reached another of many solutions
POWER_STEPS = 30
# These bound the cost.
MOST_ITERATIONS = 500
LEAST_ITERATIONS = 20
MOST_PRODUCT_ENTRIES = 10**8
COLUMN_OVERHEAD = 150_000  # as so many entries, for a gradient beyond least squares
MOST_EPOCHS = 1000
MOST_DESCENT_COST = 2e8  # counted nanoseconds
MOST_BLOCK_UPDATES = 10_000
MOST_SWEPT_ROWS = 500


def as_stopped_early(
    test: OptimalityTest, warm_start: Floats | None, has_rival: bool
) -> Diagnosis | None:
    """The diagnosis if Θ is near an iterate, from zero or from the previous point of a path.

    Args:
        has_rival: whether something else fits Θ, if only by chance. Then it must be nearer.
    """
    answer = test.answer
    if answer.is_infinite or test.problem.penalty.scalar_prox is None:
        return None
    n_conditions = np.count_nonzero(answer.theta[answer.entries_of(answer.support)]) - 1
    near = (
        min(NEAR_WITH_RIVAL if has_rival else NEAR, CHANCE ** (1 / n_conditions))
        if n_conditions
        else 0.0
    )
    starts = {"zero": np.zeros(answer.theta.shape)}
    if warm_start is not None and warm_start.any():
        starts = {"the previous point": answer.design.from_user_units(warm_start), **starts}
    with np.errstate(all="ignore"):
        replay = _Replay(test)
        for origin, start in starts.items():
            for method, iterates in replay.methods(start):
                if (k := _passes_through(test, start, iterates, near)) is not None:
                    hint = (
                        f"The solver stopped early: {method} from {origin} passes through Θ at "
                        f"about iteration {k}. Allow more iterations, or tighten its tolerance, "
                        "which may be absolute."
                    )
                    return Diagnosis((hint,), Cause.STOPPED_EARLY)
    return None


def _passes_through(
    test: OptimalityTest, start: Floats, iterates: Iterator[Floats], near: float
) -> int | None:
    """The first iteration whose step comes `near` to Θ. Between iterates lie shorter steps."""
    norms = test.answer.column_norms
    theta, solution = test.answer.scaled * norms, test.reference.scaled * norms
    before = start * norms
    error = np.linalg.norm(theta - solution)
    radius = near * min(error, np.linalg.norm(theta - before))
    farthest = ASTRAY * np.linalg.norm(before - solution)
    if not error < farthest:
        return None
    for k, iterate in enumerate(iterates, 1):
        step = iterate * norms - before
        share = np.clip(np.vdot(theta - before, step) / np.vdot(step, step), 0, 1)
        if np.linalg.norm(before + share * step - theta) < radius:
            return k
        before = before + step
        is_on_the_way = PAST * error < np.linalg.norm(before - solution) < farthest
        if not is_on_the_way or np.linalg.norm(step) < AT_REST * error:
            break
    return None


class _Replay:
    """Textbook methods on one problem, in the units of its design."""

    def __init__(self, test: OptimalityTest) -> None:
        from blockcvx.solvers.prox import compiling, kernels

        penalty = test.problem.penalty
        scalar_prox = compiling.compiled_prox(penalty.scalar_prox)
        self._prox_blocks = partial(kernels.prox_blocks, scalar_prox, penalty.prox_parameters)
        self._test = test
        self._problem = test.problem
        self._lipschitz = self._curvature(np.zeros(test.problem.theta_shape))
        if not test.problem.loss.is_quadratic:
            self._lipschitz = max(self._lipschitz, self._curvature(test.reference.scaled))

    def methods(self, start: Floats) -> Iterator[tuple[str, Iterator[Floats]]]:
        """Each method's name, and as many of its iterates as are affordable."""
        if self._problem.is_least_squares:
            swept = self._swept_blocks(start)
            yield "coordinate descent", self._coordinate_descent(start, swept)
            axis = self._problem.blocks.row_axis
            if axis.largest > 1 and axis.sizes[swept].sum() <= MOST_SWEPT_ROWS:
                yield "block proximal gradient", self._block_steps(start, swept)
        entries = max(self._problem.X.size * start.shape[1], 1)
        if not self._problem.is_least_squares:
            entries += COLUMN_OVERHEAD * self._problem.blocks.shape[1]
        affordable = MOST_PRODUCT_ENTRIES // entries
        most = min(max(affordable, LEAST_ITERATIONS), MOST_ITERATIONS)
        for name, is_accelerated in (("proximal gradient", False), ("FISTA", True)):
            yield name, islice(self._proximal_gradient(start, is_accelerated), most)

    def _prox(self, axis: Axis, points: Floats, thresholds: Floats) -> Floats:
        out = np.empty(points.shape)
        self._prox_blocks(axis.starts, thresholds, points.shape[1], points.ravel(), out.ravel())
        return out

    def _negative_gradient(self, theta: Floats) -> Floats:
        form = self._problem.solver_form
        return form.negative_gradient(form.design.to_user_units(theta))

    def _curvature(self, theta: Floats) -> np.floating:
        """The largest eigenvalue of the loss's Hessian, by power iteration on differences."""
        length = 1e-3 * np.linalg.norm(self._test.reference.scaled)
        at_theta = self._negative_gradient(theta)
        change = np.random.default_rng(0).standard_normal(theta.shape)
        for _ in range(POWER_STEPS):
            direction = change * (length / np.linalg.norm(change))
            change = at_theta - self._negative_gradient(theta + direction)
        return np.linalg.norm(change) / length

    def _proximal_gradient(self, theta: Floats, is_accelerated: bool) -> Iterator[Floats]:
        blocks = self._problem.blocks
        rows = blocks.row_axis.members(np.arange(blocks.shape[0]))
        places = [np.ix_(rows, blocks.col_axis.block(j)) for j in range(blocks.shape[1])]
        thresholds = self._test.lam / self._lipschitz * self._problem.weights.T.copy()
        is_forbidden = self._test.answer.entries_of(np.isinf(self._problem.weights))
        point, t = theta, 1.0
        while True:
            stepped = point + self._negative_gradient(point) / self._lipschitz
            for place, column_thresholds in zip(places, thresholds, strict=True):
                stepped[place] = self._prox(blocks.row_axis, stepped[place], column_thresholds)
            stepped[is_forbidden] = 0
            yield stepped
            next_t = (1 + np.sqrt(1 + 4 * t**2)) / 2 if is_accelerated else 1.0
            point = stepped + (t - 1) / next_t * (stepped - theta)
            theta, t = stepped, next_t

    def _swept_blocks(self, start: Floats) -> Indices:
        """The block rows in use, and then those likeliest to enter, up to a limit."""
        test, blocks = self._test, self._problem.blocks
        is_used = test.answer.support | test.reference.support | blocks.support_of(start)
        likelihood = np.where(is_used, np.inf, test.reference.dual_norms).max(axis=1)
        ranked = np.argsort(-likelihood)
        fits = blocks.row_axis.sizes[ranked].cumsum() <= MOST_SWEPT_ROWS
        return np.sort(ranked[fits | np.isinf(likelihood[ranked])])

    def _coordinate_descent(self, theta: Floats, swept: Indices) -> Iterator[Floats]:
        """Our own epochs, one to a call so that they are not extrapolated."""
        from blockcvx.solvers.prox.kernel_arguments import Stopping
        from blockcvx.solvers.prox.working_set import WorkingSet

        sets = []
        for column in self._problem.preprocessed.block_columns():
            sets.append(working := WorkingSet(column))
            if len(blocks := swept[column.inverse_weights[swept] > 0]):
                working.add(blocks)
                working.theta[:] = theta[np.ix_(working.rows, column.responses)]
        one_epoch = Stopping(strict_goal=0.0, loose_goal=0.0, strict_epochs=1, max_epochs=1)
        affordable = int(MOST_DESCENT_COST / sum(working.epoch_cost for working in sets))
        for _ in range(min(max(affordable, LEAST_ITERATIONS), MOST_EPOCHS)):
            for working in (working for working in sets if len(working.blocks)):
                working.descend(
                    working.column.thresholds(self._test.lam, working.blocks), one_epoch
                )
            yield as_matrix([w.column.complete(w.fit()) for w in sets], self._problem.blocks)

    def _block_steps(self, theta: Floats, swept: Indices) -> Iterator[Floats]:
        """One prox-gradient step on each block in turn, where our own epochs take several."""
        test, problem = self._test, self._problem
        design, axis = problem.preprocessed.design, problem.blocks.row_axis
        rows = axis.members(swept)
        gram = design.correlate(design.dense_columns(rows))[rows] / design.n_samples
        updates = []
        for i, first in zip(swept, axis.select(swept).starts, strict=False):
            span = slice(first, first + axis.sizes[i])
            if (curvature := np.linalg.eigvalsh(gram[span, span])[-1]) > 0:
                for j in np.flatnonzero(np.isfinite(problem.weights[i])):
                    threshold = test.lam * problem.weights[i, j : j + 1] / curvature
                    cols = problem.blocks.col_axis.block(j)
                    updates.append((span, cols, Axis(axis.sizes[[i]]), curvature, threshold))
        values, gradient = theta[rows], self._negative_gradient(theta)[rows]
        for _ in range(min(MOST_BLOCK_UPDATES // (len(updates) or 1), MOST_ITERATIONS)):
            for span, cols, block, curvature, threshold in updates:
                old = values[span, cols]
                new = self._prox(block, old + gradient[span, cols] / curvature, threshold)
                gradient[:, cols] -= gram[:, span] @ (new - old)
                values[span, cols] = new
            theta = theta.copy()
            theta[rows] = values
            yield theta
