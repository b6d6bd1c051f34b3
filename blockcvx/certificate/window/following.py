"""Surveying λ along the piecewise-linear path of the restricted problem, for `LInf` and `L1`."""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import reduce

import numpy as np

from blockcvx._utils.progress import track
from blockcvx._utils.threads import one_blas_thread
from blockcvx.certificate.checker import Proof, StandardisedProblem, Verdict
from blockcvx.core.rational import RationalColumn, fits_exact_arithmetic
from blockcvx.solvers.exact import solve_in_rationals

from .homotopy import ROUNDING, SIMULTANEOUS, Piece
from .intervals import Intervals, covers, intersection, midpoint, union, without
from .pattern import at
from .restriction import Restriction
from .strands import Strands
from .survey import Survey
from .vanishing import UnsettledError, Vanishing

END_WIDTH = 1e-8  # a narrower doubt, relatively, is just the rounding of an end
MAX_TIES = 30  # stretches that are put to `certify`
MAX_LIMIT_ENTRIES = 60  # in a support whose limit λ → 0 is put to exact arithmetic


def follow(survey: Survey) -> None:
    """Fill in the survey, one block column after another."""
    columns = survey.problem.preprocessed.block_columns()
    lengths = columns[0].design.column_norms
    doubts: dict[tuple[int, int], Intervals] = defaultdict(list)
    for j, column in enumerate(track(columns, "Following the path", len(columns))):
        restriction = Restriction(column, survey.support[:, j], lengths, survey.spend)
        strands = Strands(restriction, survey.spend)
        with one_blas_thread():
            for block, intervals in _Walk(survey, strands).doubts.items():
                doubts[block, j] += intervals
    _settle(survey, doubts)


class _Walk:
    """Follows one block column. `doubts` is where each inactive norm is within rounding of 1."""

    def __init__(self, survey: Survey, strands: Strands) -> None:
        self.survey, self.strands, self.small = survey, strands, strands.restriction
        self.n = self.small.column.design.n_samples  # τ = nλ
        self.doubts: dict[int, Intervals] = defaultdict(list)
        self.vanishing = Vanishing(strands, survey.spend)
        per_strand = [self._along(responses) for responses in strands.responses]
        for block in range(self.vanishing.n_blocks):
            survey.vanishing += reduce(intersection, (union(zero[block]) for zero in per_strand))

    def _pieces(self, responses: slice) -> Iterator[Piece]:
        if len(self.small.blocks):
            return self.strands.homotopy(responses).pieces(self.survey.spend)
        nothing = np.zeros((2, 0, responses.stop - responses.start))
        error = np.array([ROUNDING * self.strands.size(responses), 0.0])
        return iter([Piece(0.0, math.inf, nothing, nothing[:, :, 0], nothing, nothing, error)])

    def _along(self, responses: slice) -> dict[int, Intervals]:
        """Follow one strand; the result is where each block of the support can be zero on it."""
        survey, reached, blur_above = self.survey, math.inf, 0.0
        zero: dict[int, Intervals] = defaultdict(list)
        allowed = survey.spent + survey.path_budget
        for piece in self._pieces(responses):
            reached, high = piece.low / self.n, piece.high / self.n
            if len(self.small.outside) and not covers(survey.failing, reached, high):
                self._check_outside(piece, responses)
            if not covers(survey.failing, reached, high):
                try:
                    for block, (start, stop) in self.vanishing.on(piece, responses):
                        start = max(start * (1 - SIMULTANEOUS) - piece.blur, 0.0)
                        stop = stop * (1 + SIMULTANEOUS) + blur_above
                        zero[block].append((start / self.n, stop / self.n))
                except UnsettledError:
                    survey.maybe_vanishing.append((reached, high))
            blur_above = piece.blur
            if len(self.strands.responses) == 1:
                misfit = np.linalg.norm(at(piece.residual, piece.low)) + at(piece.error, piece.low)
                if (limit := self.small.failing_up_to(reached, misfit)) > survey.floor:
                    survey.fail((0.0, limit))
            if reached <= survey.floor:
                return zero
            if survey.spent > allowed:
                survey.stopped_at = max(survey.stopped_at, reached)
                break
        lost = survey.unsure if len(self.small.outside) else survey.maybe_vanishing
        lost.append((0.0, reached))
        return zero

    def _check_outside(self, piece: Piece, responses: slice) -> None:
        sure, possible, worst = self.strands.clear_parts(piece, responses)
        whole, n = [(piece.low, piece.high)], self.n
        if sure == whole[0]:
            return
        remaining = [possible] if possible else []
        self.survey.fail(*((low / n, high / n) for low, high in without(whole, remaining)))
        for low, high in without(remaining, [sure] if sure else []):
            self.doubts[worst(midpoint(low, high))].append((low / n, high / n))


def _settle(survey: Survey, doubts: dict[tuple[int, int], Intervals]) -> None:
    """Put to `certify` the stretches on which floating point cannot tell a norm from 1."""
    asked = 0
    for block, intervals in doubts.items():
        for low, high in without(union(intervals), survey.failing):
            if low >= high * (1 - END_WIDTH):
                survey.unsure.append((low, high))
                continue
            if covers(survey.failing, low, high):
                continue
            asked += 1
            if asked <= MAX_TIES and _is_exact_tie(survey, block, low, high):
                survey.fail((low, high))
            elif low or not _succeeds_in_the_limit(survey, high):
                survey.unsure.append((low, high))


def _is_exact_tie(survey: Survey, block: tuple[int, int], low: float, high: float) -> bool:
    """A norm that is exactly 1 at an arbitrary point of a flat stretch is 1 all along it."""
    if high < END_WIDTH * survey.problem.lambda_max:
        return False
    found = survey.certify(high - (high - low) / math.pi)
    copied = any(block in group for group in found.duplicates)
    return bool(found.violating[block] and (found.upper[block] == 1 or copied))


def _succeeds_in_the_limit(survey: Survey, high: float) -> bool:
    """Where the support fits Y to rounding error, only exact arithmetic sees down to λ = 0."""
    problem, blocks = survey.problem, survey.problem.blocks
    entries = blocks.row_axis.sizes @ survey.support @ blocks.col_axis.sizes
    if entries > MAX_LIMIT_ENTRIES or (problem.lambda_max and high > 1e-6 * problem.lambda_max):
        return False
    # Far below the rounding of the data, and at about its size.
    return all(_succeeds_exactly(survey, high * ratio) for ratio in (1e-30, 1e-4, 1e-2))


def _succeeds_exactly(survey: Survey, lam: float) -> bool:
    """Exact pivots from Θ = 0: at such a λ the floating-point solvers only crawl."""
    problem, support, rational = survey.problem, survey.support, {}
    for j, column in enumerate(problem.preprocessed.block_columns(support)):
        if not fits_exact_arithmetic(problem, np.isfinite(problem.weights[:, j])):
            return False
        survey.spend(1e3 * problem.X.size * len(column.responses))
        if solution := solve_in_rationals(
            RationalColumn(problem, lam, j, support[:, j]), column, column.zero
        ):
            rational[j] = solution
    nothing = np.zeros((problem.X.shape[1], problem.Y.shape[1]))
    proof = Proof(StandardisedProblem(problem), lam, support, nothing)
    proof.add_rational(rational)
    return proof.verdict is Verdict.SUCCESS
