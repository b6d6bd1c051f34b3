"""Prove the verdict of a blockcvx certificate, with nothing of blockcvx.

    python verifier.py proof.npz

Exit status: 0 success, 1 failure, 2 an error, 3 undecided. It needs numpy and python-flint.

Each block column is a problem of its own. With sample weights s, and with sigma the standard
deviations of X's columns (or ones, if the file is not standardised), it is to minimise

    P(Theta) = |Y - X Theta|^2 / 2 + sum_i t_i N(sigma_i Theta_i),    t_i = lambda w_i sum(s)

over the blocks of the support, where |R|^2 = sum_k s_k |row k of R|^2. All solutions have one
residual R*. The *ratio* of block i is N*(X_i' s R* / sigma_i) / t_i, with N* the dual norm. The
witness succeeds if every block outside the support has a ratio below 1, and otherwise it fails.
The file may list `constant_columns`, which vary by rounding alone. Each is replaced by its first
value, and the output names them.

The file offers candidates for Theta, which are not trusted. The proof is one inequality, which
holds for any candidate with residual R and duality gap G:

    |R - R*|^2 / 2  <=  P(Theta) - min P  <=  G

All arithmetic is on exact rationals, until a square root is irrational and becomes a ball.
"""

import hashlib
import json
import sys
from collections.abc import Callable, Iterator, Mapping
from itertools import accumulate
from types import EllipsisType
from typing import Any

try:
    import numpy as np
    from flint import arb, ctx, fmpq, fmpq_mat
    from numpy.typing import NDArray
except ImportError as error:  # Python's own exit status, 1, would read as a verdict
    print(f"Error: {error}: run pip install numpy python-flint", file=sys.stderr)
    sys.exit(2)

Number = fmpq | arb  # a rational (fmpq) or a ball (arb); an operation on both gives a ball
Array = NDArray[Any]
Interval = tuple[fmpq, fmpq]

BITS = 512  # of a ball's midpoint. Fewer would decide less, but nothing wrongly
MAX_ENTRIES = 20_000_000  # of X, zeros included
MOST_SPREAD = 0.08  # of a constant column, over its magnitude: 8 errors of the coarsest precision
HEAVIER = 1 + fmpq(1, 2**40)  # see BlockColumn.weights_for_tie; any factor above 1 is valid
ZERO, ONE = fmpq(0), fmpq(1)


# Exact numbers and balls

# The exact value of a double, or of each double in an array.
rational = np.frompyfunc(lambda double: fmpq(*double.as_integer_ratio()), 1, 1)


def root(square: fmpq) -> Number:
    if square.p.is_square() and square.q.is_square():
        return square.sqrt()
    return arb(square).sqrt()


def lower(number: Number) -> fmpq:
    return number.lower().fmpq() if isinstance(number, arb) else number


def upper(number: Number) -> fmpq:
    return number.upper().fmpq() if isinstance(number, arb) else number


def to_matrix(array: Array) -> fmpq_mat:
    return fmpq_mat(array.shape[0], array.shape[1], array.ravel().tolist())


def to_array(matrix: fmpq_mat) -> Array:
    return np.fromiter(matrix.entries(), object).reshape(matrix.nrows(), matrix.ncols())


def require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


# The penalty


