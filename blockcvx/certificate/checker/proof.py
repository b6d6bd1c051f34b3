"""From the findings in each block column to the verdict and the claims (V1 to V3)."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from blockcvx._utils.arrays import Floats, Mask
from blockcvx._utils.interruptible import interruptibly
from blockcvx._utils.rounding import norm_above
from blockcvx.penalties import is_rigorous

from .candidate import Candidate
from .claims import Claims, RationalTheta, Refined, Verdict
from .enclosure import Enclosure
from .findings import Findings, findings_from
from .frame import Frame

if TYPE_CHECKING:
    from flint import fmpq

COLUMNS_PER_PASS = 16  # bounds the memory that candidates hold at once
TIE_WIDTH = 1e-5  # an enclosure wider than this does not show a tie


class Examination:
    """The findings for one candidate, to which exact solutions can add."""

    def __init__(self, frame: Frame, lam: float, support: Mask, theta: Floats) -> None:
        self.problem, self.lam, self.support, self.theta = frame.problem, lam, support, theta
        self.findings: list[Findings] = []
        self.rational: dict[int, RationalTheta] = {}
        self.refined: list[Refined] = []
        self._subgradient = np.empty(theta.shape)
        self._grids: dict[str, Any] = {}
        n_columns = support.shape[1]
        with np.errstate(all="ignore"):
            for first in range(0, n_columns, COLUMNS_PER_PASS):
                columns = range(first, min(first + COLUMNS_PER_PASS, n_columns))
                self._examine(frame, [Candidate(frame, j, support[:, j], theta) for j in columns])

    def _examine(self, frame: Frame, candidates: list[Candidate]) -> None:
        correlation, start = (np.hstack([c.V for c in candidates]).T @ frame.Z).T, 0
        for candidate in candidates:
            own = correlation[:, start : start + len(candidate.responses)]
            start += len(candidate.responses)
            self.findings.append(findings_from(candidate, Enclosure(candidate, self.lam, own)))
            unit = frame.total_weight * self.lam
            self._subgradient[:, candidate.responses] = own[: len(self.theta)] / unit

    def consider(self, rational: Mapping[int, RationalTheta]) -> None:
        """Use those of the claimed exact solutions that are exactly optimal."""
        from .exact import MAX_LOCAL_ENTRIES, exact_findings

        for j, theta in rational.items():
            own = self.theta[:, self.problem.blocks.col_axis.block(j)]
            claim = self.problem, self.lam, j, self.support[:, j], self.findings[j], theta, own
            size = int(np.count_nonzero(theta.numerators))
            if sharp := interruptibly(exact_findings, *claim, is_long=size > MAX_LOCAL_ENTRIES):
                self.findings[j], self.rational[j] = sharp, theta
        self._grids.clear()

    def narrow(self, j: int, bounds: Mapping[int, tuple["fmpq", "fmpq"]]) -> None:
        """Take the verifier's bounds on those blocks of block column j that are still open."""
        found, support = self.findings[j], self.support[:, j]
        is_open = found.open_blocks(support)
        self.findings[j] = found.within({i: bounds[i] for i in bounds if is_open[i]}, support)
        self._grids.clear()

    def grid(self, field: str) -> Any:
        """One field of the findings as a p̄×r̄ array."""
        if field not in self._grids:
            self._grids[field] = np.array([getattr(found, field) for found in self.findings]).T
        return self._grids[field]

    @property
    def violating(self) -> Mask:
        return ~self.support & (self.grid("lower") >= 1)

    @property
    def undecided(self) -> Mask:
        return ~self.support & ~self.grid("below_one") & ~self.violating

    @property
    def verdict(self) -> Verdict:
        """(V1)"""
        if self.violating.any():
            return Verdict.FAILURE
        return Verdict.UNDECIDED if self.undecided.any() else Verdict.SUCCESS

    def _claims(self, verdict: Verdict) -> tuple[bool | None, bool | None]:
        """(V2) `unique` and (V3) `exact_recovery`."""
        inactive = ~self.support
        # Where no inactive block passes 1, restricted solutions solve the whole block column.
        solves_whole = ~(inactive & ~(self.grid("upper") <= 1)).any(axis=0)
        columns = [
            self._column_is_unique(j) if solves_whole[j] else None for j in range(len(solves_whole))
        ]
        unique = _all_of(columns)
        missing = (self.support & self.grid("sometimes_zero")).any()
        # A second solution that the support does not hold must use a block outside it.
        spills = any(u is False and f.unique for u, f in zip(columns, self.findings, strict=True))
        if missing or spills or (inactive & self.grid("above_one")).any():
            return unique, False
        recovered = verdict is Verdict.SUCCESS and self.grid("always_nonzero")[self.support].all()
        return unique, True if recovered else None

    def _column_is_unique(self, j: int) -> bool | None:
        found, inactive = self.findings[j], ~self.support[:, j]
        if found.below_one[inactive].all() or found.unique is False:
            return found.unique
        shared = (found.always_nonzero[m].any() and inactive[m].any() for m in found.duplicates)
        return False if any(shared) else found.unique_with_ties

    def claims(self) -> Claims:
        problem, support, verdict = self.problem, self.support, self.verdict
        upper, (unique, exact_recovery) = self.grid("upper"), self._claims(verdict)
        margin = None if support.all() else float(1 - upper[~support].max())
        if margin == 0 and verdict is Verdict.SUCCESS:  # nearer to 1 than any double below it
            margin = min((f.exact_margin for f in self.findings if f.exact_margin), default=0.0)
        distances = [found.distance for found in self.findings]
        duplicates = tuple(
            tuple((int(i), j) for i in members)
            for j, found in enumerate(self.findings)
            for members in found.duplicates
        )
        copied = np.zeros(support.shape, dtype=bool)
        for members in duplicates:
            copied[tuple(zip(*members, strict=True))] = True
        zero = support & ~self.grid("used")
        at_one = ~self.grid("below_one") & (self.grid("lower") > 1 - TIE_WIDTH)
        # (V4) Where the witness succeeds, the restricted problem has the solutions of the whole.
        succeeds = (support | self.grid("below_one")).all(axis=0)
        vanishes = (self.grid("below_one") & (problem.weights > 0)) | np.isinf(problem.weights)
        with np.errstate(all="ignore"):  # a candidate can be of any size
            intercept = problem.preprocessed.design.intercept(self.theta)
            distance = None if None in distances else float(norm_above(np.array(distances)))
        return Claims(
            problem=problem,
            lam=self.lam,
            support=support,
            verdict=verdict,
            theta=problem.shaped(self.theta),
            intercept=problem.shaped(intercept),
            subgradient=problem.shaped(self._subgradient),
            lower=self.grid("lower"),
            upper=upper,
            margin=margin,
            unique=unique,
            exact_recovery=exact_recovery,
            distance=distance,
            rigorous=is_rigorous(problem.penalty),
            tied=support & (zero | copied) & at_one,
            zero=zero,
            nonzero=self.grid("always_nonzero") & succeeds,
            excluded=vanishes & succeeds,
            violating=self.violating,
            undecided=self.undecided,
            duplicates=duplicates,
            rational=dict(self.rational),
            refined=tuple(self.refined),
        )


def _all_of(claims: Iterable[bool | None]) -> bool | None:
    values = set(claims)
    return False if False in values else None if None in values else True
