"""The true answer for any built-in loss, with no code of blockcvx and no duality gap.

Newton's method runs in 450 bits on the pattern of a start that is not trusted. Its answer counts
only if every optimality condition holds to 1e-60. Which directions a solution may take is read at
that precision. The linear programs over them are in doubles, so the columns of X must be either
exactly dependent or clearly not.
"""

from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np
from flint import arb, arb_mat, ctx
from scipy.linalg import block_diag
from scipy.optimize import linprog

from tests.oracles.composite import Formula, NoAnswerError
from tests.oracles.exact import ONE, Deviations

BITS = 450
CONVERGED, OPTIMAL, TIED = 1e-75, 1e-60, 1e-45
PATTERN_TOLERANCES = (1e-9, 1e-6, 1e-3)

balls = np.frompyfunc(lambda number: arb(number).mid(), 1, 1)
_exp = np.frompyfunc(arb.exp, 1, 1)
_rational = np.frompyfunc(lambda number: arb(number).mid().fmpq(), 1, 1)


@dataclass(frozen=True)
class Question:
    """Minimise Σ s·loss/d̄ + λ Σ w(share·‖σΘ_i‖ + (1 − share)‖σΘ_i‖²/2) on `support`.

    Y has a column for each response, which is NaN where it is missing or the task is another.
    `owner` and `col_owner` give the block of each predictor and of each response.
    """

    X: np.ndarray
    Y: np.ndarray
    s: np.ndarray
    owner: np.ndarray
    col_owner: np.ndarray
    loss: str
    delta: float
    norm: Formula
    share: float
    weights: np.ndarray
    support: np.ndarray
    lam: float
    intercept: bool
    standardize: bool


def _matrix(array):
    return arb_mat(*array.shape, array.ravel().tolist())


def _array(matrix):
    return np.array(matrix.mid().entries(), object).reshape(matrix.nrows(), matrix.ncols())


def _length(vector):
    return arb((vector * vector).sum()).mid().sqrt()


@cache
def _shapes(size, nonnegative):
    return np.array(list(product((0, 1) if nonnegative else (0, 1, -1), repeat=size))[1:])


class _Norm:
    """On flat blocks. A polyhedral ball's vertices are multiples of vectors of −1, 0 and 1."""

    def __init__(self, formula):
        self.kind, self.alpha, self.nonnegative = formula.kind, arb(formula.alpha), formula[2]

    def _of_ones(self, count):
        if self.kind == "dirty":
            return min(arb(1), self.alpha * count)
        return 1 - self.alpha + self.alpha * count if count else arb(0)

    def derivatives(self, block):
        """A subgradient, and the Hessian along the block's pattern."""
        signs, size = np.sign(block.astype(float)), len(block)
        if self.kind == "l2":
            unit, curved = block / _length(block), 1 - self.alpha
            across = np.eye(size) - np.outer(unit, unit)
            return unit * curved + signs * self.alpha, across * (curved / _length(block))
        slope = np.empty(size, object)
        for rank, a in enumerate(sorted(range(size), key=lambda a: -abs(block[a]))):
            slope[a] = self._of_ones(rank + 1) - self._of_ones(rank)
        return slope * signs, np.zeros((size, size))

    def dual(self, S):
        """The dual norm, and in doubles the extreme directions that attain it."""
        if self.kind == "l2":
            return self._curved_dual(S)
        shapes = _shapes(len(S), self.nonnegative)
        norms = np.array([self._of_ones(k) for k in range(len(S) + 1)])
        counts = np.abs(shapes).sum(axis=1)
        rough = shapes @ S.astype(float) / norms.astype(float)[counts]
        near = rough >= rough.max() - 1e-9 * abs(rough.max())
        values = balls(shapes[near].astype(object) @ S / norms[counts[near]])
        return max(arb(0), *values), shapes[near][values > max(values) - TIED]

    def _curved_dual(self, S):
        """The root t of the convex ‖soft-threshold(S, αt)‖ − (1 − α)t, by Newton from below."""
        sizes, t = balls(np.maximum(S, 0) if self.nonnegative else np.abs(S)), arb(0)
        if not max(sizes) > CONVERGED:
            return t, np.zeros((0, len(S)))
        while True:
            soft = np.maximum(balls(sizes - t * self.alpha), arb(0))
            excess = _length(soft) - (1 - self.alpha) * t
            if not excess > CONVERGED * max(sizes):
                return t, (soft / _length(soft) * np.sign(S.astype(float))).astype(float)[None]
            t = (t + excess / (self.alpha * soft.sum() / _length(soft) + 1 - self.alpha)).mid()