class Norm:
    """A built-in penalty. It and its dual depend only on the magnitudes of a block's entries, and
    grow with each. So bounds on the magnitudes give bounds on both."""

    def __init__(self, record: Mapping[str, Any]) -> None:
        self.nonnegative = record["name"] == "nonnegative"
        record = record["base"] if self.nonnegative else record
        # "linf" and "l2" stand for (1 - alpha) times that norm, plus alpha times the l1 norm.
        self.kind, self.alpha = record["name"], ZERO
        if self.kind == "sparse-group":
            self.kind, self.alpha = record["base"]["name"], rational(record["l1_ratio"])
            require(self.kind in ("linf", "l2") and 0 <= self.alpha <= 1, "a bad sparse group")
        elif self.kind == "dirty":
            self.alpha = rational(record["l1_weight"])
            require(self.alpha > 0, "l1_weight is not positive")
        if self.kind == "l1" or (self.kind == "l2" and self.alpha == 1):
            self.kind, self.alpha = "linf", ONE
        require(self.kind in ("linf", "l2", "dirty"), "the penalty is unknown")

    def of_ones(self, k: int) -> fmpq:
        """N of a block of k ones. Unless N has an l2 term, these values determine it."""
        if self.kind == "dirty":
            return min(ONE, self.alpha * k)
        return 1 - self.alpha + self.alpha * k if k else ZERO

    def value(self, magnitudes: list[fmpq]) -> Number:
        if self.kind == "l2":
            l2_norm = root(sum(m * m for m in magnitudes) + ZERO)
            return (1 - self.alpha) * l2_norm + self.alpha * sum(magnitudes)
        ranked = enumerate(sorted(magnitudes, reverse=True))
        return sum((m * (self.of_ones(k + 1) - self.of_ones(k)) for k, m in ranked), ZERO)

    def dual(self, magnitudes: list[fmpq]) -> Number:
        magnitudes = sorted(magnitudes, reverse=True)
        if self.kind != "l2":  # each vertex of the unit ball is k signs over N of k ones
            return max(total / self.of_ones(k) for k, total in enumerate(accumulate(magnitudes), 1))
        # The t with sum max(m - alpha t, 0)^2 = (1 - alpha)^2 t^2. A magnitude m is in that sum if,
        # at t = m / alpha, the larger ones leave the left side below the right.
        alpha, count, total, squares = self.alpha, 0, ZERO, ZERO
        for m in magnitudes:
            excess = squares - 2 * m * total + count * m**2
            if alpha**2 * excess >= (1 - alpha) ** 2 * m**2:
                break
            count, total, squares = count + 1, total + m, squares + m**2
        discriminant = (alpha * total) ** 2 - (count * alpha**2 - (1 - alpha) ** 2) * squares
        return squares / (alpha * total + root(discriminant)) if count else ZERO


# The file


