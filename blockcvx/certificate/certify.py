"""`certify`: find ever better candidates until the checker can decide."""

from dataclasses import replace
from typing import Any

import numpy as np

from blockcvx._utils.arrays import Floats, Mask
from blockcvx._utils.interruptible import interruptibly
from blockcvx._utils.progress import track
from blockcvx._utils.validation import as_number
from blockcvx.arguments.doubles import find_rounding, require_unrounded
from blockcvx.core.block_column import Fit
from blockcvx.core.problem import Problem, theta_of
from blockcvx.errors import InputError
from blockcvx.solvers import solve
from blockcvx.solvers.backends import Settings, solve_sequence

from .checker import Verdict
from .checker.frame import Frame
from .checker.proof import TIE_WIDTH, Examination
from .evidence import decide_with_more_digits, is_small
from .result import Certificate
from .truth import compared_with

# solver="auto" goes through CVXPY up to this many coefficients, each block column counting 2,000.
MAX_AUTO_MODEL_ENTRIES = 250_000
MAX_CLAIM_UNKNOWNS = 120  # exact arithmetic for `unique` and `exact_recovery` alone
POLISHED = 1e-11  # a larger residual of (40) means that polishing began from the wrong pattern
TIGHTER = (1e-11, 0.0)  # the first usually reveals the pattern, at a fraction of the cost
MAX_SUPPORT_ROUNDS = 8
WEIGHT_ROUNDING = 1e-12  # allowed in each ratio, for weights such as √2 that are a few ulps off
FIRST_ITERATIONS, TIGHTENING_ITERATIONS = 20_000, 5000


def certify(
    problem: Problem, lam: float, support: Any = None, truth: Any = None, solver: str = "auto"
) -> Certificate:
    """Decide whether the primal-dual witness succeeds for a support at λ, with a proof.

    Args:
        support: p̄×r̄. By default it is the estimate's own blocks, plus those tied at 1.
            Unpenalised blocks always belong to it.
        truth: a p×r matrix Θ*, whose support is taken and which the estimate is compared with.
        solver: "prox", "clarabel" or "scs". "auto" takes S̃ from the dual variables of CVXPY with
            Clarabel if the restricted problem is small enough, and else uses the prox solver.
    """
    settings = Settings.checked(problem, solver, tol=1e-8, max_iter=FIRST_ITERATIONS)
    problem.penalty.require_norm("certify")
    lam = as_number("lam", lam, exact=True)
    if lam == 0:
        raise InputError("lam is 0, where the witness is undefined: pass a positive λ")
    if truth is not None:
        if support is not None:
            raise InputError("support and truth are both given: truth has a support, so pass one")
        given, truth = theta_of(truth).values, problem.as_theta(truth, "truth")
        require_unrounded(find_rounding("truth", given))
        support = problem.blocks.support_of(truth)

    search = _Search(problem, lam, settings, prefer_duals=solver == "auto")
    if support is None:
        search.examine_own_support()
    else:
        search.examine_support(problem.as_support(support))
    certificate = search.certificate(own_support=support is None)
    if problem.has_rounded_weights:
        certificate = certificate.allowing_for(WEIGHT_ROUNDING)
    if truth is None:
        return certificate
    estimate = certificate.theta
    if certificate.verdict is not Verdict.SUCCESS:
        estimate = solve(problem, lam, tol=1e-10, start=estimate).theta
    return compared_with(certificate, truth, problem.as_theta(estimate))


