"""The true answer for `SparseGroup`, `Dirty` and `Nonnegative`, without any code of blockcvx."""

from itertools import product
from typing import NamedTuple

import numpy as np
from flint import fmpq

from tests.oracles.exact import ONE, ZERO, Oracle, exact, rounded, solve, times


class Formula(NamedTuple):
    """`kind` is "dirty", or "linf" or "l2" for (1 − α)·that norm + α·ℓ1."""

    kind: str
    alpha: float
    nonnegative: bool = False


class NoAnswerError(Exception):
    """Newton's method did not reach the optimality conditions from its start."""


class PolyhedralOracle(Oracle):
    """Exact. Every vertex of these unit balls is a multiple of a matrix of −1, 0 and 1."""

    def _vertices(self, i):
        if not self.t[i]:
            return super()._vertices(i)
        kind, alpha, nonnegative = self.penalty
        alpha, size = exact(alpha).item(), int((self.owner == i).sum()) * self.b.shape[1]
        vertices = []
        for shape in product((0, 1) if nonnegative else (0, 1, -1), repeat=size):
            if count := sum(map(abs, shape)):
                norm = min(ONE, alpha * count) if kind == "dirty" else 1 - alpha + alpha * count
                vertices.append((i, self._embedded(i, np.array(shape, dtype=object) / norm)))
        return vertices

    def _squared_dual_norm(self, i):
        return (
            max(ZERO, *((vertex * self.correlation).sum() for _, vertex in self._vertices(i))) ** 2
        )


def _root(value):
    """The square root, to about 320 bits."""
    return rounded(fmpq((value.p * value.q << 700).isqrt(), value.q << 350))


class CurvedOracle(Oracle):
    """Newton's method on the non-zero entries of `start`, which is not trusted: the answer must
    meet the optimality conditions of every block to 1e-60."""

    is_exact = False

    def __init__(self, start, *arguments):
        self.start = start
        super().__init__(*arguments)
        # The tests for other solutions are exact, so Θ must lie exactly on its rays.
        for i, _ in self.used:
            own, ray = self.owner == i, self._ray(i)[self.owner == i]
            self.scaled_theta[own] = ray * (ray * self.scaled_theta[own]).sum() / (ray * ray).sum()

    def _solve(self):
        alpha, r = exact(self.penalty.alpha).item(), self.b.shape[1]
        theta = np.full(self.b.shape, ZERO)
        theta[: len(self.start)] = exact(self.start) * self.scale
        owner, theta = self.owner.repeat(r), theta.ravel()
        free = np.array([i in self.support and self.t[i] == 0 for i in owner])
        used = np.flatnonzero(free | (theta != 0))
        Q = np.kron(self.G, np.eye(r, dtype=int).astype(object))[np.ix_(used, used)]
        blocks = [(self.t[i], np.flatnonzero(owner[used] == i)) for i in set(owner[used])]
        x, b = theta[used], self.b.ravel()[used]
        for _ in range(40 if len(used) else 0):
            slope, H = Q @ x - b, Q.copy()
            for t, own in (block for block in blocks if block[0]):
                norm = _root(x[own] @ x[own])
                unit = x[own] / norm
                slope[own] += t * ((1 - alpha) * unit + alpha * np.where(x[own] > 0, 1, -1))
                across = np.eye(len(own), dtype=int).astype(object) - np.outer(unit, unit)
                H[np.ix_(own, own)] += t * (1 - alpha) / norm * across
            if np.abs(slope).max() <= np.abs(b).max() / 10**80:
                break
            H = _round_all(H + np.diag((H.diagonal() + (H.diagonal() == 0).astype(int)) / 2**100))
            x = _round_all(x - solve(H, _round_all(slope)[:, None])[:, 0])
        theta[used] = x
        self.scaled_theta = theta.reshape(self.b.shape)
        self._require_optimal(self.b - times(self.G, self.scaled_theta))

    def _require_optimal(self, correlation):
        alpha, self.used = exact(self.penalty.alpha).item(), []
        for i in self.support:
            own, t = self.scaled_theta[self.owner == i], self.t[i]
            soft = correlation[self.owner == i]
            if t:
                soft = self._soft_threshold(soft, alpha * t)
            if norm := _root((own * own).sum()):
                kkt_residual = np.abs(soft - (1 - alpha) * t * own / norm).max()
                self.used += [(i, self._embedded(i, soft))] if t else []
            else:
                kkt_residual = _root((soft * soft).sum()) - (1 - alpha) * t
            if kkt_residual > (t or np.abs(self.b).max()) / 10**60:
                raise NoAnswerError

    def _soft_threshold(self, correlation, threshold):
        positive = np.maximum(correlation - threshold, ZERO)
        negative = np.minimum(correlation + threshold, ZERO)
        return positive if self.penalty.nonnegative else positive + negative

    def _squared_dual_norm(self, i):
        """The square of the least t with ‖soft-threshold(S, αt)‖ ≤ (1 − α)t, by bisection."""
        alpha = exact(self.penalty.alpha).item()
        correlation = _round_all(self.correlation[self.owner == i])
        low, high = ZERO, np.abs(correlation).sum()
        for _ in range(130):
            t = (low + high) / 2
            soft = self._soft_threshold(correlation, alpha * t)
            is_enough = (soft**2).sum() <= ((1 - alpha) * t) ** 2
            low, high = (low, t) if is_enough else (t, high)
        return low**2

    def _ray(self, i):
        threshold = exact(self.penalty.alpha).item() * self.t[i]
        return self._embedded(i, self._soft_threshold(self.correlation[self.owner == i], threshold))


_round_all = np.vectorize(rounded, otypes=[object])