class Statement:
    """What a certificate is about: the problem, lambda and the support. Also its candidates."""

    def __init__(self, arrays: Mapping[str, Array]) -> None:
        self.arrays = arrays
        self.manifest = manifest = json.loads(arrays["manifest"].tobytes())
        require(manifest["format"] == "blockcvx-certificate", "its manifest names another format")
        require(manifest["version"] in (1, 2), "it has a later format version")
        require(("X" in arrays) != ("X_data" in arrays), "it must hold one X, dense or sparse")
        self.lam, self.intercept = rational(manifest["lam"]), manifest["fit_intercept"]
        # Version 1 marks standardising by a list of rounded factors, whose values are not read.
        is_first = manifest["version"] == 1
        self.standardize = "scale" in arrays if is_first else manifest["standardize"]
        self.constant_columns = [] if is_first else manifest["constant_columns"]
        require(type(self.intercept) is type(self.standardize) is bool, "an option is no boolean")

        self.rows, self.responses = self.blocks("row_block"), self.blocks("col_block")
        self.d, self.p, self.r = (len(arrays[name]) for name in ("Y", "row_block", "col_block"))
        self.Y = self.doubles("Y", self.d, self.r)
        self.s = self.doubles("sample_weight", self.d) if "sample_weight" in arrays else None
        self.weights = self.doubles("weights", len(self.rows), len(self.responses))
        self.support = (self.doubles("support", *self.weights.shape) != 0) | (self.weights == 0)
        require(self.lam > 0 and (self.weights >= 0).all(), "lambda or a weight is out of range")
        require(self.s is None or (self.s.min() >= 0 and self.s.any()), "bad sample weights")
        are_columns = all(type(a) is int and 0 <= a < self.p for a in self.constant_columns)
        require(type(self.constant_columns) is list and are_columns, "bad constant columns")
        self.norm = Norm(manifest["penalty"])
        require(self.weights.all() or not self.norm.nonnegative, "a constrained block has weight 0")
        self.theta, self.X = self.doubles("theta", self.p, self.r), self.entries_of_X()

    def doubles(self, name: str, *shape: int) -> Array:
        """An array of the file, which may lack a last axis of length 1."""
        array = self.arrays[name]
        require((*array.shape, 1)[: max(len(shape), array.ndim)] == shape, f"{name} is misshapen")
        is_small = array.dtype.kind in "biu" and (np.abs(array.astype(float)) < 2**53).all()
        require(array.dtype.char in "efd" or is_small, f"{name} does not hold doubles")
        return array.astype(float, copy=False).reshape(shape)

    def blocks(self, name: str) -> list[Array]:
        """The members of each block, from the block of each member."""
        owner = self.arrays[name]
        require(0 <= owner.min() <= owner.max() < len(owner), f"{name} is out of range")
        require(np.bincount(owner).all(), f"{name} skips a block")
        return np.split(owner.argsort(kind="stable"), np.bincount(owner).cumsum()[:-1])

    def digest(self) -> str:
        """SHA-256 of all that the certificate is about, names included, and of no candidate."""
        keys = ("lam", "penalty", "feature_names", "response_names", "row_labels", "col_labels")
        options = [self.intercept, self.standardize, self.constant_columns, self.d, self.p, self.r]
        options += [self.manifest[key] for key in keys]
        digest = hashlib.sha256(json.dumps(options, sort_keys=True).encode())
        names = "X X_data X_indices X_indptr Y sample_weight row_block col_block weights support"
        for name in [*names.split(), "truth"]:
            if name in self.arrays:
                digest.update(f"{name} {self.arrays[name].size}".encode())
                digest.update(np.ascontiguousarray(self.arrays[name], "<f8").data)
        return digest.hexdigest()

    def entries_of_X(self) -> tuple[EllipsisType | tuple[Array, Array], Array]:
        """The places and the values of the entries that are stored."""
        if "X" in self.arrays:
            return ..., self.doubles("X", self.d, self.p)
        starts, samples = self.arrays["X_indptr"], self.arrays["X_indices"]
        require(len(starts) == self.p + 1 and starts[0] == 0, "X_indptr is misshapen")
        places = samples, np.arange(self.p).repeat(np.diff(starts))
        flat = np.ravel_multi_index(places, (self.d, self.p), order="F")
        require((np.diff(flat) > 0).all(), "the entries of X repeat or are out of order")
        return places, self.doubles("X_data", len(flat))

    def stored_rows(self, j: int) -> list[int]:
        """The rows of Theta that a rational candidate lists, before its intercept."""
        used = np.flatnonzero(self.support[:, j] & (self.weights[:, j] < np.inf))
        return [a for i in used for a in self.rows[i]]

    def candidates(self, j: int) -> Iterator[tuple[Array, int | None]]:
        """Each Theta offered for block column j, and the block whose tie it is meant to show."""
        rows, width = self.stored_rows(j), len(self.responses[j])
        stored = [entry for entry in self.manifest.get("refined", []) if entry["column"] == j]
        if solution := self.manifest["rational"].get(str(j)):
            stored.insert(0, solution)
        for entry in stored:
            numerators = [int(number, 16) for line in entry["numerators"] for number in line]
            if len(numerators) == (len(rows) + self.intercept) * width:
                values = np.array(numerators, object) * fmpq(1, int(entry["denominator"], 16))
                theta = np.full((self.p, width), ZERO)
                theta[rows] = values.reshape(-1, width)[: len(rows)]
                yield theta, entry.get("tie")
        yield rational(self.theta[:, self.responses[j]]), None


class RationalData:
    """X, Y and s as rationals, on the samples of positive weight, and the true sigma."""

    def __init__(self, statement: Statement) -> None:
        self.statement = statement
        s = np.ones(statement.d) if statement.s is None else statement.s
        require(statement.d * statement.p <= MAX_ENTRIES, f"X has over {MAX_ENTRIES:,} entries")
        X, (places, values) = np.zeros((statement.d, statement.p)), statement.X
        X[places] = values
        self.s, self.X, self.Y = rational(s[s > 0]), X[s > 0], statement.Y[s > 0]
        for a in statement.constant_columns:
            spread, size = np.ptp(self.X[:, a]), np.abs(self.X[:, a]).max()
            require(spread <= MOST_SPREAD * size, "a column that is taken as constant is not")
            self.X[:, a] = self.X[0, a]
        self.total = self.s.sum()
        self.X_transposed = fmpq_mat(statement.p, len(self.s))
        self.sigma = np.full(statement.p, ONE)
        # A bound on |x' s E| / |E| for each column x, and any difference E of two residuals.
        self.column_norms = np.full(statement.p, ZERO)
        for a, x in enumerate(map(rational, self.X.T)):
            for k, entry in enumerate(x):
                self.X_transposed[a, k] = entry
            weighted = self.s * x
            squares = weighted @ x
            centred = squares - weighted.sum() ** 2 / self.total
            if statement.standardize and centred:  # a constant column is not scaled
                self.sigma[a] = root(centred / self.total)
            # With an intercept, residuals are orthogonal to the column of ones.
            self.column_norms[a] = root(centred if statement.intercept else squares)

    def canonical_form(self, block: int) -> list[list[fmpq]]:
        """Equal for blocks that have the same ratio at any residual, if their weights are equal:
        blocks whose columns, once centred and scaled, differ only in order and sign."""
        statement, forms = self.statement, []
        for x in rational(self.X[:, statement.rows[block]].T):
            is_scaled = statement.standardize and (x != x[0]).any()
            x = x - x[0] if statement.intercept else x
            first = next((entry for entry in x if entry), ONE)
            x = x / abs(first) if is_scaled else x
            forms.append(list(-x if first < 0 and not statement.norm.nonnegative else x))
        return sorted(forms)


