"""The true answer for `SparseGroup`, `Dirty` and `Nonnegative`, without any code of blockcvx."""

from itertools import product
from typing import NamedTuple

import numpy as np
from flint import fmpq

from tests.oracles.exact import ONE, ZERO, Oracle, exact, shortened, solve, times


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
        return max(ZERO, *((vertex * self.pull).sum() for _, vertex in self._vertices(i))) ** 2


def _root(value):
    """The square root, to about 320 bits."""
    return shortened(fmpq((value.p * value.q << 700).isqrt(), value.q << 350))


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
                length = _root(x[own] @ x[own])
                unit = x[own] / length
                slope[own] += t * ((1 - alpha) * unit + alpha * np.where(x[own] > 0, 1, -1))
                across = np.eye(len(own), dtype=int).astype(object) - np.outer(unit, unit)
                H[np.ix_(own, own)] += t * (1 - alpha) / length * across
            if np.abs(slope).max() <= np.abs(b).max() / 10**80:
                break
            H = _short(H + np.diag((H.diagonal() + (H.diagonal() == 0).astype(int)) / 2**100))
            x = _short(x - solve(H, _short(slope)[:, None])[:, 0])
        theta[used] = x
        self.scaled_theta = theta.reshape(self.b.shape)
        self._require_optimal(self.b - times(self.G, self.scaled_theta))

    def _require_optimal(self, pull):
        alpha, self.used = exact(self.penalty.alpha).item(), []
        for i in self.support:
            own, t = self.scaled_theta[self.owner == i], self.t[i]
            soft = self._soft(pull[self.owner == i], alpha * t) if t else pull[self.owner == i]
            if length := _root((own * own).sum()):
                miss = np.abs(soft - (1 - alpha) * t * own / length).max()
                self.used += [(i, self._embedded(i, soft))] if t else []
            else:
                miss = _root((soft * soft).sum()) - (1 - alpha) * t
            if miss > (t or np.abs(self.b).max()) / 10**60:
                raise NoAnswerError

    def _soft(self, pull, cut):
        shrunk = np.maximum(pull - cut, ZERO)
        return shrunk if self.penalty.nonnegative else shrunk + np.minimum(pull + cut, ZERO)

    def _squared_dual_norm(self, i):
        """The least level with ‖soft(S, α·level)‖ ≤ (1 − α)·level, by bisection."""
        alpha, pull = exact(self.penalty.alpha).item(), _short(self.pull[self.owner == i])
        low, high = ZERO, np.abs(pull).sum()
        for _ in range(130):
            level = (low + high) / 2
            is_enough = (self._soft(pull, alpha * level) ** 2).sum() <= ((1 - alpha) * level) ** 2
            low, high = (low, level) if is_enough else (level, high)
        return low**2

    def _ray(self, i):
        cut = exact(self.penalty.alpha).item() * self.t[i]
        return self._embedded(i, self._soft(self.pull[self.owner == i], cut))


_short = np.vectorize(shortened, otypes=[object])
