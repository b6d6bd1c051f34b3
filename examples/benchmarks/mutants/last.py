"""The mutants that were written once the cases for those of `after` were fixed too."""

import numpy as np
from numba import njit
from parts import MAX_ITER, GroupLasso, descend, fista, mutant, sweep

import blockcvx as bc

MUTANTS = []


class Proximal(GroupLasso):
    """For penalties that have only a prox here. It is solved when a step no longer moves Θ."""

    def is_solved(self, theta):
        self.step = getattr(self, "step", None) or 1 / self.lipschitz()
        moved = self.prox(theta + self.step * self.correlation(theta), self.step)
        return np.abs(moved - theta).max() <= 1e-12 * np.abs(theta).max()

    def by_row(self):
        return self.thresholds.repeat(self.sizes)[:, None]


@mutant(MUTANTS, "The sparse-group prox shrinks the group before its entries", "sparse-group")
def sparse_group(problem, lam, *, bug):
    class SparseGroup(Proximal):
        def prox(self, point, step):
            def soft(matrix):
                return matrix - matrix.clip(-step / 2 * self.by_row(), step / 2 * self.by_row())

            shrink = super().prox
            return soft(shrink(point, step / 2)) if bug else shrink(soft(point), step / 2)

    return fista(SparseGroup.of(problem, lam))


@mutant(MUTANTS, "The non-negative prox clips after it shrinks", bc.Nonnegative(bc.L2()))
def nonnegative(problem, lam, *, bug):
    class Nonnegative(Proximal):
        def prox(self, point, step):
            return super().prox(point if bug else point.clip(0), step).clip(0)

    return fista(Nonnegative.of(problem, lam))


@mutant(MUTANTS, "The ridge term of the elastic net is not weighted", "elastic-net")
def elastic_net(problem, lam, *, bug):
    class ElasticNet(Proximal):
        def prox(self, point, step):
            return super().prox(point, step / 2) / (1 + step / 2 * (lam if bug else self.by_row()))

    return fista(ElasticNet.of(problem, lam))


@mutant(MUTANTS, "The ℓ∞ prox takes two passes of Michelot's iteration", "linf", ["multi_response"])
def michelot(problem, lam, *, bug):
    class RowMaxima(Proximal):
        def prox(self, point, step):
            sizes = np.abs(point)
            is_above = np.ones(point.shape, bool)
            for _ in range(2 if bug else point.shape[1]):
                excess = (sizes * is_above).sum(axis=1, keepdims=True) - step * self.by_row()
                level = excess.clip(0) / is_above.sum(axis=1, keepdims=True)
                is_above = sizes >= level
            return point.clip(-level, level)

    return fista(RowMaxima.of(problem, lam))


@mutant(MUTANTS, "Centring ignores the sample weights", "l2", ["intercept", "sample_weight"])
def weighted_samples(problem, lam, *, bug):
    X, Y = problem.X, problem.Y
    shares = np.ones(len(X)) if problem.sample_weight is None else problem.sample_weight
    if problem.fit_intercept:
        X, Y = (A - np.average(A, axis=0, weights=None if bug else shares) for A in (X, Y))
    roots = np.sqrt(shares / shares.mean())[:, None]
    return fista(GroupLasso(roots * X, roots * Y, problem.blocks.rows, lam * problem.weights[:, 0]))


@mutant(MUTANTS, "Block columns share one active set", "l2", ["groups", "block_columns"])
def block_columns(problem, lam, *, bug):
    parts, kept = [], None
    for Y in np.split(problem.Y, np.cumsum(problem.blocks.cols)[:-1], axis=1):
        lasso = GroupLasso(problem.X, Y, problem.blocks.rows, lam * problem.weights[:, 0])
        if kept is None:
            parts.append(fista(lasso))
            kept = lasso.norms(parts[0]) > 0
        else:
            parts.append((lasso.solve_on if bug else lasso.solve_from)(kept, lasso.zero()))
    return np.hstack(parts)


@mutant(MUTANTS, "A block that leaves a path is never let back in")
def forgetful_path(problem, lam, lams=None, *, bug):
    thetas = [GroupLasso.of(problem, lam).zero()]
    allowed = np.ones(len(problem.weights), bool)
    for value in [lam] if lams is None else lams:
        lasso = GroupLasso.of(problem, value)
        thetas.append(lasso.solve_on(allowed, thetas[-1]))
        if bug:
            allowed &= (lasso.norms(thetas[-2]) == 0) | (lasso.norms(thetas[-1]) > 0)
    return thetas[1] if lams is None else thetas[1:]


@mutant(MUTANTS, "An active set counts as settled when its size repeats")
def settled_size(problem, lam, *, bug):
    lasso = GroupLasso.of(problem, lam)
    theta, kept = lasso.zero(), np.zeros(len(lasso.sizes), bool)
    for _ in range(1000):
        ratios = np.where(kept, 0, lasso.ratios(theta))
        new = (lasso.norms(theta) > 0) | ((ratios > 1) & (ratios >= 0.9 * ratios.max()))
        if new.sum() == kept.sum() if bug else ratios.max() <= 1:
            break
        kept = new
        theta = lasso.solve_on(kept, theta)
    return theta


@mutant(MUTANTS, "A rough lasso is finished on its signs, and not checked", "l1", [])
def finished_on_signs(problem, lam, *, bug):
    lasso = GroupLasso.of(problem, lam)
    theta = fista(lasso, max_iter=200)
    rows = theta[:, 0] != 0
    X = lasso.X[:, rows]
    if rows.any():
        errors = lasso.correlation(theta)[rows] - lam * np.sign(theta[rows])
        theta[rows] += np.linalg.lstsq(X.T @ X / lasso.d, errors)[0]
    return theta if bug or lasso.is_solved(theta) else fista(lasso)


@njit
def parallel_sweep(X, residual, theta, starts, thresholds, lipschitz):
    for first in range(0, len(thresholds), 4):
        seen = residual.copy()
        for i in range(first, min(first + 4, len(thresholds))):
            own = seen.copy()
            sweep(X, own, theta, starts, thresholds, lipschitz, np.array([i]), True)
            residual += own - seen


@mutant(MUTANTS, "Four threads take full steps from the same residual")
def parallel_descent(problem, lam, *, bug):
    lasso = GroupLasso.of(problem, lam)
    # A quarter of each step is safe, as the update is then the mean of four safe ones.
    lipschitz = lasso.block_lipschitz() * (1 if bug else 4)
    theta, residual = lasso.zero(), lasso.Y.copy()
    for k in range(4 * MAX_ITER):
        parallel_sweep(lasso.X, residual, theta, lasso.starts, lasso.thresholds, lipschitz)
        if k % 20 == 0 and (lasso.is_solved(theta, 1e-9) or not np.abs(theta).max() < 1e30):
            break
    return theta


@mutant(MUTANTS, "Gap-safe screening is centred on the residual, not on the feasible dual point")
def miscentred_screening(problem, lam, *, bug):
    lasso = GroupLasso.of(problem, lam)
    theta = descend(lasso, max_epochs=10)
    ratios = lasso.ratios(theta)
    scaled = ratios / max(ratios.max(), 1)
    dual = (lasso.Y - lasso.X @ theta) / (1 if bug else max(ratios.max(), 1))
    gap = lasso.objective(theta) - np.vdot(dual, lasso.Y - dual / 2) / lasso.d
    gap = max(gap, 0) + 1e-14 * lasso.objective(theta)
    radii = np.sqrt(2 * gap * lasso.block_lipschitz()) / lasso.thresholds
    return lasso.solve_on((ratios if bug else scaled) + radii >= 1, theta)
