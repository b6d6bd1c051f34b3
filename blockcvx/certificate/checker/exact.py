"""Checking a rational candidate in exact arithmetic, for polyhedral penalties (X1 to X4)."""

from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from flint import fmpq, fmpz, nmod_mat

from blockcvx._utils.arrays import Floats, Indices, Mask
from blockcvx._utils.rounding import above, norm_above
from blockcvx.core.partition import Axis
from blockcvx.core.problem import Problem
from blockcvx.penalties import PolyhedralPenalty, is_rigorous

from .claims import RationalTheta
from .findings import Findings
from .structure import (
    MAX_EXACT_ENTRIES,
    counted_samples,
    from_flint,
    rational_scale,
    rationals,
    raw_columns,
    to_flint,
)

MAX_UNKNOWNS = 1000
MAX_NULL_SPACE_UNKNOWNS = 200
MAX_LOCAL_ENTRIES = 300  # of Θ; with no more, no call of FLINT keeps Ctrl-C waiting
_PRIME = 2**61 - 1


class Atom(NamedTuple):
    """A matrix that is `values` in one block and zero elsewhere."""

    block: int
    values: Any


def fits_exact_arithmetic(problem: Problem, blocks: Mask) -> bool:
    """Whether the problem on these blocks is small enough, and has a rational solution."""
    rows = problem.blocks.row_axis.members(np.flatnonzero(blocks))
    return (
        isinstance(problem.penalty, PolyhedralPenalty)
        and is_rigorous(problem.penalty)
        and (len(rows) + 1) * len(problem.Y) <= MAX_EXACT_ENTRIES
        and rational_scale(problem, rows) is not None
    )


class ExactColumn:
    """One block column's restricted problem in rationals, with Θ in the user's units.

    Its blocks are those of the support with a finite weight, and then the intercept.
    """

    def __init__(self, problem: Problem, lam: float, j: int, support: Mask) -> None:
        assert isinstance(problem.penalty, PolyhedralPenalty)
        self.problem, self.penalty, self.weights = problem, problem.penalty, problem.weights[:, j]
        self.responses = problem.blocks.col_axis.block(j)
        self.blocks = np.flatnonzero(support & np.isfinite(self.weights))
        grid, samples, p = problem.blocks.row_axis, counted_samples(problem), problem.X.shape[1]
        intercept = np.arange(p, p + problem.fit_intercept)
        self.rows = np.concatenate([grid.members(self.blocks), intercept])
        self.axis = Axis(np.concatenate([grid.sizes[self.blocks], np.ones_like(intercept)]))
        s = np.ones(len(problem.Y)) if problem.sample_weight is None else problem.sample_weight
        self._s = rationals(s[samples])[:, None]
        self._unit_threshold = self._s.sum() * fmpq(*lam.as_integer_ratio())
        self.thresholds = [*self.thresholds_of(self.blocks), *(fmpq(0) for _ in intercept)]
        self.scale = self._scale_of(self.rows)

    @cached_property
    def Y(self) -> Any:
        responses = self.problem.Y[counted_samples(self.problem)][:, self.responses]
        return to_flint(rationals(responses))

    @cached_property
    def _columns(self) -> Any:
        return rationals(raw_columns(self.problem, self.rows))

    @cached_property
    def _X(self) -> Any:
        return to_flint(self._columns)

    @cached_property
    def weighted(self) -> Any:
        """Xᵀ·diag(s)."""
        return to_flint((self._columns * self._s).T)

    def thresholds_of(self, blocks: Indices) -> Any:
        return rationals(self.weights[blocks]) * self._unit_threshold

    def _scale_of(self, rows: Indices) -> Any:
        return rational_scale(self.problem, rows)[:, None]

    def residual(self, theta: RationalTheta) -> Any:
        """Y − XΘ, times Θ's denominator."""
        return self.Y * theta.denominator - self._X * to_flint(theta.numerators)

    def correlation(self, residual: Any, rows: Indices | None = None) -> Any:
        """Σ s·x·residual/scale for the columns x of `rows`, by default the problem's own."""
        if rows is None:
            return from_flint(self.weighted * residual) / self.scale
        weighted = to_flint((rationals(raw_columns(self.problem, rows)) * self._s).T)
        return from_flint(weighted * residual) / self._scale_of(rows)

    def split(self, matrix: Any) -> list[Any]:
        return [matrix[self.axis.block(b)] for b in range(len(self.axis))]

    def penalty_terms(self, theta: Any) -> list[Any]:
        blocks = zip(self.thresholds, self.split(theta * self.scale), strict=True)
        return [t * self.penalty.value(block[None])[0] for t, block in blocks]

    def atom(self, block: int, shape: Any) -> Atom:
        """The atom that is `shape` in standardised units."""
        return Atom(block, shape.astype(object) / self.scale[self.axis.block(block)])

    def unit_atoms(self, block: int, entries: Mask) -> list[Atom]:
        places = np.arange(entries.size).reshape(entries.shape)
        return [Atom(block, (places == e).astype(int).astype(object)) for e in places[entries]]

    def combine(self, atoms: list[Atom], amounts: Any) -> Any:
        theta = np.full((len(self.rows), len(self.responses)), fmpq(0), dtype=object)
        for atom, amount in zip(atoms, amounts, strict=True):
            theta[self.axis.block(atom.block)] += atom.values * amount
        return theta

    @cached_property
    def _gram(self) -> Any:
        return self.weighted * self._X

    def hessian(self, atoms: list[Atom]) -> Any:
        """The inner products of the atoms' fitted values."""
        basis = np.zeros((len(self.responses), len(self.rows), len(atoms)), dtype=object)
        for a, atom in enumerate(atoms):
            basis[:, self.axis.block(atom.block), a] = atom.values.T
        parts = (part.transpose() * (self._gram * part) for part in map(to_flint, basis))
        return sum(parts, next(parts))