class _Search:
    """Holds the best candidate so far, and the checker's findings on it."""

    examination: Examination

    def __init__(self, problem: Problem, lam: float, settings: Settings, prefer_duals: bool):
        self.problem, self.lam, self.frame = problem, lam, Frame(problem)
        self.settings, self.prefer_duals = settings, prefer_duals
        self.fits: list[Fit] = []
        self.duals: list[Floats | None] = []

    def examine_support(self, support: Mask) -> None:
        self._solve(self._restricted_settings(support), support)
        self._examine(support)
        for tol in TIGHTER:
            if self.examination.verdict is Verdict.UNDECIDED or not self._is_polished():
                self._tighten(support, tol)
                self._examine(support)
        self._settle_exactly()

    def examine_own_support(self) -> None:
        self._solve(self.settings, None)
        support = self._nonzero_blocks()
        if (restricted := self._restricted_settings(support)) != self.settings:
            self._solve(restricted, support)
        self._examine_with_duplicates(self._nonzero_blocks())
        for tol in TIGHTER:
            if self.examination.verdict is not Verdict.SUCCESS or not self._is_polished():
                self._tighten(None, tol)
                self._examine_with_duplicates(self._nonzero_blocks())
        for _ in range(MAX_SUPPORT_ROUNDS):
            if not self._entering().any():
                self._settle_exactly()
            found, entering = self.examination, self._entering()
            if not entering.any():
                return
            if (entering & found.grid("above_one")).any():
                self._tighten(found.support | entering)
            self._examine_with_duplicates(found.support | entering)
        self._settle_exactly()

    def _entering(self) -> Mask:
        found = self.examination
        return found.violating | (found.undecided & (found.grid("lower") > 1 - TIE_WIDTH))

    def _examine_with_duplicates(self, support: Mask) -> None:
        """Which copy of a block a solver uses is an accident, so all of them are let in."""
        self._examine(self.frame.duplicates.added_to(support))

    def certificate(self, own_support: bool) -> Certificate:
        if self.examination.verdict is Verdict.UNDECIDED and is_small(self.problem):
            decide_with_more_digits(self.examination)
        duals, from_duals = [dual for dual in self.duals if dual is not None], None
        if len(duals) == len(self.duals):
            from_duals = self.problem.preprocessed.subgradient_from_duals(duals, self.lam)
        return replace(
            Certificate.from_claims(self.examination.claims()),
            own_support=own_support,
            solver=self.solver,
            dual_subgradient=from_duals,
        )

    def _restricted_settings(self, support: Mask) -> Settings:
        if self.prefer_duals:
            entries = sum(
                c.model_entries + 2000 for c in self.problem.preprocessed.block_columns(support)
            )
            if entries <= MAX_AUTO_MODEL_ENTRIES:
                return replace(self.settings, solver="clarabel")
        return self.settings

    def _solve(self, settings: Settings, support: Mask | None) -> None:
        (outcomes,) = solve_sequence(self.problem, [self.lam], settings, support, polished=True)
        self.solver, self.fits = settings.solver, [outcome.fit for outcome in outcomes]
        self.duals = [outcome.dual_residual for outcome in outcomes]
        failed = settings.solver != "prox" and any(dual is None for dual in self.duals)
        if failed and self.problem.penalty.scalar_prox is not None:
            self._tighten(support)
            self.solver = "prox"

    def _tighten(self, support: Mask | None, tol: float = 0.0) -> None:
        if self.problem.penalty.scalar_prox is None:
            return
        settings = replace(self.settings, solver="prox", tol=tol, max_iter=TIGHTENING_ITERATIONS)
        start = self.problem.preprocessed.assemble(self.fits)
        (outcomes,) = solve_sequence(self.problem, [self.lam], settings, support, start, True)
        self.fits = [outcome.fit for outcome in outcomes]

    def _nonzero_blocks(self) -> Mask:
        support = self.problem.weights == 0
        for j, fit in enumerate(self.fits):
            support[fit.blocks, j] = True
        return support

    def _examine(self, support: Mask) -> None:
        theta = self.problem.preprocessed.assemble(self.fits)
        self.examination = Examination(self.frame, self.lam, support, theta)

    def _is_polished(self) -> bool:
        return all(found.kkt_residual <= POLISHED for found in self.examination.findings)

    def _open_columns(self) -> dict[int, bool]:
        """The block columns that exact arithmetic could settle, and whether the verdict is open."""
        found = self.examination
        if found.verdict is Verdict.FAILURE:
            return {}
        unsure = found.support & ~found.grid("always_nonzero") & ~found.grid("sometimes_zero")
        undecided = np.asarray(found.undecided.any(axis=0))
        return {
            j: bool(undecided[j])
            for j, column in enumerate(found.findings)
            if undecided[j] or column.unique is None or (column.unique and unsure[:, j].any())
        }

    def _settle_exactly(self) -> None:
        if not (columns := self._open_columns()):
            return
        from .checker.exact import (
            MAX_LOCAL_ENTRIES,
            MAX_UNKNOWNS,
            ExactColumn,
            fits_exact_arithmetic,
            to_floats,
        )
        from .rational import solve_exactly

        problem, found, rational = self.problem, self.examination, {}
        reduced, theta = problem.preprocessed.block_columns(found.support), found.theta.copy()
        for j, verdict_is_open in track(columns.items(), "Exact arithmetic", len(columns)):
            support = found.support[:, j]
            if not fits_exact_arithmetic(problem, support | found.undecided[:, j]):
                continue
            exact = ExactColumn(problem, self.lam, j, support)
            most = MAX_UNKNOWNS if verdict_is_open else MAX_CLAIM_UNKNOWNS
            size = int(np.count_nonzero(self.fits[j].values)) if verdict_is_open else 0
            solution = interruptibly(
                solve_exactly,
                exact,
                reduced[j],
                self.fits[j],
                most,
                is_long=size > MAX_LOCAL_ENTRIES,
            )
            if solution is not None and solution.in_range:
                rational[j], inside = solution, exact.rows < len(theta)
                theta[exact.rows[inside, None], exact.responses] = to_floats(solution)[inside]
        if rational:
            scaled = problem.preprocessed.design.from_user_units(theta)
            self.fits = [column.fit_of(scaled) for column in reduced]
            self.examination = Examination(self.frame, self.lam, found.support, theta)
            self.examination.consider(rational)
