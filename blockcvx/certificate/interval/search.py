"""Choosing the knots of one block column. None of this is trusted."""

import heapq
import math
from collections.abc import Iterator
from copy import copy
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np
from flint import arb

from blockcvx._utils.arrays import Objects
from blockcvx.certificate import refinement, verifier
from blockcvx.certificate.primal import TIGHTENING_ITERATIONS
from blockcvx.certificate.storage import StoredKnot
from blockcvx.core.block_column import Fit
from blockcvx.core.problem import Problem

from .proof import Allowance, ColumnProof, load

MAX_KNOTS = 3000  # in one block column
MAX_REFINING_STEPS = 8
MAX_DOUBTFUL_KNOTS = 40  # that more digits do not help; past them, none is refined
MOST_LOAD = 0.9  # a piece with more is divided, which keeps the proved margin near the true one
AIMED_LOAD = 0.7
NARROWEST_DOUBT = 1e-7  # relative width of a piece that ends at a knot which proves nothing
WIDEST_GIVEN_UP = 0.1  # relative width of a piece that is left because it needs too many knots


class _Plan(NamedTuple):
    n_pieces: int
    share: float  # where to divide first, from 0 to 1


class KnotSearch:
    """Knots by their λ, to which each call of `cover` adds. It needs the precision of `BITS`."""

    def __init__(self, problem: Problem, proof: ColumnProof) -> None:
        self.proof = proof
        self.knots: dict[float, verifier.Knot] = {}
        self._problem = problem
        j = proof.column.j
        weights = np.where(proof.column.statement.support[:, j], problem.weights[:, j], np.inf)
        self._restricted = problem.solver_form.block_column(j, weights)
        self._fits: dict[float, Fit] = {}
        self._loads: dict[tuple[Allowance, verifier.Knot, verifier.Knot], float] = {}
        self._n_doubtful = 0
        self._given_up: list[tuple[Allowance, float, float]] = []

    def cover(self, low: float, high: float, allowance: Allowance) -> Iterator[float]:
        """Add knots until they prove a claim from `low` to `high`, wherever that can be done.

        The widest piece is divided first, so that a λ at which the claim is false turns up early.

        Yields:
            Each λ at which a candidate in doubles does not prove the claim.
        """
        top = self._top(low, high)
        for lam in sorted({low, top, *self._between(low, top)}, reverse=True):
            yield from self._add(lam, allowance)
        pieces = sorted((a / b, a, b) for a, b in pairwise(self._between(low, top)))
        while pieces and len(self.knots) < MAX_KNOTS:
            _, a, b = heapq.heappop(pieces)
            if a < (middle := self._dividing(a, b, allowance)) < b:
                yield from self._add(middle, allowance)
                # One half alone may owe its load to a single jump of Θ, which few knots isolate.
                halves = (
                    self._needs_too_many(*half, allowance) for half in pairwise((a, middle, b))
                )
                if a > b * (1 - WIDEST_GIVEN_UP) and all(halves):
                    self._given_up.append((allowance, a, b))
                heapq.heappush(pieces, (a / middle, a, middle))
                heapq.heappush(pieces, (middle / b, middle, b))

    def lams(self, low: float, high: float) -> list[float]:
        """Those of the knots that `cover` has set for this interval, in order."""
        return self._between(low, self._top(low, high))

    def stored(self, lam: float) -> StoredKnot:
        column = self.proof.column
        return StoredKnot(column.j, lam, refinement.as_stored(column, self._whole(lam)))

    def _top(self, low: float, high: float) -> float:
        """The last knot. One above λ_max stands for every larger λ."""
        lambda_max = self._problem.lambda_max
        return min(high, max(low, 2 * lambda_max))

    def _between(self, low: float, high: float) -> list[float]:
        return sorted(lam for lam in self.knots if low <= lam <= high)

    def _whole(self, lam: float) -> Objects:
        """A knot's Θ on all rows, as the verifier takes it."""
        column, active = self.proof.column, self.knots[lam].theta
        theta = np.full((column.statement.p + 1, active.shape[1]), verifier.ZERO)
        theta[column.rows] = active
        return theta

    def _load(self, a: float, b: float, allowance: Allowance) -> float:
        key = allowance, self.knots[a], self.knots[b]
        if key not in self._loads:
            self._loads[key] = float(arb(load(*key)))
        return self._loads[key]

    def _add(self, lam: float, allowance: Allowance) -> Iterator[float]:
        """See to a knot at λ that proves the claim there, with more digits if it needs them."""
        if lam not in self.knots:
            self.knots[lam] = self.proof.knot(lam, self._solve(lam))
        if self._load(lam, lam, allowance) <= MOST_LOAD:
            return
        yield lam
        if self._n_doubtful >= MAX_DOUBTFUL_KNOTS:
            return
        column = copy(self.proof.column)
        column.statement = copy(column.statement)
        column.statement.lam = self.knots[lam].lam
        better = refinement.candidates(self._problem, column, self._whole(lam), column.weights)
        for theta in islice(better, MAX_REFINING_STEPS):
            knot = self.proof.knot(lam, theta)
            if knot.gap(knot) < self.knots[lam].gap(self.knots[lam]):
                self.knots[lam] = knot
            if self._load(lam, lam, allowance) <= MOST_LOAD:
                return
            if allowance(knot, knot) < -8 * knot.gap(knot):  # the claim is false
                break
        self._n_doubtful += 1

    def _solve(self, lam: float) -> Objects:
        """The restricted solution in doubles, from that of the nearest knot."""
        from blockcvx.solvers.prox.scheduler import solve_columns

        column, restricted = self.proof.column, self._restricted
        nearest = min(self._fits, key=lambda other: abs(other - lam), default=None)
        ((outcome,),) = solve_columns(
            [restricted],
            [lam],
            tol=0.0,
            max_iter=TIGHTENING_ITERATIONS,
            starts=None if nearest is None else [self._fits[nearest]],
            polished=True,
        )
        fit = self._fits[lam] = outcome.fit
        values = np.zeros((column.statement.p, len(restricted.responses)))
        values[restricted.axis.members(fit.blocks)] = fit.values
        theta = np.full((len(values) + 1, values.shape[1]), verifier.ZERO)
        theta[column.rows] = verifier.rational(restricted.design.to_user_units(values)[column.rows])
        return theta

    def _dividing(self, a: float, b: float, allowance: Allowance) -> float:
        """A λ at which to divide the piece from `a` to `b`; `a` if it is to be left."""
        doubtful = [self._load(lam, lam, allowance) > MOST_LOAD for lam in (a, b)]
        if all(doubtful) or (any(doubtful) and a > b * (1 - NARROWEST_DOUBT)):
            return a
        if self._load(a, b, allowance) <= MOST_LOAD and not any(doubtful):
            return a
        if any(low <= a and b <= high and of == allowance for of, low, high in self._given_up):
            return a
        middle = math.sqrt(a) * math.sqrt(b)
        if plan := self._plan(a, b, allowance):
            middle = a + (b - a) * plan.share
        # A short number keeps the rationals short, and a tie is likeliest at one.
        unit = math.ldexp(1.0, math.frexp(min(middle - a, b - middle))[1] - 6)
        return round(middle / unit) * unit if a < middle < b else (a + b) / 2

    def _needs_too_many(self, a: float, b: float, allowance: Allowance) -> bool:
        plan = self._plan(a, b, allowance)
        return plan is not None and plan.n_pieces > MAX_KNOTS - len(self.knots)

    def _plan(self, a: float, b: float, allowance: Allowance) -> _Plan | None:
        """How to divide a piece into few. None if it needs no dividing, or its load tells nothing.

        It takes the gap to grow as the square of the width, and the root of the allowance to be
        linear in λ. Equal factors on that root then give equal loads.
        """
        is_doubtful = any(self._load(lam, lam, allowance) > MOST_LOAD for lam in (a, b))
        if is_doubtful or not MOST_LOAD < (of_piece := self._load(a, b, allowance)) < math.inf:
            return None
        at_a, at_b = (allowance(self.knots[lam], self.knots[lam]) for lam in (a, b))
        half = min(max(float(arb(at_b / at_a).log()) / 4, -10), 10) or 1e-9
        shrinking = math.sqrt(min(of_piece / AIMED_LOAD, 1e12))
        count = max(math.ceil(half / math.asinh(math.sinh(half) / shrinking)), 2)
        return _Plan(count, math.expm1(2 * half * (count // 2) / count) / math.expm1(2 * half))
