"""One block column through CVXPY, with exact zeros and a gap whatever the penalty."""

from typing import NamedTuple

import numpy as np

from blockcvx._utils.arrays import Floats, Indices, Mask
from blockcvx.core.block_column import BlockColumn, Fit
from blockcvx.core.duality_gap import GAP_FLOOR, DualityGap, duality_gap, gap_and_dual_norms
from blockcvx.modeling import ColumnModel
from blockcvx.modeling.restricted import MAX_MODEL_ENTRIES
from blockcvx.penalties import Penalty

from .newton_system import has_jacobian
from .outcome import Outcome

# Duals further than this from the residual, relative to Y, fail the cross-check.
DUAL_TOLERANCE = 1e-4
# A block that passes λ by a smaller share adds no more than that share to the relative gap.
VIOLATION = 1e-9
FIRST_BLOCKS = 16
MAX_ROUNDS = 60
FINAL_EPOCHS = 100
WHOLE_MODEL_ENTRIES = 50_000  # a model up to this size is stated whole
NEGLIGIBLE_RADII = 30  # a block that moves XΘ by fewer gap-safe radii may well be zero
# Without a dual norm, these are taken for zero:
NEGLIGIBLE_ENTRY = 1e-9  # a constrained entry, relative to the largest
NEGLIGIBLE_SHARES = (1e-4, 1e-6, 1e-8, 1e-10, 0.0)  # a block, relative to Y; tried in turn


class _Answer(NamedTuple):
    """An `Outcome` without its gap. The dual variable is None if it fails the cross-check."""

    fit: Fit
    iterations: int
    dual_residual: Floats | None


def solve_with_cvxpy(column: BlockColumn, lam: float, solver: str, may_grow: bool) -> Outcome:
    """Solve with "clarabel" or "scs". `may_grow` says that most blocks are likely to be zero."""
    if not column.penalty.is_norm:
        return _solve_without_norm(column, lam, solver)
    if _can_polish(column.penalty):
        # A model past the limit is refused at once, not after it has grown to it.
        if may_grow and WHOLE_MODEL_ENTRIES < column.model_entries <= MAX_MODEL_ENTRIES:
            return _solve_by_growing(column, lam, solver)
        return _solve_and_polish(column, lam, solver)
    outcome = _solve_by_growing(column, lam, solver)
    if column.penalty.scalar_prox is None:
        return outcome
    return _finish_by_descent(column, lam, outcome)


def _can_polish(penalty: Penalty) -> bool:
    return penalty.scalar_prox is not None and has_jacobian(penalty)


def _solve_by_growing(column: BlockColumn, lam: float, solver: str) -> Outcome:
    """Model a few blocks, and up to twice as many while another violates optimality.

    An interior-point answer has no zeros. Where polishing cannot find them, a block is zero only
    if it is left out: so only violators enter, and blocks that turn out to be zero leave again.
    """
    can_polish = _can_polish(column.penalty)
    solve_part = _solve_and_polish if can_polish else _solve_unpolished
    # SCS is slow to add the last digits, which only the last model needs.
    early_stops = (True, False) if can_polish and solver == "scs" else (False,)
    in_model = np.zeros(len(column.axis), dtype=bool)
    dropped = in_model.copy()
    zero = column.complete(column.zero)
    gap, dual_norms = gap_and_dual_norms(column, lam, zero)
    outcome = Outcome(zero, gap, 0, column.target)
    for _ in range(MAX_ROUNDS):
        entering = _entering(column, lam, dual_norms, in_model, can_polish)
        in_model[entering] = True
        if not can_polish and not len(entering):
            screened, negligible = _zero_blocks(column, lam, outcome, dual_norms)
            # A negligible block may be a tie at zero. If not, it returns as a violator, and stays.
            leaving = in_model & (screened | (negligible & ~dropped))
            if not leaving.any():
                break
            in_model &= ~leaving
            dropped |= leaving

        part = column.restricted_to(in_model)
        for stop_early in early_stops:
            answer = solve_part(part, lam, solver, stop_early)
            if answer is None:
                return outcome._replace(dual_residual=None)
            gap, dual_norms = gap_and_dual_norms(column, lam, answer.fit)
            outcome = Outcome(answer.fit, gap, answer.iterations, answer.dual_residual)
            has_violator = (dual_norms[~in_model] > lam).any()
            if has_violator or gap.meets(VIOLATION):
                break
        if can_polish and not has_violator:
            break
    return outcome


def _entering(
    column: BlockColumn, lam: float, dual_norms: Floats, in_model: Mask, can_polish: bool
) -> Indices:
    """The blocks outside the model that have the largest dual norms, enough to double it."""
    count = max(FIRST_BLOCKS, int(in_model.sum()))
    if not can_polish:
        violators = np.flatnonzero(~in_model & (dual_norms > lam * (1 + VIOLATION)))
        return violators[np.argsort(-dual_norms[violators])[:count]]
    outside = np.flatnonzero(~in_model & (column.inverse_weights > 0))
    if len(outside) < 2 * count:
        return outside
    return outside[np.argsort(-dual_norms[outside], kind="stable")[:count]]


