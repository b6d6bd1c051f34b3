"""The true answer for one small block column, found without any code of blockcvx.

For the polyhedral penalties everything is rational and exact. For the Frobenius norm, Newton's
method on 320-bit numbers runs until the optimality conditions hold to 1e-80. Standard
deviations are irrational: they get 400 bits, and every rational ratio between two stays exact.
"""

from functools import cached_property
from itertools import product

import numpy as np
from flint import fmpq, fmpq_mat

ZERO, ONE = fmpq(0), fmpq(1)
NEGLIGIBLE = fmpq(1, 10**32)  # what the Frobenius answer is trusted to
exact = np.vectorize(lambda value: fmpq(*float(value).as_integer_ratio()), otypes=[object])


def _matrix(array):
    return fmpq_mat(*array.shape, array.ravel().tolist())


def _array(matrix):
    return np.array(matrix.entries(), dtype=object).reshape(matrix.nrows(), matrix.ncols())


def times(left, right):
    return _array(_matrix(left) * _matrix(right))


def solve(square, right):
    return _array(_matrix(square).solve(_matrix(right)))


def rounded(value):
    """`value` rounded to about 320 bits."""
    unit = fmpq(2) ** (value.p.bit_length() - value.q.bit_length() - 320)
    return (value / unit).floor() * unit


class Deviations:
    """The true scale factors of `standardize`, for the columns of X under sample weights s."""

    def __init__(self, s):
        self._shares = exact(s) / exact(s).sum()
        self._roots = {ONE: ONE}  # no ratio of two of these variances is a square

    def __call__(self, X):
        centred = exact(X) - self._shares @ exact(X)
        return np.array([self._root(v) if v else ONE for v in self._shares @ (centred * centred)])

    def _root(self, variance):
        for known, root in self._roots.items():
            ratio = variance / known
            if ratio.p.is_square() and ratio.q.is_square():
                return ratio.sqrt() * root
        bits = 400 - (variance.p.bit_length() - variance.q.bit_length()) // 2
        whole = (variance * fmpq(4) ** bits).floor().isqrt()
        return self._roots.setdefault(variance, whole / fmpq(2) ** bits)


def nonnegative_minimiser(H, g):
    """A minimiser of ½aᵀHa − gᵀa over a ≥ 0. It returns only where the KKT conditions hold."""
    a, basis = np.full(len(g), ZERO), []
    while len(g):
        slope = g - H[:, basis] @ a[basis]
        j = int(np.argmax(slope))
        if slope[j] <= 0:
            assert min(a) >= 0
            assert slope @ a == 0
            break
        rise = slope[j]
        while j not in basis:
            fall = solve(H[np.ix_(basis, basis)], H[basis, j, None])[:, 0] if basis else a[:0]
            curvature = H[j, j] - H[j, basis] @ fall
            stops = [(a[b] / f, b) for b, f in zip(basis, fall, strict=True) if f > 0]
            step, blocker = min(stops + ([(rise / curvature, -1)] if curvature else []))
            a[basis] -= fall * step
            a[j], rise = a[j] + step, rise - curvature * step
            basis = [*basis, j] if blocker < 0 else [b for b in basis if b != blocker]
    return a


def _in_cone(H, g, squared_norm):
    """Whether a vector is in a cone, given its inner products g with the generators."""
    return g @ nonnegative_minimiser(H, g) == squared_norm