# The proof


class BlockColumn:
    """The problem of block column j."""

    def __init__(self, data: RationalData, j: int) -> None:
        self.data, self.statement, self.j = data, data.statement, j
        self.Y = rational(data.Y[:, self.statement.responses[j]])
        weights, support = self.statement.weights[:, j], self.statement.support[:, j]
        # A block of infinite weight is zero, and has the ratio 0.
        penalised = (weights > 0) & (weights < np.inf)
        self.active = np.flatnonzero(penalised & support).tolist()
        self.inactive = np.flatnonzero(penalised & ~support).tolist()
        self.weights = {i: rational(weights[i]) for i in self.active + self.inactive}
        self.rows = [a for i in self.active for a in self.statement.rows[i]]
        self.X_active = to_matrix(rational(data.X[:, self.rows]))

        # Independent columns that span the unpenalised ones, the intercept's among them.
        rows = [a for i in np.flatnonzero(weights == 0) for a in self.statement.rows[i]]
        ones = np.ones((len(data.s), int(self.statement.intercept)))
        unpenalised = rational(np.hstack([data.X[:, rows], ones]))
        echelon, rank = (to_matrix(unpenalised.T * data.s) * to_matrix(unpenalised)).rref()
        unpenalised = unpenalised[:, [np.flatnonzero(line)[0] for line in to_array(echelon)[:rank]]]
        self.unpenalised = to_matrix(unpenalised)
        self.unpenalised_weighted = to_matrix(unpenalised.T * data.s)
        self.unpenalised_gram = self.unpenalised_weighted * self.unpenalised

    def residual_and_correlation(self, theta: Array) -> tuple[Array, Array]:
        """R and X' s R, with Theta read on the active blocks, and the unpenalised columns fitted
        by least squares. So R is exactly orthogonal to those."""
        residual = to_matrix(self.Y) - self.X_active * to_matrix(theta[self.rows])
        coefficients = self.unpenalised_gram.solve(self.unpenalised_weighted * residual)
        residual -= self.unpenalised * coefficients
        R = to_array(residual)
        return R, to_array(self.data.X_transposed * to_matrix(self.data.s[:, None] * R))

    def enclose(self, theta: Array, weights: Mapping[int, fmpq]) -> dict[int, Interval]:
        """Bounds on the ratio of each inactive block, in the problem with these weights."""
        data, rows, norm = self.data, self.statement.rows, self.statement.norm
        t = {i: self.statement.lam * weight * data.total for i, weight in weights.items()}
        theta = theta * (theta > 0) if norm.nonnegative else theta
        R, correlation = self.residual_and_correlation(theta)
        # Under the constraint, the dual norm counts only the positive entries.
        magnitudes = correlation if norm.nonnegative else np.abs(correlation)

        def ratio(i: int, shift: Number, bound: Callable[[Number], fmpq]) -> fmpq:
            """A bound on the ratio, after moving each entry of X_i' s R by `shift` column norms."""
            shifts = data.column_norms[rows[i]] * shift
            moved = (magnitudes[rows[i]].T + shifts) / data.sigma[rows[i]]
            return bound(norm.dual([max(bound(m), ZERO) for m in moved.flat]) / t[i])

        # U = R / alpha is feasible for the dual problem, and the gap at U is
        # |R - U|^2 / 2 + sum_i (t_i N(sigma_i Theta_i) - <Theta_i, X_i' s U>).
        alpha = max([ONE, *(ratio(i, ZERO, upper) for i in self.active)])
        gap = (1 - 1 / alpha) ** 2 * (data.s @ (R * R)).sum() / 2
        gap -= (theta[self.rows] * correlation[self.rows]).sum() / alpha
        for i in self.active:
            scaled = np.abs(theta[rows[i]]).T * data.sigma[rows[i]]
            gap += upper(t[i] * norm.value([upper(m) for m in scaled.flat]))

        # |R - R*| <= radius, so each entry of X' s R is within radius * |x| of that of X' s R*.
        # An exact rational solution has the gap 0, which settles a tie too.
        radius = root(2 * gap)
        return {i: (ratio(i, -radius, lower), ratio(i, radius, upper)) for i in self.inactive}

    def weights_for_tie(self, block: int) -> dict[int, fmpq]:
        """The weights, but heavier on the active duplicates of the inactive `block`.

        If its ratio is below 1, so is theirs, and they are zero in every solution. Making them
        heavier then changes nothing. So a ratio of 1 or more with these weights proves the same
        with the true ones. A tie becomes a ratio just above 1, which `enclose` can show.
        """
        weights, form = dict(self.weights), self.data.canonical_form(block)
        for i in self.active:
            if weights[i] == weights[block] and self.data.canonical_form(i) == form:
                weights[i] *= HEAVIER
        return weights

    def bounds(self, theta: Array, tie: int | None) -> dict[int, Interval]:
        """What one candidate proves about the ratios."""
        with ctx.workprec(BITS):
            if tie is None:
                return self.enclose(theta, self.weights)
            if tie not in self.inactive:
                return {}
            low, high = self.enclose(theta, self.weights_for_tie(tie))[tie]
            return {tie: (ONE, high)} if low >= 1 else {}

    def best_bounds(self) -> dict[int, Interval]:
        """The bounds from the first candidate that decides, or else from the last."""
        for theta, tie in self.statement.candidates(self.j):
            bounds = self.bounds(theta, tie)
            if self.verdict(bounds) != "undecided":
                break
        return bounds

    def verdict(self, bounds: Mapping[int, Interval]) -> str:
        if any(low >= 1 for low, _ in bounds.values()):
            return "failure"
        below = all(i in bounds and bounds[i][1] < 1 for i in self.inactive)
        return "success" if below else "undecided"