def _zero_blocks(
    column: BlockColumn, lam: float, outcome: Outcome, dual_norms: Floats
) -> tuple[Mask, Mask]:
    """The blocks that gap-safe screening shows to be zero, and those too small to tell from it."""
    screened = np.zeros(len(column.axis), dtype=bool)
    negligible = screened.copy()
    fit = column.penalised_part(outcome.fit)
    if len(blocks := fit.blocks):
        n = column.design.n_samples
        radius = outcome.gap.safe_radius(n)
        margins = 2 * radius * column.gains(blocks) * column.inverse_weights[blocks] / n
        screened[blocks] = dual_norms[blocks] + margins < lam
        negligible[blocks] = _contributions(column, fit) <= NEGLIGIBLE_RADII * radius
    return screened, negligible


def _contributions(column: BlockColumn, fit: Fit) -> Floats:
    """For each block of `fit`, a bound on ‖X_iΘ_i‖."""
    column_norms = column.design.column_norms[column.axis.members(fit.blocks)]
    return column.axis.select(fit.blocks).sums(column_norms * np.linalg.norm(fit.values, axis=1))


def _solve_model(model: ColumnModel, solver: str, stop_early: bool = False) -> _Answer:
    """The conic solver's own answer, which is Θ = 0 if it gives up."""
    model.solve(solver, stop_early)
    column = model.column
    if not model.is_solved:
        return _Answer(column.zero, model.iterations, None)
    fit = model.fit()
    dual = model.dual_residual()
    discrepancy = np.linalg.norm(dual - column.residual(fit))
    agrees = discrepancy <= DUAL_TOLERANCE * np.linalg.norm(column.Y)
    return _Answer(fit, model.iterations, dual if agrees else None)


def _solve_unpolished(
    column: BlockColumn, lam: float, solver: str, stop_early: bool
) -> _Answer | None:
    """The solver's answer with its unpenalised blocks refitted, or None if it gives up."""
    model = ColumnModel(column, lam)
    answer = _solve_model(model, solver, stop_early)
    if not model.is_solved:
        return None
    return answer._replace(fit=column.complete(column.penalised_part(answer.fit)))


def _solve_and_polish(
    column: BlockColumn, lam: float, solver: str, stop_early: bool = False
) -> Outcome:
    """Solve and polish; if that stalls among nearly tied blocks, again on the blocks it kept."""
    first = _solve_and_polish_once(column, lam, solver, stop_early)
    kept = np.isin(np.arange(len(column.axis)), first.fit.blocks)
    if first.gap.meets(VIOLATION) or kept[column.inverse_weights > 0].all():
        return first
    second = _solve_and_polish_once(column.restricted_to(kept), lam, solver, stop_early)
    second = second._replace(gap=duality_gap(column, lam, second.fit))
    return second if second.gap.meets(VIOLATION) else first


def _solve_and_polish_once(
    column: BlockColumn, lam: float, solver: str, stop_early: bool
) -> Outcome:
    from .prox.polish import polish
    from .prox.working_set import WorkingSet

    fit, iterations, dual = _solve_model(ColumnModel(column, lam), solver, stop_early)
    working = WorkingSet(column, fit)
    polish(working, lam, dual)
    fit = column.complete(working.fit())
    return Outcome(fit, duality_gap(column, lam, fit), iterations, dual)


def _finish_by_descent(column: BlockColumn, lam: float, outcome: Outcome) -> Outcome:
    """Add a conic answer's last digits by coordinate descent, for a prox with no Jacobian."""
    from .prox.kernel_arguments import Stopping
    from .prox.polish import POLISHED_GAP
    from .prox.working_set import WorkingSet

    working = WorkingSet(column, outcome.fit)
    if not len(working.blocks):
        return outcome
    goal = POLISHED_GAP * column.design.n_samples * outcome.gap.objective
    stopping = Stopping(strict_goal=goal, loose_goal=goal, strict_epochs=0, max_epochs=FINAL_EPOCHS)
    working.descend(column.thresholds(lam, working.blocks), stopping)
    fit = column.complete(working.fit())
    gap = duality_gap(column, lam, fit)
    if gap.value < outcome.gap.value:
        return outcome._replace(fit=fit, gap=gap)
    return outcome


def _solve_without_norm(column: BlockColumn, lam: float, solver: str) -> Outcome:
    """Solve the whole model. With no dual norm, the gap rests on the conic solver's dual bound."""
    model = ColumnModel(column, lam)
    fit, iterations, dual = _solve_model(model, solver)
    if column.penalty.constrains:  # the solver may overstep a bound at zero
        sizes = np.abs(fit.values)
        negligible = sizes <= NEGLIGIBLE_ENTRY * sizes.max(initial=0.0)
        fit = Fit(fit.blocks, np.where(negligible, 0.0, fit.values))
    objective = column.objective(lam, fit)
    if not model.is_solved or not np.isfinite(model.error):
        return Outcome(fit, DualityGap(objective, np.inf, column.null_objective), iterations)
    optimum = model.optimum()
    if len(fit.blocks):
        # Negligible blocks become exact zeros if the objective is none the worse for it.
        contributions = _contributions(column, fit)
        reference = objective if objective < np.inf else optimum
        acceptable = reference + model.error + GAP_FLOOR * column.null_objective
        for share in NEGLIGIBLE_SHARES:
            trial = fit.only(contributions > share * np.linalg.norm(column.Y), column.axis)
            objective = column.objective(lam, trial)
            if objective <= acceptable:
                break
        fit = trial
    gap = abs(objective - optimum) + model.error
    if len(column.dependent):
        fit = column.complete(column.penalised_part(fit))
    return Outcome(fit, DualityGap(objective, gap, column.null_objective), iterations, dual)