class Oracle:
    """Minimises ½Σ s‖y − xΘ‖² + λΣs·Σ w_i‖scale·Θ_i‖ over the blocks in `support`.

    `owner` gives the block of each column of X. The intercept is one more, unpenalised, block.
    `scale` holds rationals.
    """

    def __init__(self, X, Y, owner, penalty, lam, weights, support, intercept, scale, s):
        self.penalty, self.n_blocks = penalty, len(weights)
        self.s, self.scale = exact(s)[:, None], scale.astype(object)[:, None] * ONE
        self.unit = self.s.sum() * exact(lam).item()
        self.owner = np.append(owner, [self.n_blocks] * intercept).astype(int)
        self.support = [i for i in np.flatnonzero(support) if weights[i] < np.inf]
        self.support += [self.n_blocks] * intercept
        self.set_data(X, weights)
        self.b = times(self.Z.T, self.s * exact(Y))
        self._solve()
        self.residual = exact(Y) - times(self.Z, self.scaled_theta)
        self.theta = self.scaled_theta[: len(scale)] / self.scale

    @property
    def is_exact(self):
        return self.penalty != "l2"

    def _solve(self):
        (self._solve_polyhedral if self.is_exact else self._solve_frobenius)()

    def set_data(self, X, weights, scale=None):
        """Changing columns and weights outside the support leaves the solution as it is."""
        self.scale = self.scale if scale is None else scale.astype(object)[:, None] * ONE
        self.Z = np.full((len(X), len(self.owner)), ONE)
        X = exact(X)
        if len(self.owner) > X.shape[1]:  # the intercept absorbs any shift
            X = X - self.s.T @ X / self.s.sum()
        self.Z[:, : X.shape[1]] = X / self.scale.T
        self.G = times(self.Z.T, self.s * self.Z)
        for stale in ("correlation", "squared_ratios"):
            vars(self).pop(stale, None)
        self.t = [exact(w).item() * self.unit if w < np.inf else None for w in [*weights, 0]]

    def _embedded(self, i, entries):
        atom = np.full(self.b.shape, ZERO)
        atom[self.owner == i] += np.reshape(entries, (-1, atom.shape[1]))
        return atom

    def _vertices(self, i):
        size = int((self.owner == i).sum()) * self.b.shape[1]
        units = np.vstack([np.eye(size, dtype=int), -np.eye(size, dtype=int)]).tolist()
        shapes = product((1, -1), repeat=size) if self.penalty == "linf" and self.t[i] else units
        return [(i, self._embedded(i, np.array(shape, dtype=object))) for shape in shapes]

    def _inner_products(self, atoms):
        flat = np.array([atom.ravel() for _, atom in atoms], dtype=object)
        flat = flat.reshape(len(atoms), self.b.size)
        Q = np.kron(self.G, np.eye(self.b.shape[1], dtype=int).astype(object))
        return flat, times(flat, times(Q, flat.T))

    def _solve_polyhedral(self):
        atoms = [atom for i in self.support for atom in self._vertices(i)]
        flat, H = self._inner_products(atoms)
        costs = np.array([self.t[i] for i, _ in atoms], dtype=object)
        coefficients = nonnegative_minimiser(H, flat @ self.b.ravel() - costs)
        self.scaled_theta = (coefficients @ flat + ZERO).reshape(self.b.shape)
        self.used = [
            atom for atom, coefficient in zip(atoms, coefficients, strict=True) if coefficient
        ]

    def _solve_frobenius(self):
        """With n_i = ‖Θ_i‖/t_i, Θ solves a ridge regression, and the objective is convex in n."""
        G, b, blocks = self.G, self.b, [i for i in self.support if self.t[i]]
        free = np.flatnonzero([self.t[i] == 0 for i in self.owner])
        echelon, rank = _matrix(G[np.ix_(free, free)]).rref()
        is_free = np.zeros(len(G), dtype=int).astype(object)
        is_free[[free[np.flatnonzero(row != 0)[0]] for row in _array(echelon)[:rank]]] = 1
        member = (self.owner == np.array(blocks)[:, None]).astype(int).astype(object)
        squares = np.array([self.t[i] ** 2 for i in blocks], dtype=object)
        round_all = np.vectorize(rounded, otypes=[object])

        def ridge(n, right):
            D = (n @ member + is_free)[:, None]
            return solve(D * G + np.diag(1 - is_free), D * right)

        def objective(n):
            return n @ squares - (b * ridge(n, b)).sum()

        n = np.full(len(blocks), ZERO)
        for _ in range(300):
            theta = ridge(n, b)
            correlation = b - times(G, theta)
            excess = member @ (correlation * correlation).sum(axis=1) - squares
            kkt_residuals = [
                (abs(e) if k else e) / q for e, k, q in zip(excess, n, squares, strict=True)
            ]
            if max(kkt_residuals, default=0) < fmpq(1, 10**80):
                break
            by_column = (G - times(G, ridge(n, G))) * times(correlation, correlation.T)
            H = round_all(2 * times(member, times(by_column, member.T)))
            H += np.diag(H.diagonal() / 2**200)
            goal = round_all(nonnegative_minimiser(H, round_all(excess + H @ n)))
            while max(kkt_residuals) > fmpq(1, 10**30) and objective(goal) > objective(n):
                goal = round_all((goal + n) / 2)
            n = goal
        else:
            raise ArithmeticError("the oracle's Newton iteration did not converge")
        self.scaled_theta = theta
        sizes = zip(blocks, n, strict=True)
        self.used = [(i, self._embedded(i, correlation[self.owner == i])) for i, k in sizes if k]

    @cached_property
    def correlation(self):
        return times(self.Z.T, self.s * self.residual)

    @cached_property
    def squared_ratios(self):
        """(‖S̃_i‖_*/w_i)² for each block; zero where w is 0 or inf."""
        ratios = []
        for i, t in enumerate(self.t[: self.n_blocks]):
            ratio = self._squared_dual_norm(i) / t**2 if t else ZERO
            ratios.append(ONE if not self.is_exact and abs(ratio - 1) < NEGLIGIBLE else ratio)
        return ratios

    def _squared_dual_norm(self, i):
        block = np.abs(self.correlation[self.owner == i])
        squares = {"linf": block.sum() ** 2, "l1": block.max() ** 2, "l2": (block**2).sum()}
        return squares[self.penalty]

    def _ray(self, i):
        """The only direction that a block at 1 can take, if the unit ball is curved."""
        return self._embedded(i, self.correlation[self.owner == i])

    def _tight_atoms(self, blocks):
        """The solutions on `blocks` are the non-negative sums of these with the right fit."""
        correlation, ratios, atoms = self.correlation, self.squared_ratios, []
        for i in blocks:
            if self.t[i] == 0:
                atoms += self._vertices(i)
            elif ratios[i] == 1 and not self.is_exact:
                atoms.append((i, self._ray(i)))
            elif ratios[i] == 1:
                atoms += [v for v in self._vertices(i) if (v[1] * correlation).sum() == self.t[i]]
        return atoms

    def is_unique(self, with_ties=False):
        """On the support, or on the support and the blocks outside it that are tied at 1."""
        blocks = sorted({*self.support, *(range(self.n_blocks) if with_ties else ())})
        flat, H = self._inner_products(self._tight_atoms(blocks) + [(i, -a) for i, a in self.used])
        if _matrix(H).rank() == _matrix(flat).rank():
            return True
        # A move that keeps the fit changes a random linear function of Θ.
        change = flat @ np.random.default_rng(0).integers(2**62, size=self.b.size).astype(object)
        return not any(_in_cone(H + np.outer(change, change), k * change, 1) for k in (1, -1))

    def is_always_nonzero(self, block):
        if not (self.scaled_theta[self.owner == block] != 0).any():
            return False
        flat, H = self._inner_products(self._tight_atoms([i for i in self.support if i != block]))
        fitted = times(self.G, self.scaled_theta)
        return not _in_cone(H, flat @ fitted.ravel(), (fitted * self.scaled_theta).sum())
