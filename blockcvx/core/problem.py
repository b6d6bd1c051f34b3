"""The user's data and penalty, validated once."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from blockcvx._utils import validation
from blockcvx._utils.arrays import Data, Floats, Mask, Matrix, is_sparse, read_only
from blockcvx._utils.text import printable
from blockcvx._utils.validation import as_number, as_real_array
from blockcvx.arguments.doubles import find_rounding, private_copy
from blockcvx.arguments.labelled import pair_rows, unpack
from blockcvx.arguments.labels import Labels
from blockcvx.arguments.precision import as_precision, find_constant_columns
from blockcvx.errors import InputError
from blockcvx.losses import Squared
from blockcvx.penalties import Penalty

from .block_column import Fit
from .block_problem import BlockProblem, Theta, as_names, by_rows, fitted_grid
from .partition import Partition
from .preprocessed import Preprocessed
from .preprocessing import Design, preprocess

_ARGUMENTS = (
    "X",
    "blocks",
    "penalty",
    "weights",
    "fit_intercept",
    "standardize",
    "sample_weight",
    "feature_names",
    "response_names",
    "precision",
)


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Problem(BlockProblem):
    """Minimise ‖Y − XΘ‖²/2d + λ·Σ w_ij‖Θ^(i,j)‖ over the p×r matrix Θ.

    Args:
        X: d×p array, SciPy sparse matrix, or table of pandas, xarray, Arrow or Dask.
        Y: d×r responses. A vector gives a 1-D Θ. Labelled rows are paired with X's by label.
        blocks: the grid. By default each row of Θ is a block.
        penalty: the norm of a block, `LInf()` by default.
        weights: p̄×r̄, in [0, inf]. Zero leaves a block unpenalised; inf forces it to zero.
            "size" gives each block the dual norm of a block of ones, over that of the smallest.
        fit_intercept: add an unpenalised intercept per response.
        standardize: penalise as if each non-constant column of X had been divided by its standard
            deviation (divisor d). Θ stays in the user's units.
        sample_weight: one non-negative weight per row; the loss becomes Σ s_k‖r_k‖² / (2 Σ s_k).
        feature_names, response_names: for the columns of X and Y; by default a table's own.
        copy_X: keep a copy of X. False saves that memory, and X must then never change.
        precision: the typical relative error of X's values, as one number or one per column. By
            default it follows from their type. It decides `constant_columns` and numerical rank.

    Attributes:
        row_labels: the labels of the samples, or None.
        rounding: the first number given that a double cannot hold, in words; or None. Such a
            problem can be solved, but nothing can be proved about it.
        has_rounded_weights: whether "size" gave fractions or roots, such as 5/3 or √2.

    Example:
        With X = 2I, each row of Θ enters when λ falls below the ℓ1 norm of its row of XᵀY/d.

        >>> import numpy as np
        >>> import blockcvx as bc
        >>> problem = bc.Problem(2 * np.eye(4), [[6, 2], [-2, 0], [0, 0], [0, 1]])
        >>> problem
        Problem(4 samples, 4 predictors, 2 responses, 4×1 blocks, LInf())
        >>> problem.lambda_max
        4.0
    """

    X: Matrix
    Y: Floats
    fit_intercept: bool
    standardize: bool
    sample_weight: Floats | None
    row_labels: Labels | None
    rounding: str | None
    has_rounded_weights: bool
    precision: Floats
    _column_squares: Floats

    def __init__(
        self,
        X: Data,
        Y: Data,
        blocks: Partition | None = None,
        penalty: Penalty | None = None,
        weights: Data | None = None,
        fit_intercept: bool = False,
        standardize: bool = False,
        sample_weight: Data | None = None,
        *,
        feature_names: Iterable[object] | None = None,
        response_names: Iterable[object] | None = None,
        copy_X: bool = True,
        precision: Data | None = None,
    ) -> None:
        x_table, y_table, weight_table = pair_rows({"X": X, "Y": Y, "sample_weight": sample_weight})
        X = x_table.values
        Y = y_table.values
        sample_weight = weight_table.values
        matrix = validation.as_matrix("X", X)
        responses = as_real_array("Y", Y)
        is_vector = responses.ndim == 1
        responses = validation.as_matrix(
            "Y", (responses[:, None] if is_vector else responses).copy()
        )
        d, p = matrix.shape
        r = responses.shape[1]
        if len(responses) != d:
            raise InputError(f"X has {d} rows but Y has {len(responses)}: pass one row per sample")
        # A sparse X is a copy already.
        if validation.as_flag("copy_X", copy_X) and not is_sparse(matrix):
            matrix = private_copy(matrix)
        column_squares = validation.checked_column_squares("X", matrix)
        _check_responses(responses)
        blocks, penalty = fitted_grid(by_rows(p) if blocks is None else blocks, penalty, p, r)
        feature_names = as_names("feature_names", feature_names, x_table.columns, p)
        response_names = as_names("response_names", response_names, y_table.columns, r)
        vars(self).update(
            X=matrix,
            Y=responses,
            blocks=blocks.for_columns(feature_names, response_names),
            penalty=penalty,
            fit_intercept=validation.as_flag("fit_intercept", fit_intercept),
            standardize=validation.as_flag("standardize", standardize),
            sample_weight=validation.as_sample_weight(sample_weight, d),
            feature_names=feature_names,
            response_names=response_names,
            row_labels=x_table.rows,
            is_vector=is_vector,
            precision=as_precision(precision, X, p),
            _column_squares=column_squares,
        )
        vars(self)["weights"] = self._as_weights(weights)
        is_by_size = isinstance(weights, str)
        vars(self)["has_rounded_weights"] = is_by_size and bool((self.weights % 1).any())
        weights = None if is_by_size else weights
        given = {"X": X, "Y": Y, "weights": unpack(weights).values, "sample_weight": sample_weight}
        roundings = [find_rounding(name, value) for name, value in given.items()]
        vars(self)["rounding"] = next(filter(None, roundings), None)

    def restated(self, **changes: object) -> "Problem":
        """A problem on the same samples, in which some arguments of `Problem` are changed."""
        self.require_samples()
        arguments: dict[str, Any] = {name: getattr(self, name) for name in _ARGUMENTS}
        arguments["Y"] = self.shaped(self.Y)
        arguments.update(changes)
        problem = Problem(**arguments)
        vars(problem)["rounding"] = self.rounding or problem.rounding
        if "weights" not in changes:
            vars(problem)["has_rounded_weights"] = self.has_rounded_weights
        return problem

    @cached_property
    def constant_columns(self) -> Mask:
        """The columns of X that vary by rounding alone, on the rows of positive weight.

        The problem is the one in which each is replaced by its value in the first such row. None
        is marked without `fit_intercept` or `standardize`, where nothing would magnify rounding.
        """
        if not self.fit_intercept and not self.standardize:
            return read_only(np.zeros(self.X.shape[1], dtype=bool))
        return read_only(find_constant_columns(self.X, self.precision, self.sample_weight))

    @cached_property
    def preprocessed(self) -> Preprocessed:
        """The problem as the solvers take it. It is no part of the public interface."""
        return Preprocessed(self._design(), self.blocks, Squared(), self.penalty, self.weights)

    def _design(self) -> Design:
        if self.sample_weight is None and not self.fit_intercept and not self.standardize:
            return Design(
                self.X,
                self.Y,
                len(self.Y),
                known_squares=self._column_squares,
                precision=self.precision,
            )
        return preprocess(
            self.X,
            self.Y,
            fit_intercept=self.fit_intercept,
            standardize=self.standardize,
            sample_weight=self.sample_weight,
            constant_columns=self.constant_columns,
            precision=self.precision,
        )

    @cached_property
    def scale(self) -> Floats | None:
        """What `standardize` divides each column of X by."""
        return self.preprocessed.design.scale if self.standardize else None

    @cached_property
    def lambda_max(self) -> float:
        """The least λ at which every penalised block is zero. A ridge penalty's is infinite."""
        return self.preprocessed.lambda_max()

    @property
    def has_checker(self) -> bool:
        return self.penalty.is_norm

    def assemble(self, fits: Sequence[Fit]) -> Floats:
        return self.preprocessed.assemble(fits)

    def intercept_of(self, theta: Floats) -> Floats:
        return self.shaped(self.preprocessed.design.intercept(theta))

    def with_penalty(self, penalty: Penalty) -> "Problem":
        return self.restated(penalty=penalty)

    def loss_at(self, theta: Theta) -> float:
        design = self.preprocessed.design
        residual = design.residual(design.from_user_units(self.as_theta(theta)))
        return self.preprocessed.loss.value(residual) / design.n_samples

    def objective(self, theta: Theta, lam: float) -> float:
        """P(Θ) for a p×r matrix or a `Solution`, at the best intercept if there is one."""
        lam = as_number("lam", lam)
        return self.preprocessed.objective(self.as_theta(theta), lam)

    def gap(self, theta: Theta, lam: float) -> float:
        """The duality gap: an upper bound on P(Θ) minus the least value of P."""
        lam = as_number("lam", lam)
        return self.preprocessed.gap(self.as_theta(theta), lam)

    def subgradient(self, theta: Theta, lam: float) -> Floats:
        """S = Xᵀ(Y − XΘ)/(dλ), with X standardised if the problem is. Zero for λ = 0."""
        design = self.preprocessed.design
        residual = design.residual(design.from_user_units(self.as_theta(theta)))
        return self.shaped(self.preprocessed.subgradient(residual, as_number("lam", lam)))

    @printable
    def __repr__(self) -> str:
        (d, p), (n_rows, n_cols) = self.X.shape, self.blocks.shape
        notes = {
            ", intercept": self.fit_intercept,
            ", standardised": self.standardize,
            ", weighted blocks": (self.weights != 1).any(),
            ", weighted samples": self.sample_weight is not None,
            f", taken as constant: {self.list_constant_columns()}": self.constant_columns.any(),
        }
        return (
            f"Problem({d} samples, {p} predictors, {self.Y.shape[1]} responses, {n_rows}×{n_cols} "
            f"blocks, {self.penalty!r}{''.join(note for note, on in notes.items() if on)})"
        )


def require_problem(problem: object) -> Problem:
    if not isinstance(problem, Problem):
        raise InputError(f"problem is a {type(problem).__name__}: pass a blockcvx.Problem")
    return problem


def _check_responses(Y: Floats) -> None:
    # Each block column has a tolerance in its own units, so each response must be in range.
    faint = validation.checked_column_squares("Y", Y) < validation.SMALLEST_MAGNITUDE**2 * len(Y)
    for c in faint.nonzero()[0]:
        validation.require_moderate(f"the largest magnitude in Y[:, {c}]", np.abs(Y[:, c]).max())
