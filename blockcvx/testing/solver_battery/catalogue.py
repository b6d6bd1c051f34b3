"""The cases of the battery, shaped to what a solver supports."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TypedDict, TypeVar, Unpack

import numpy as np
from scipy import sparse
from scipy.linalg import hadamard

from blockcvx import losses as built_in_losses
from blockcvx._utils.arrays import Floats, read_only
from blockcvx._utils.validation import require_choice
from blockcvx.core.partition import Partition
from blockcvx.core.problem import Problem
from blockcvx.errors import InputError
from blockcvx.losses import Loss, Squared
from blockcvx.penalties import BUILT_IN, Penalty, from_record
from blockcvx.testing.planted import planted_problem

from .cases import Case
from .generalised import GeneralisedBuilder

T = TypeVar("T")
Penalties = Penalty | str | Iterable[Penalty | str]
Losses = Loss | str | Iterable[Loss | str]

FEATURES = (
    "groups",
    "uneven_groups",
    "multi_response",
    "block_columns",
    "weights",
    "zero_weights",
    "infinite_weights",
    "intercept",
    "standardize",
    "sample_weight",
    "sparse",
)
# These change what `problem.Y` means, so a solver gets them only if it asks.
ON_REQUEST = ("tasks", "missing")
GRADES = ("basic", "hard", "robust")
# With XᵀX = d·I and Y = X·TOY, the solution is the prox of each block of TOY.
TOY = np.array([[3, 1], [-1, 0], [0.2, 0.1], [0, -0.3]])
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


def battery(
    penalties: Penalties | None = None,
    supports: Iterable[str] | None = None,
    *,
    losses: Losses | None = None,
) -> list[Case]:
    """The graded cases for a solver, the same on every call.

    Args:
        penalties: one or several, as objects or names such as "l2" or "elastic-net". By default
            all built-in norms.
        supports: the `FEATURES` that the solver has; by default all. With none, the cases have
            one response and a block per predictor. Add "tasks" and "missing" to get those too.
        losses: one or several built-in ones, as objects or names such as "logistic". By default
            the squared loss.

    Returns:
        For each loss and penalty its basic, hard and robust cases, in that order.

    Example:
        >>> import blockcvx as bc
        >>> cases = bc.testing.battery("l2", supports=["intercept"])
        >>> [case for case in cases if case.grade == "basic"]
        [l2-orthogonal, l2-planted, l2-above_lambda_max, l2-intercept]
        >>> bc.testing.battery("l1", supports=[], losses="poisson")[:2]
        [poisson-l1-planted, poisson-l1-above_lambda_max]
    """
    features = _as_list(FEATURES if supports is None else supports)
    for feature in features:
        require_choice("supports", feature, FEATURES + ON_REQUEST)
    norms = [name for name, kind in BUILT_IN.items() if kind.is_norm]
    chosen = [
        penalty if isinstance(penalty, Penalty) else from_record({"name": penalty})
        for penalty in _as_list(norms if penalties is None else penalties)
    ]
    chosen_losses = [_as_loss(loss) for loss in _as_list(Squared() if losses is None else losses)]
    for argument, items in (("penalties", chosen), ("losses", chosen_losses)):
        if not items:
            raise InputError(f"{argument} is empty: name at least one")
    cases = []
    for loss_label, loss in zip(_labels(chosen_losses), chosen_losses, strict=True):
        prefix = "" if loss_label == Squared.name else f"{loss_label}-"
        for label, penalty in zip(_labels(chosen), chosen, strict=True):
            built = _cases(loss, penalty, set(features))
            cases += [replace(case, name=f"{prefix}{label}-{case.name}") for case in built]
    return cases


def _as_loss(loss: Loss | str) -> Loss:
    if not isinstance(loss, Loss):
        return built_in_losses.from_record({"name": loss})
    if not built_in_losses.is_built_in(loss):
        raise InputError(
            f"losses holds {loss!r}, which the battery has no cases for: pass a built-in loss"
        )
    return loss


def _labels(items: Sequence[Loss | Penalty]) -> list[str]:
    """Their names, with the position added to those that are repeated."""
    names = [getattr(item, "name", type(item).__name__) for item in items]
    return [name if names.count(name) == 1 else f"{name}{k + 1}" for k, name in enumerate(names)]


def _cases(loss: Loss, penalty: Penalty, features: set[str]) -> list[Case]:
    least_squares = _Builder(penalty, features)
    generalised = GeneralisedBuilder(loss, penalty, least_squares.blocks, features)
    complete = least_squares.cases() if loss.is_quadratic else generalised.of_complete_rows()
    cases = [*complete, *generalised.of_unequal_rows()]
    return sorted(cases, key=lambda case: GRADES.index(case.grade))


def _as_list(items: T | str | Iterable[T | str]) -> list[T | str]:
    """One item or several, as a list. A string is one item."""
    return list(items) if isinstance(items, Iterable) and not isinstance(items, str) else [items]


class _Builder:
    """The least-squares cases of one penalty, on the richest grid that the solver supports."""

    def __init__(self, penalty: Penalty, features: set[str]) -> None:
        self.penalty = penalty
        self.features = features
        self._seed = 0
        has_groups = bool(features & {"groups", "uneven_groups"})
        has_responses = bool(features & {"multi_response", "block_columns"})
        rows = [1, 2, 3] * 4 if "uneven_groups" in features else [1 + has_groups] * 12
        cols = [2, 3] if "block_columns" in features else [3 if has_responses else 1]
        self.blocks = Partition(rows, cols)
        self.toy = TOY[:, : 1 + has_responses]
        self.toy_rows = [2, 2] if has_groups else [1] * 4

    def cases(self) -> list[Case]:
        grades = zip(GRADES, (self._basic(), self._hard(), self._robust()), strict=True)
        return [replace(case, grade=grade) for grade, cases in grades for case in cases]

    def _planted(
        self, name: str, blocks: Partition | None = None, **options: Unpack[_Options]
    ) -> Case:
        """A planted problem. Each has the next seed, so the order of the cases matters."""
        self._seed += 1
        options.setdefault("x_scale", X_SCALE)
        made = planted_problem(blocks or self.blocks, self.penalty, seed=self._seed, **options)
        return Case(name, grade="", problem=made.problem, lam=made.lam, theta=made.theta)

    def _toy(
        self,
        name: str,
        lam: float = 1.0,
        unit: float = 1.0,
        X: Floats | None = None,
        weights: list[float] | None = None,
    ) -> Case:
        """The problem of `TOY`, for an X with orthogonal columns of mean square 1."""
        X = 2 * np.eye(4) if X is None else X
        problem = Problem(X, unit * X @ self.toy, Partition(self.toy_rows), self.penalty, weights)
        blocks = np.split(self.toy, len(self.toy_rows))
        theta = [
            0 * block if np.isinf(weight) else self.penalty.prox(block, lam * weight)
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
            uneven = np.geomspace(0.4, 2.5, np.prod(shape)).reshape(shape)
            yield self._planted("weights", weights=uneven)
        if "zero_weights" in self.features and not self.penalty.constrains:
            free = np.ones(shape)
            free[1] = 0
            yield self._planted("zero_weight", weights=free)
        if "infinite_weights" in self.features:
            weights = [np.inf] + [1] * (len(self.toy_rows) - 1)
            yield self._toy("infinite_weight", lam=0.1, weights=weights)
        centred = hadamard(8)[:, 1:5].astype(float)
        if "intercept" in self.features:
            case = self._toy("intercept", lam=0.25, X=centred)
            X = centred + np.array([5, -2, 0, 1])
            yield _restated(case, X=X, Y=case.problem.Y + 7, fit_intercept=True)
        if "standardize" in self.features:
            case = self._toy("standardize", lam=0.25, X=centred)
            units = np.array([10, 0.1, 3, 1])
            theta = case.theta / units[:, None]
            yield _restated(case, theta, X=centred * units, standardize=True)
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


def _restated(case: Case, theta: Floats | None = None, **changes: object) -> Case:
    """The case with some arguments of its problem changed, and perhaps another solution."""
    problem = case.problem.restated(**changes)
    return replace(case, problem=problem, theta=case.theta if theta is None else theta)
