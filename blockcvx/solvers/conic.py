"""One block column through CVXPY, with exact zeros and a gap whatever the penalty."""

import numpy as np

from blockcvx._utils.arrays import Floats, Mask, column_squares
from blockcvx.core.block_column import BlockColumn, Fit
from blockcvx.core.duality_gap import GAP_FLOOR, DualityGap, duality_gap, gap_and_dual_norms
from blockcvx.modeling import ColumnModel
from blockcvx.modeling.restricted import MAX_MODEL_ENTRIES

from .newton_system import has_jacobian
from .outcome import Outcome

# Duals further than this from the residual, relative to Y, fail the cross-check.
DUAL_TOLERANCE = 1e-4
# A block that passes λ by a smaller share adds no more than that share to the relative gap.
VIOLATION = 1e-9
FIRST_BLOCKS = 16
MAX_ROUNDS = 60
FINAL_SWEEPS = 100
WHOLE_MODEL_ENTRIES = 50_000  # a model up to this size is stated whole


def solve_with_cvxpy(column: BlockColumn, lam: float, solver: str, may_grow: bool) -> Outcome:
    """`may_grow` is for when most blocks can be expected to be zero."""
    if not column.penalty.is_norm:
        return _solve_without_norm(column, lam, solver)
    if column.penalty.scalar_prox is not None and has_jacobian(column.penalty):
        # A model past the limit is refused at once, not after it has grown to it.
        grows = may_grow and WHOLE_MODEL_ENTRIES < column.model_entries <= MAX_MODEL_ENTRIES
        return (_solve_by_growing if grows else _solve_and_polish)(column, lam, solver)
    outcome = _solve_by_rounds(column, lam, solver)
    return outcome if column.penalty.scalar_prox is None else _swept(column, lam, outcome)


def _swept(column: BlockColumn, lam: float, outcome: Outcome) -> Outcome:
    """With no Jacobian to polish by, sweeps of the prox add a conic answer's last digits."""
    from .prox.working_set import WorkingSet

    working = WorkingSet(column, outcome.fit)
    if not len(working.blocks):
        return outcome
    thresholds = column.thresholds(lam, working.blocks)
    goal = 1e-15 * column.design.n_samples * outcome.gap.objective
    working.descend(thresholds, goal, rough_goal=goal, cheap_sweeps=0, max_sweeps=FINAL_SWEEPS)
    fit = column.complete(working.fit())
    gap = duality_gap(column, lam, fit)
    if gap.value < outcome.gap.value:
        return outcome._replace(fit=fit, gap=gap)
    return outcome


def _solve_model(
    model: ColumnModel, solver: str, stop_early: bool = False
) -> tuple[Fit, Floats | None, int]:
    """The fit, the dual variable if it agrees with the fit's residual, and the iterations."""
    model.solve(solver, stop_early)
    column, iterations = model.column, model.iterations
    if not model.is_solved:
        return column.zero, None, iterations
    fit, dual = model.fit(), model.dual_residual()
    agrees = np.linalg.norm(dual - column.residual(fit)) <= DUAL_TOLERANCE * np.linalg.norm(
        column.Y
    )
    return fit, dual if agrees else None, iterations


def _solve_and_polish(
    column: BlockColumn, lam: float, solver: str, stop_early: bool = False
) -> Outcome:
    """Polishing can stall among nearly tied blocks; a model of those it kept is then easier."""
    first = _polished(column, lam, solver, stop_early)
    kept = np.isin(np.arange(len(column.axis)), first.fit.blocks)
    if first.gap.meets(VIOLATION) or kept[column.inverse_weights > 0].all():
        return first
    second = _polished(column.restricted_to(kept), lam, solver, stop_early)
    second = second._replace(gap=duality_gap(column, lam, second.fit))
    return second if second.gap.meets(VIOLATION) else first


def _polished(column: BlockColumn, lam: float, solver: str, stop_early: bool) -> Outcome:
    from .prox.polish import polish
    from .prox.working_set import WorkingSet

    fit, dual, iterations = _solve_model(ColumnModel(column, lam), solver, stop_early)
    working = WorkingSet(column, fit)
    polish(working, lam, dual)
    fit = column.complete(working.fit())
    return Outcome(fit, duality_gap(column, lam, fit), iterations, dual)