class SmoothOracle:
    """Block column j, with the interface of `Oracle`. `start` has the intercept as its last row."""

    is_exact = False

    def __init__(self, question, j, start):
        self.question = q = question
        responses, weights = q.col_owner == j, np.append(q.weights[:, j], 0.0)
        self.n_blocks, self.r = len(q.weights), int(responses.sum())
        self.entry_owner = np.append(q.owner, self.n_blocks).repeat(self.r)
        is_allowed = np.append(q.support[:, j] | (q.weights[:, j] == 0), q.intercept)
        self.support = np.flatnonzero(is_allowed & (weights < np.inf)).tolist()
        with ctx.workprec(BITS):
            self.norm, self.share = _Norm(q.norm), arb(q.share)
            s = balls(q.s)[:, None] * ~np.isnan(q.Y)
            self.t = [arb(w) * q.lam if 0 < w < np.inf else None for w in weights]
            self.s = (s / (s.sum() / q.Y.shape[1]))[:, responses]
            self.Y = balls(np.nan_to_num(q.Y[:, responses]))
            sigma = np.ones(len(q.owner) + 1).astype(object)
            if q.standardize:  # over the observations, so a row counts once for each
                rows = np.nonzero(~np.isnan(q.Y))[0]
                sigma[:-1] = Deviations(q.s[rows])(q.X[rows])
            sigma = balls(sigma)
            self.Z = balls(balls(np.column_stack([q.X, np.ones(len(q.X))])) / sigma)
            self._solve((start[:, responses] * sigma.astype(float)[:, None]).ravel())
            self.theta = _rational(self.x.reshape(-1, self.r) / sigma[:, None])[:-1]
            self._read_ratios()

    def _derivatives(self, x):
        """The loss's negative gradient, and each row's Hessian in z."""
        z = _array(_matrix(self.Z) * _matrix(x.reshape(-1, self.r)))
        loss, delta = self.question.loss, arb(self.question.delta)
        if loss == "squared":
            R, curvature = self.Y - z, np.ones(z.shape)
        elif loss == "huber":
            R = np.clip(balls(self.Y - z), -delta, delta)
            curvature = (np.abs(R) < delta).astype(float)
        else:
            mean = curvature = _exp(z)
            if loss == "logistic":
                mean, curvature = mean / (1 + mean), mean / (1 + mean) ** 2
            elif loss == "multinomial":
                mean = curvature = mean / mean.sum(axis=1, keepdims=True)
            R = self.Y - mean
        hessians = curvature[:, :, None] * np.eye(self.r)
        if loss == "multinomial":
            hessians = hessians - mean[:, :, None] * mean[:, None, :]
        self.R, self.z = R, z
        return _array(_matrix(self.Z.T) * _matrix(self.s * R)).ravel(), hessians * self.s[..., None]

    def _pattern(self, x, tolerance):
        """A column of signs for each set of entries of a block that have one magnitude."""
        x, columns = x.astype(float), []
        for i in self.support:
            own = np.flatnonzero(self.entry_owner == i)
            if self.t[i] is None:
                columns += list(np.eye(len(x))[own])
                continue
            width = tolerance * np.abs(x[own]).max()
            left = own[np.abs(x[own]) > width]
            while len(left):
                is_level = np.abs(x[left]) >= np.abs(x[left]).max() - width
                columns.append(np.sign(x) * np.isin(np.arange(len(x)), left[is_level]))
                left = left[~is_level]
        return np.reshape(columns, (-1, len(x))).T

    def _newton(self, x, tolerance):
        pattern = self._pattern(x, tolerance)
        if not pattern.size:
            return balls(np.zeros(len(x)))
        B, n = _matrix(pattern), pattern.shape[1]
        x = balls(pattern @ (x.astype(float) @ pattern / np.abs(pattern).sum(axis=0)))
        to_z = _matrix(np.kron(self.Z, np.eye(self.r))) * B
        for _ in range(25):
            downhill, hessians = self._derivatives(x)
            of_penalty = np.zeros((len(x), len(x))).astype(object)
            for i in self.support:
                own = self.entry_owner == i
                if self.t[i] is not None and (x[own] != 0).any():
                    slope, curvature = self.norm.derivatives(x[own])
                    ridge = 1 - self.share
                    downhill[own] -= (slope * self.share + x[own] * ridge) * self.t[i]
                    curvature = curvature * self.share + np.eye(own.sum()) * ridge
                    of_penalty[np.ix_(own, own)] = curvature * self.t[i]
            right = B.transpose() * _matrix(downhill[:, None])
            if not CONVERGED < np.abs(_array(right).astype(float)).max() < 1e30:
                break
            H = to_z.transpose() * _matrix(block_diag(*hessians)) * to_z
            H += B.transpose() * _matrix(of_penalty) * B + _matrix(np.eye(n) * 2.0**-130)
            step = _array(B * H.mid().solve(right.mid(), algorithm="approx"))[:, 0]
            if not np.abs(step.astype(float)).max() < 1e4:
                break
            x = balls(x + step)
        return x

    def _solve(self, start):
        for tolerance in PATTERN_TOLERANCES:
            x = balls(np.where(np.abs(start) > tolerance, start, 0.0))
            for _ in range(3):
                self.x = x = self._newton(x, tolerance)
                self.correlation, _ = self._derivatives(x)
                if not (unmet := [i for i in self.support if not self._is_optimal(i)]):
                    return
                for i in unmet:  # a zero block enters, by less than a start in doubles can show
                    own = self.entry_owner == i
                    if self.t[i] is not None and (x[own] == 0).all():
                        x[own] = balls(1e-20 * self.norm.dual(self.correlation[own])[1][0])
        raise NoAnswerError

    def _is_optimal(self, i):
        """Whether the negative gradient is a subgradient of block i's penalty."""
        block, S = self.x[self.entry_owner == i], self.correlation[self.entry_owner == i]
        if self.t[i] is None:
            return _length(S) < OPTIMAL
        S = balls((S / self.t[i] - block * (1 - self.share)) / self.share)
        if not self.norm.dual(S)[0] < 1 + arb(OPTIMAL):
            return False
        if (block == 0).all():
            return True
        slack = (self.norm.derivatives(block)[0] - S) @ block
        return slack < OPTIMAL * _length(block) and not (self.norm.nonnegative and min(block) < 0)

    def _read_ratios(self):
        """Also the directions that each block may take in a solution."""
        self.squared_ratios, self._atoms, self._spreads = [], {}, {}
        for i, t in enumerate(self.t):
            own, ratio, atoms = self.entry_owner == i, arb(0), []
            if t is not None:
                ratio, atoms = self.norm.dual(balls(self.correlation[own] / (t * self.share)))
                # The ridge term is strictly convex, so it leaves a block no choice.
                atoms = atoms if abs(ratio - 1) < TIED and self.share == 1 else []
            elif i in self.support:
                atoms = np.vstack([np.eye(own.sum()), -np.eye(own.sum())])
            self._atoms[i] = np.zeros((len(own), len(atoms)))
            self._atoms[i][own] = np.reshape(atoms, (-1, own.sum())).T
            self.squared_ratios.append(ONE if abs(ratio - 1) < TIED else _rational(ratio) ** 2)
        self.squared_ratios.pop()

    def _optimise(self, blocks, objective):
        """The least `objective`·Θ among the solutions that use only `blocks`, or None.

        They are the non-negative sums of atoms that leave the residual as it is.
        """
        atoms = np.hstack([np.zeros((len(self.x), 1)), *(self._atoms[i] for i in blocks)])
        x, z = self.x.astype(float), self.z.astype(float)
        is_free = np.array([t is None for t in self.t])[self.entry_owner] | (self.share == 1)
        Z = self.Z.astype(float)
        z = z - Z @ (x * ~is_free).reshape(-1, self.r)
        change = (Z @ atoms.reshape(Z.shape[1], -1)).reshape(*z.shape, -1)
        is_observed = self.s.astype(float) > 0
        if self.question.loss == "multinomial":
            change, z = change - change[:, :1], z - z[:, :1]
        # Past δ the Huber residual stays as it is for as long as z stays on that side.
        R, delta = self.R.astype(float), self.question.delta
        is_outer = is_observed & (np.abs(R) >= delta) & (self.question.loss == "huber")
        room = np.abs((self.Y - self.z).astype(float)) - delta
        is_inner, side = is_observed & ~is_outer, np.sign(R)
        found = linprog(
            objective @ atoms,
            (change * side[..., None])[is_outer],
            (z * side + room)[is_outer],
            change[is_inner],
            z[is_inner],
        )
        assert found.status in (0, 2, 3), found.message
        return {0: found.fun, 2: None, 3: -np.inf}[found.status]

    def is_unique(self, with_ties=False):
        """On the support, or on the support and the blocks outside it that are tied at 1."""
        if with_ties not in self._spreads:
            blocks = list(self._atoms) if with_ties else self.support
            objective = np.random.default_rng(0).standard_normal(len(self.x))
            objective[-self.r :] = 0
            self._spreads[with_ties] = -sum(self._optimise(blocks, k * objective) for k in (1, -1))
        return self._spreads[with_ties] < 1e-6

    def is_always_nonzero(self, block):
        if (self.x[self.entry_owner == block] == 0).all():
            return False
        if (self.t[block] is not None and self.share < 1) or self.is_unique():
            return True
        others = [i for i in self.support if i != block]
        return self._optimise(others, np.zeros(len(self.x))) is None