def prove(statement: Statement) -> tuple[str, dict[int, dict[int, Interval]]]:
    """The verdict, and the bounds that prove it, by block column and block."""
    with ctx.workprec(BITS):
        data = RationalData(statement)
    verdict, proved = "success", {}
    for j in range(len(statement.responses)):
        column = BlockColumn(data, j)
        proved[j] = column.best_bounds()
        if column.verdict(proved[j]) == "failure":
            return "failure", proved
        if column.verdict(proved[j]) == "undecided":
            verdict = "undecided"
    return verdict, proved


def main(arguments: list[str]) -> int:
    try:
        require(len(arguments) == 1, "usage: python verifier.py CERTIFICATE")
        with np.load(arguments[0], allow_pickle=False) as archive:
            require(len(set(archive.files)) == len(archive.files), "two arrays have one name")
            statement = Statement(dict(archive))
        verdict, _ = prove(statement)
        print(f"Verdict: {verdict} at lambda = {statement.manifest['lam']!r}")
        print(f"Samples: {statement.d}, predictors: {statement.p}, responses: {statement.r}")
        print(f"Penalty: {json.dumps(statement.manifest['penalty'])}")
        print(f"Intercept: {statement.intercept}, standardised: {statement.standardize}")
        print(f"Block weights: {statement.weights.min()} to {statement.weights.max()}")
        if (s := statement.s) is not None:
            print(f"Sample weights: {s.min()} to {s.max()}, {(s == 0).sum()} of them zero")
        if statement.constant_columns:
            print(f"Columns of X taken as constant, from 0: {statement.constant_columns}")
        print(f"Support tested: {statement.support.sum()} of {statement.support.size} blocks")
        print(f"Digest: {statement.digest()}")
    except Exception as error:
        print(f"Error: cannot check this certificate: {error!a}", file=sys.stderr)
        return 2
    return {"success": 0, "failure": 1, "undecided": 3}[verdict]


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
