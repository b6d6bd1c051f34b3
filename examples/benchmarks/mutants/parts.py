"""What the mutants share: a group lasso in NumPy, two plain solvers, and the list of mutants."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import njit

TOL = 1e-11  # the relative duality gap at which a solver stops
MAX_ITER = 50_000
GROUPS = ["uneven_groups", "multi_response", "weights"]


class Mutant(NamedTuple):
    """`solver` takes `bug=True` or `bug=False`, and is run on the battery of its scope."""

    bug: str
    solver: Callable
    penalty: object
    supports: list[str]


def mutant(listed, bug, penalty="l2", supports=GROUPS):
    def register(solver):
        listed.append(Mutant(bug, solver, penalty, supports))
        return solver

    return register


class GroupLasso:
    """‖Y − XΘ‖²/2d + Σ t_i‖Θ_i‖_F over consecutive groups of rows, with thresholds t = λw."""

    def __init__(self, X, Y, sizes, thresholds):
        self.X, self.Y = np.asfortranarray(X), np.ascontiguousarray(Y).reshape(len(X), -1)
        self.sizes, self.thresholds = np.asarray(sizes), thresholds
        self.starts = np.append(0, np.cumsum(sizes))
        self.d = len(X)

    @classmethod
    def of(cls, problem, lam):
        return cls(problem.X, problem.Y, problem.blocks.rows, lam * problem.weights[:, 0])

    def zero(self):
        return np.zeros((self.X.shape[1], self.Y.shape[1]))

    def norms(self, matrix):
        return np.sqrt(np.add.reduceat(np.square(matrix).sum(axis=1), self.starts[:-1]))

    dual_norms = norms

    def prox(self, point, step):
        norms = np.maximum(self.norms(point), 1e-300)
        kept = np.maximum(norms - step * self.thresholds, 0) / norms
        return point * kept.repeat(self.sizes)[:, None]

    def correlation(self, theta):
        return self.X.T @ (self.Y - self.X @ theta) / self.d

    def ratios(self, theta):
        """Each block's dual norm over its threshold. Above 1 it breaks the KKT conditions."""
        return self.dual_norms(self.correlation(theta)) / self.thresholds

    def objective(self, theta):
        loss = np.square(self.Y - self.X @ theta).sum() / (2 * self.d)
        return loss + self.thresholds @ self.norms(theta)

    def gap(self, theta):
        dual = (self.Y - self.X @ theta) / max(self.ratios(theta).max(), 1)
        return self.objective(theta) - np.vdot(dual, self.Y - dual / 2) / self.d

    def is_solved(self, theta, tol=TOL):
        return self.gap(theta) <= tol * self.objective(theta)

    def lipschitz(self):
        return np.linalg.norm(self.X, 2) ** 2 / self.d or 1.0

    def groups(self):
        return np.split(self.X, self.starts[1:-1], axis=1)

    def block_lipschitz(self):
        return np.array([np.linalg.eigvalsh(X.T @ X)[-1] for X in self.groups()]) / self.d

    def solve_on(self, kept, start):
        """The solution with the other blocks held at zero."""
        rows, theta = kept.repeat(self.sizes), self.zero()
        if kept.any():
            part = type(self)(self.X[:, rows], self.Y, self.sizes[kept], self.thresholds[kept])
            theta[rows] = fista(part, start[rows])
        return theta

    def solve_from(self, kept, start):
        """The solution, by adding to the `kept` blocks until none breaks the KKT conditions."""
        theta = self.solve_on(kept, start)
        while (violators := ~kept & (self.ratios(theta) > 1)).any():
            kept = kept | violators
            theta = self.solve_on(kept, theta)
        return theta


def fista(lasso, start=None, lipschitz=None, max_iter=MAX_ITER):
    """Accelerated proximal gradient, restarted when the momentum points uphill."""
    theta = point = lasso.zero() if start is None else start
    step, age = 1 / (lipschitz or lasso.lipschitz()), 0
    for k in range(max_iter):
        new = lasso.prox(point + step * lasso.correlation(point), step)
        age = 0 if np.vdot(point - new, new - theta) > 0 else age + 1
        theta, point = new, new + age / (age + 3) * (new - theta)
        if k % 20 == 0 and (lasso.is_solved(theta) or not np.isfinite(theta).all()):
            break
    return theta


@njit
def sweep(X, residual, theta, starts, thresholds, lipschitz, order, writes_zeros=True):
    """One proximal step on each block of `order`. It updates `theta` and `residual`."""
    d, r = residual.shape
    point = np.empty(theta.shape)
    for i in order:
        if lipschitz[i] == 0:
            continue
        squares = 0.0
        for a in range(starts[i], starts[i + 1]):
            for c in range(r):
                product = 0.0
                for k in range(d):
                    product += X[k, a] * residual[k, c]
                point[a, c] = theta[a, c] + product / (d * lipschitz[i])
                squares += point[a, c] ** 2
        excess = np.sqrt(squares) - thresholds[i] / lipschitz[i]
        if excess <= 0 and not writes_zeros:
            continue
        kept = excess / np.sqrt(squares) if excess > 0 else 0.0
        for a in range(starts[i], starts[i + 1]):
            for c in range(r):
                change = kept * point[a, c] - theta[a, c]
                if change != 0:
                    theta[a, c] = kept * point[a, c]
                    for k in range(d):
                        residual[k, c] -= X[k, a] * change


def descend(lasso, start=None, lipschitz=None, max_epochs=MAX_ITER, writes_zeros=True):
    """Cyclic block coordinate descent."""
    theta = lasso.zero() if start is None else start.copy()
    lipschitz = lasso.block_lipschitz() if lipschitz is None else lipschitz
    order = np.tile(np.arange(len(lasso.sizes)), 10)
    for _ in range(max_epochs // 10):
        state = lasso.X, lasso.Y - lasso.X @ theta, theta
        before = theta.copy()
        sweep(*state, lasso.starts, lasso.thresholds, lipschitz, order, writes_zeros)
        if lasso.is_solved(theta) or not np.abs(theta - before).max() > 1e-14 * np.abs(theta).max():
            break
    return theta