def null_space(hessian: Any) -> Any:
    """Its basis vectors, as the rows of an object array."""
    basis, nullity = hessian.numer_denom()[0].nullspace()
    return from_flint(basis).T[:nullity]


def to_floats(theta: RationalTheta) -> Floats:
    """Correctly rounded, as is Python's division of integers. Θ must be `in_range`."""
    values = [int(n) / theta.denominator for n in theta.numerators.ravel()]
    return np.reshape(values, theta.numerators.shape)


def exact_findings(
    problem: Problem,
    lam: float,
    j: int,
    support: Mask,
    found: Findings,
    theta: RationalTheta,
    user_theta: Floats,
) -> Findings | None:
    """`found` with what `theta` adds to it; None unless that is exactly optimal."""
    if not fits_exact_arithmetic(problem, support | found.open_blocks(support)):
        return None
    exact = ExactColumn(problem, lam, j, support)
    if theta.numerators.size != len(exact.rows) * len(exact.responses) or not theta.in_range:
        return None
    theta = theta._replace(numerators=theta.numerators.reshape(-1, len(exact.responses)))
    sharp = _sharpened(found, exact, theta, support, user_theta)
    if sharp is found:
        return None
    wider = support | ~sharp.below_one
    is_tied = (wider != support).any() and (sharp.upper <= 1).all()
    if is_tied and sharp.unique is not False and fits_exact_arithmetic(problem, wider):  # (X4)
        whole = ExactColumn(problem, lam, j, wider)
        padded = np.zeros((len(whole.rows), len(whole.responses)), dtype=object)
        padded[np.isin(whole.rows, exact.rows)] = theta.numerators
        theta, unknown = theta._replace(numerators=padded), replace(sharp, unique=None)
        sharp.unique_with_ties = _sharpened(unknown, whole, theta, wider, user_theta).unique
    return sharp


def _sharpened(
    found: Findings, exact: ExactColumn, theta: RationalTheta, support: Mask, user_theta: Floats
) -> Findings:
    penalty, denominator = exact.penalty, fmpz(theta.denominator)
    residual, values = exact.residual(theta), theta.numerators * fmpq(1)
    pulls, scaled = exact.split(exact.correlation(residual)), exact.split(values * exact.scale)
    norms = [penalty.dual_norm(pull[None])[0] / denominator for pull in pulls]
    costs = exact.penalty_terms(values)
    for b, t in enumerate(exact.thresholds):  # (X1)
        if norms[b] > t or (pulls[b] * scaled[b]).sum() != costs[b] * denominator:
            return found

    ratios = {i: norms[b] / t for b, i in enumerate(exact.blocks) if (t := exact.thresholds[b])}
    doubtful, grid = np.flatnonzero(found.open_blocks(support)), exact.problem.blocks.row_axis
    for i, t in zip(doubtful, exact.thresholds_of(doubtful), strict=True):  # (X2)
        pull = exact.correlation(residual, grid.block(i))
        ratios[i] = penalty.dual_norm(pull[None])[0] / denominator / t
    bounded = found.within({int(i): (ratio, ratio) for i, ratio in ratios.items()}, support)

    nonzero = np.zeros(len(support), dtype=bool)
    nonzero[exact.blocks] = exact.axis.nonzero(values != 0)[: len(exact.blocks)]
    unique = found.unique
    if unique is None:
        shares = [
            pull / (denominator * (t or 1)) for pull, t in zip(pulls, exact.thresholds, strict=True)
        ]
        unique = _is_unique(exact, values, shares, sum(costs))
    return replace(
        bounded,
        always_nonzero=nonzero if unique else found.always_nonzero,
        sometimes_zero=found.sometimes_zero | ~nonzero,
        unique=unique,
        distance=_distance(exact, theta, user_theta) if unique else None,
    )


def _is_unique(exact: ExactColumn, theta: Any, subgradients: list[Any], cost: Any) -> bool | None:
    """(X3) True by the rank of the pattern; False only by showing a second solution."""
    atoms: list[Atom] = []
    for b, (t, subgradient) in enumerate(zip(exact.thresholds, subgradients, strict=True)):
        if t == 0:
            atoms += exact.unit_atoms(b, np.ones(subgradient.shape, bool))
        # All solutions have the same penalty, so if one has none, none has.
        elif cost != 0 and exact.penalty.dual_norm(subgradient[None])[0] == 1:
            free, direction = exact.penalty.exact_span(subgradient)
            atoms += exact.unit_atoms(b, free)
            atoms += [exact.atom(b, direction)] if direction.any() else []
        if len(atoms) > MAX_UNKNOWNS:
            return None
    if not atoms:
        return True
    hessian = exact.hessian(atoms)
    if nmod_mat(hessian.numer_denom()[0], _PRIME).rank() == len(atoms):
        return True
    if len(atoms) > MAX_NULL_SPACE_UNKNOWNS:
        return None
    directions = [exact.combine(atoms, vector) for vector in null_space(hessian)]
    for direction in directions:
        step = direction * ((np.abs(theta).max() or 1) / np.abs(direction).max() / 2**400)
        if any(sum(exact.penalty_terms(theta + move)) == cost for move in (step, -step)):
            return False
    return None if directions else True


def _distance(exact: ExactColumn, theta: RationalTheta, user_theta: Floats) -> float:
    inside, bound = exact.rows < len(user_theta), np.abs(user_theta)
    nearest, rows = to_floats(theta)[inside], exact.rows[inside]
    bound[rows] = above(np.abs(user_theta[rows] - nearest) + np.spacing(np.abs(nearest)), 2)
    return float(norm_above(bound))