def _solve_by_growing(column: BlockColumn, lam: float, solver: str) -> Outcome:
    """Model the blocks that pull hardest, and twice as many while another violates optimality."""
    waiting = column.inverse_weights > 0
    levels = gap_and_dual_norms(column, lam, column.complete(column.zero))[1]
    room = FIRST_BLOCKS
    while True:
        ranked = np.flatnonzero(waiting)[np.argsort(-levels[waiting], kind="stable")]
        waiting[ranked if len(ranked) < 2 * room else ranked[:room]] = False
        part = column.restricted_to(~waiting)
        for stop_early in (True, False) if solver == "scs" else (False,):
            outcome = _solve_and_polish(part, lam, solver, stop_early)
            gap, levels = gap_and_dual_norms(column, lam, outcome.fit)
            is_whole = not (levels[waiting] > lam).any()
            if not is_whole or gap.meets(VIOLATION):
                break
        if is_whole:
            return outcome._replace(gap=gap)
        room = int(np.count_nonzero(~waiting & (column.inverse_weights > 0)))


def _solve_by_rounds(column: BlockColumn, lam: float, solver: str) -> Outcome:
    """Model only the blocks that violate optimality, then drop those that turn out to be zero.

    An interior-point answer has no zeros, so a block is zero exactly when it is left out.
    """
    chosen, dropped = np.zeros((2, len(column.axis)), dtype=bool)
    fit, iterations = column.complete(column.zero), 0
    dual: Floats | None = column.target
    gap, levels = gap_and_dual_norms(column, lam, fit)
    for _ in range(MAX_ROUNDS):
        violators = np.flatnonzero(~chosen & (levels > lam * (1 + VIOLATION)))
        if len(violators):
            room = max(FIRST_BLOCKS, np.count_nonzero(chosen))
            chosen[violators[np.argsort(-levels[violators])[:room]]] = True
        else:
            zero, faint = _vanishing(column, lam, fit, gap, levels)
            # A faint block may be a tie at zero. If not, it comes back as a violator, and stays.
            if not (leaving := chosen & (zero | (faint & ~dropped))).any():
                break
            chosen, dropped = chosen & ~leaving, dropped | leaving
        model = ColumnModel(column.restricted_to(chosen), lam)
        found, found_dual, steps = _solve_model(model, solver)
        if not model.is_solved:
            dual = None
            break
        fit, dual, iterations = column.complete(column.penalised_part(found)), found_dual, steps
        gap, levels = gap_and_dual_norms(column, lam, fit)
    return Outcome(fit, gap, iterations, dual)


def _vanishing(
    column: BlockColumn, lam: float, fit: Fit, gap: DualityGap, levels: Floats
) -> tuple[Mask, Mask]:
    """The blocks whose dual enclosure lies below λ, and those too faint to tell from zero."""
    zero, faint = np.zeros((2, len(column.axis)), dtype=bool)
    blocks, values = column.penalised_part(fit)
    if len(blocks):
        axis, n = column.axis.select(blocks), column.design.n_samples
        lengths = np.sqrt(column_squares(column.design.X[:, column.axis.members(blocks)]))
        radius = np.sqrt(2 * n * gap.rounding + 2 * n * gap.value)
        gains = axis.per_block(lambda s: column.penalty.gain(s, values.shape[1]), lengths[:, None])
        zero[blocks] = (
            levels[blocks] + 2 * radius * gains * column.inverse_weights[blocks] / n < lam
        )
        faint[blocks] = axis.sums(lengths * np.linalg.norm(values, axis=1)) <= 30 * radius
    return zero, faint


def _solve_without_norm(column: BlockColumn, lam: float, solver: str) -> Outcome:
    """With no dual norm, the gap is measured against the conic solver's own dual bound."""
    model = ColumnModel(column, lam)
    fit, dual, iterations = _solve_model(model, solver)
    if column.penalty.constrains:  # the solver may overstep a bound at zero
        faint = np.abs(fit.values) <= 1e-9 * np.abs(fit.values).max(initial=0.0)
        fit = Fit(fit.blocks, np.where(faint, 0.0, fit.values))
    objective = column.objective(lam, fit)
    if not model.is_solved or not np.isfinite(model.error):
        return Outcome(fit, DualityGap(objective, np.inf, column.null_objective), iterations)
    optimum, error = model.optimum(), model.error
    if len(fit.blocks):
        axis = column.axis.select(fit.blocks)
        lengths = np.sqrt(column_squares(column.design.X[:, column.axis.members(fit.blocks)]))
        sizes = axis.sums(lengths * np.linalg.norm(fit.values, axis=1))
        # Faint blocks become exact zeros if the objective is none the worse for it.
        ceiling = (
            (objective if objective < np.inf else optimum)
            + error
            + GAP_FLOOR * column.null_objective
        )
        for share in (1e-4, 1e-6, 1e-8, 1e-10, 0.0):
            kept = sizes > share * np.linalg.norm(column.Y)
            trial = fit.only(kept, column.axis)
            if (value := column.objective(lam, trial)) <= ceiling or not share:
                fit, objective = trial, value
                break
    gap = abs(objective - optimum) + error
    if len(column.dependent):
        fit = column.complete(column.penalised_part(fit))
    return Outcome(fit, DualityGap(objective, gap, column.null_objective), iterations, dual)
