"""The cases of plain least squares."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import count
from typing import TypedDict, Unpack

import numpy as np
from scipy import sparse
from scipy.linalg import hadamard

from blockcvx._utils.arrays import Floats, read_only
from blockcvx.core.partition import Partition
from blockcvx.core.problem import Problem
from blockcvx.penalties import Penalty
from blockcvx.testing.planted import planted_problem
from blockcvx.testing.planted.paths import planted_path
from blockcvx.testing.planted.subgradients import prox_of

from .cases import Case, uneven_weights
from .couplings import COUPLED

MAX_CASES = 1000  # each seed of the battery has this many seeds for its cases
# With XᵀX = d·I and Y = X·TOY, the solution is the prox of each block of TOY.
TOY = np.array([[3, 1], [-1, 0], [0.2, 0.1], [0, -0.3]])
# Its magnitudes are equal within blocks and between them, to the last bit.
TIED_TOY = np.array([[3.0, -3], [-3, 2], [1.5, 1.5], [-1.5, 0]])
CENTRED = hadamard(8)[:, 1:5].astype(float)
# At 1 the gradient's Lipschitz constant is 1 too, which hides a prox that ignores its step.
X_SCALE = 1.7


class _Options(TypedDict, total=False):
    """The arguments of `planted_problem` that the cases vary."""

    n_samples: int
    n_active: int
    margin: float
    n_ties: int
    condition: float
    rank: int
    n_duplicates: int
    smallest: float
    scale: float
    x_scale: float
    lam: float
    noise: float
    weights: Floats
    X: Floats


HARD: dict[str, _Options] = {
    "narrow_margin": {"margin": 1e-4},
    "ties": {"n_ties": 2},
    "small_block": {"smallest": 1e-4},
    "all_active": {"n_active": 12},
    "ill_conditioned": {"condition": 1e3},
    "wide": {"n_samples": 10},
    "rank_deficient": {"rank": 8},
    "non_unique": {"n_duplicates": 1},
    "small_lambda": {"lam": 1e-3, "noise": 1e-3},
}
# A first-order method takes hundreds of steps to find even the support.
SLOW: dict[str, _Options] = {
    "ill_conditioned_margin": {
        "n_active": 10,
        "condition": 100,
        "margin": 0.01,
        "smallest": 0.01,
        "lam": 1e-3,
        "noise": 0.01,
    },
}
UNITS: dict[str, _Options] = {
    "y_times_1e-3": {"scale": 1e-3},
    "y_times_1e-8": {"scale": 1e-8},
    "y_times_1e8": {"scale": 1e8},
    "x_times_1e-6": {"x_scale": 1e-6},
    "x_times_1e6": {"x_scale": 1e6},
}
LAYOUTS: dict[str, Callable[[Floats], Floats]] = {
    "read_only": read_only,
    "fortran_order": np.asfortranarray,
    "strided": lambda array: array.repeat(2, axis=1)[:, ::2],
}


class LeastSquaresBuilder:
    """The least-squares cases of one penalty, on the richest grid that the solver supports."""

    def __init__(self, penalty: Penalty, features: set[str], seed: int) -> None:
        self.penalty = penalty
        self.features = features
        self._seeds = count(MAX_CASES * seed + 1)
        has_groups = bool(features & {"groups", "uneven_groups"})
        has_responses = bool(features & {"multi_response", "block_columns"})
        rows = [1, 2, 3] * 4 if "uneven_groups" in features else [1 + has_groups] * 12
        cols = [2, 3] if "block_columns" in features else [3 if has_responses else 1]
        self.blocks = Partition(rows, cols)
        self.toy = TOY[:, : 1 + has_responses]
        self.toy_rows = [2, 2] if has_groups else [1] * 4

    def cases(self) -> list[Case]:
        """Add new cases at the end, so that the others keep their numbers."""
        parts = (
            ("basic", self._basic()),
            ("hard", self._hard()),
            ("robust", self._robust()),
            ("hard", self._coupled()),
            ("hard", self._equal()),
            ("hard", self._correlated()),
            ("hard", self._large()),
            ("robust", self._mostly_zeros()),
            ("robust", self._extreme_options()),
            ("hard", self._large_blocks()),
            ("hard", (self._planted(name, **options) for name, options in SLOW.items())),
        )
        return [replace(case, grade=grade) for grade, cases in parts for case in cases]

    def _next_rng(self) -> np.random.Generator:
        return np.random.default_rng(next(self._seeds))

    def _planted(
        self, name: str, blocks: Partition | None = None, **options: Unpack[_Options]
    ) -> Case:
        """A planted problem. Each has the next seed, so the order of the cases matters."""
        options.setdefault("x_scale", X_SCALE)
        seed = next(self._seeds)
        made = planted_problem(blocks or self.blocks, self.penalty, seed=seed, **options)
        return Case(name, grade="", problem=made.problem, lam=made.lam, theta=made.theta)

    def _toy(
        self,
        name: str,
        lam: float = 1.0,
        unit: float = 1.0,
        X: Floats | None = None,
        weights: list[float] | None = None,
        target: Floats | None = None,
    ) -> Case:
        """The problem of `target`, or `TOY`, for an X with orthogonal columns of mean square 1."""
        X = 2 * np.eye(4) if X is None else X
        target = self.toy if target is None else target
        problem = Problem(X, unit * X @ target, Partition(self.toy_rows), self.penalty, weights)
        blocks = np.split(target, len(self.toy_rows))
        theta = [
            0 * block if np.isinf(weight) else prox_of(self.penalty, block, lam * weight)
            for block, weight in zip(blocks, problem.weights[:, 0], strict=True)
        ]
        return Case(name, grade="", problem=problem, lam=unit * lam, theta=unit * np.vstack(theta))

    def _basic(self) -> Iterator[Case]:
        yield self._toy("orthogonal")
        yield self._planted("planted")
        if self.blocks != (single := Partition([1] * 12, [1])):
            yield self._planted("one_response", single)
        yield self._planted("above_lambda_max", n_active=0)
        shape = self.blocks.shape
        if "weights" in self.features:
            yield self._planted("weights", weights=uneven_weights(self.blocks))
        if "zero_weights" in self.features and not self.penalty.constrains:
            free = np.ones(shape)
            free[1] = 0
            yield self._planted("zero_weight", weights=free)
        if "infinite_weights" in self.features:
            weights = [np.inf] + [1] * (len(self.toy_rows) - 1)
            yield self._toy("infinite_weight", lam=0.1, weights=weights)
        if "intercept" in self.features:
            case = self._toy("intercept", lam=0.25, X=CENTRED)
            X = CENTRED + np.array([5, -2, 0, 1])
            yield _restated(case, X=X, Y=case.problem.Y + 7, fit_intercept=True)
        if "standardize" in self.features:
            case = self._toy("standardize", lam=0.25, X=CENTRED)
            units = np.array([10, 0.1, 3, 1])
            theta = case.theta / units[:, None]
            yield _restated(case, theta, X=CENTRED * units, standardize=True)
        if "sample_weight" in self.features:
            case = self._planted("sample_weight")
            shares = np.linspace(0.1, 1.9, len(case.problem.Y))  # their mean is 1
            roots = np.sqrt(shares)[:, None]
            X = case.problem.X / roots
            Y = case.problem.Y / roots
            yield _restated(case, X=X, Y=Y, sample_weight=3 * shares)

    def _hard(self) -> Iterator[Case]:
        yield self._planted("at_lambda_max", n_active=0, n_ties=1)
        for name, options in HARD.items():
            if not (self.penalty.ridge and "n_duplicates" in options):
                yield self._planted(name, **options)

    def _robust(self) -> Iterator[Case]:
        if not self.penalty.ridge:  # which does not scale with X and Y
            yield self._toy("small_units", unit=1e-6)
            yield self._toy("large_units", unit=1e8)
            yield from (self._planted(name, **options) for name, options in UNITS.items())

        case = self._toy("zero_response")
        yield _restated(case, 0 * case.theta, Y=0 * case.problem.Y)
        X = case.problem.X
        size = self.toy_rows[0]
        theta = np.vstack([case.theta, 0 * case.theta[:size]])
        longer = Partition([*self.toy_rows, size])
        # The weights and the precision go back to their defaults, which fit the wider X.
        extras = {"zero_columns": 0 * X}
        if not self.penalty.ridge:  # which would share a coefficient out between the copies
            extras["duplicate_columns"] = X
        for name, extra in extras.items():
            wider = np.hstack([X, extra[:, :size]])
            yield _restated(
                self._toy(name), theta, X=wider, blocks=longer, weights=None, precision=None
            )
        yield replace(self._planted("after_other_data"), before=self._planted("other_data"))
        yield replace(self._toy("wrong_start"), arguments={"start": np.ones(self.toy.shape)})
        yield replace(self._toy("integer_x"), arguments={"X": X.astype(np.int64)})

        for name, layout in LAYOUTS.items():
            case = self._planted(name)
            arguments = {"X": layout(case.problem.X.copy()), "Y": layout(case.problem.Y.copy())}
            yield replace(case, arguments=arguments)
        if "sparse" in self.features:
            case = self._planted("sparse_csc")
            matrix = sparse.csc_array(case.problem.X)
            case = _restated(case, X=matrix)
            yield case
            for kind in ("csr", "coo"):
                yield replace(case, name=f"sparse_{kind}", arguments={"X": matrix.asformat(kind)})

    def _coupled(self) -> Iterator[Case]:
        for name, (lasso, lams) in COUPLED.items():
            made = planted_path(lasso, lams, self.blocks, self.penalty, self._next_rng(), X_SCALE)
            if made is None:
                return
            problem, thetas = made
            points = tuple(
                Case(name, "", problem, lam, theta) for lam, theta in zip(lams, thetas, strict=True)
            )
            if len(points) == 1:
                yield points[0]
            else:
                yield replace(points[-1], arguments={"lams": np.array(lams)}, points=points)

    def _equal(self) -> Iterator[Case]:
        yield self._toy("equal_magnitudes", target=TIED_TOY[:, : self.toy.shape[1]])
        if self.toy.shape[1] > 1:
            yield self._toy("equal_responses", target=TOY[:, [0, 1, 0]])

    def _correlated(self) -> Iterator[Case]:
        # At a larger λ the residual would dwarf what the weak directions of X add to the fit.
        yield self._planted("ill_conditioned_support", n_active=11, condition=100, lam=0.01)
        rng = self._next_rng()
        p = self.blocks.row_axis.length
        shape = 4 * p, p
        X = rng.standard_normal(shape) / 3 + rng.standard_normal((4 * p, 1))
        yield self._planted("correlated", X=X, n_active=9, lam=0.05)
        X = rng.standard_normal(shape) * rng.permutation(np.geomspace(0.1, 10, p))
        yield self._planted("uneven_columns", X=X, n_active=8, lam=0.05)
        if max(self.blocks.rows) > 1:
            X = rng.standard_normal((60, 24)) / 3 + rng.standard_normal((60, 6)).repeat(4, axis=1)
            grid = Partition([4] * 6, self.blocks.cols)
            yield self._planted("correlated_in_groups", grid, X=X, n_active=3, lam=0.05)

    def _large(self) -> Iterator[Case]:
        """Each is large in one way only, which keeps it quick."""
        yield self._planted("tall", n_samples=1100, n_active=4)
        cols = [self.toy.shape[1]]
        rows = self.blocks.rows * (1100 // sum(self.blocks.rows) + 1)
        yield self._planted("very_wide", Partition(rows, cols), n_samples=50, n_active=10, lam=0.01)
        single = Partition([1] * 150, cols)
        yield self._planted("large_support", single, n_samples=160, n_active=130, lam=0.02)

    def _mostly_zeros(self) -> Iterator[Case]:
        """A sparse X with an empty column, which an intercept cannot centre without filling it."""
        if "sparse" not in self.features:
            return
        rng = self._next_rng()
        p = self.blocks.row_axis.length
        X = rng.uniform(0.5, 3, (5 * p, p)) * (rng.random((5 * p, p)) < 0.1) + np.eye(5 * p, p)
        has_intercept = "intercept" in self.features
        centred = X - has_intercept * X.mean(axis=0)
        case = self._planted("mostly_zeros", X=centred, x_scale=1.0, n_active=4, lam=0.05)
        yield _restated(
            case,
            np.vstack([case.theta, 0 * case.theta[:1]]),
            X=sparse.csc_array(np.pad(X, [(0, 0), (0, 1)])),
            Y=case.problem.Y + 7 * has_intercept,
            blocks=Partition([*self.blocks.rows, 1], self.blocks.cols),
            fit_intercept=has_intercept,
            weights=None,
            precision=None,
        )

    def _extreme_options(self) -> Iterator[Case]:
        if "weights" in self.features:
            weights = uneven_weights(self.blocks)
            yield self._planted("small_weights", weights=1e-3 * weights, lam=200.0)
            yield self._planted("large_weights", weights=1e3 * weights, lam=2e-4)
        if "intercept" in self.features:
            standardize = "standardize" in self.features
            case = self._toy("constant_column", lam=0.25, X=CENTRED)
            size = self.toy_rows[0]
            yield _restated(
                case,
                np.vstack([case.theta, 0 * case.theta[:size]]),
                X=np.pad(CENTRED, [(0, 0), (0, size)], constant_values=3),
                blocks=Partition([*self.toy_rows, size]),
                weights=None,
                precision=None,
                fit_intercept=True,
                standardize=standardize,
            )
            # A solver that does not standardise need not centre X, and then would never converge.
            if standardize:
                case = self._toy("large_means", lam=0.25, X=CENTRED)
                yield _restated(case, X=CENTRED + 1e8, fit_intercept=True, standardize=True)
        if "sample_weight" in self.features:
            case = self._planted("zero_sample_weight")
            X, Y = case.problem.X, case.problem.Y
            shares = np.pad(np.ones(len(Y)), (5, 0))
            X, Y = np.vstack([X[:5], X]), np.vstack([Y[:5] + 10, Y])
            yield _restated(case, X=X, Y=Y, sample_weight=shares)
        if {"sample_weight", "intercept"} <= self.features:
            case = self._toy("ignored_outlier", lam=0.25, X=CENTRED)
            X, Y = (np.vstack([A, A[:1] + 20]) for A in (CENTRED, case.problem.Y))
            yield _restated(case, X=X, Y=Y, sample_weight=[1] * 8 + [0], fit_intercept=True)

    def _large_blocks(self) -> Iterator[Case]:
        """Blocks that have more columns, or more rows, than X has rows."""
        if self.toy.shape[1] > 1:
            yield self._planted("many_responses", Partition([1] * 12, [20]), n_samples=15)
        if max(self.blocks.rows) > 1:
            grid = Partition([20] * 4, self.blocks.cols)
            yield self._planted("large_groups", grid, n_samples=15, n_active=1, lam=0.05)


def _restated(case: Case, theta: Floats | None = None, **changes: object) -> Case:
    """The case with some arguments of its problem changed, and perhaps another solution."""
    problem = case.problem.restated(**changes)
    return replace(case, problem=problem, theta=case.theta if theta is None else theta)
