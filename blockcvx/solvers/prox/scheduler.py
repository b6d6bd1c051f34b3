"""Running the solver on all block columns side by side, with shared passes over X and threads."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from threading import Event

from blockcvx._utils.progress import Progress
from blockcvx._utils.threads import serial_map, thread_map
from blockcvx.core.block_column import BlockColumn, Fit
from blockcvx.core.generalised import GeneralisedColumn
from blockcvx.solvers.outcome import Outcome

from .costs import MIN_THREAD_COST, RESPONSES_PER_PASS
from .full_gradient import FullGradient
from .gap_terms import Working
from .generalised_working_set import GeneralisedWorkingSet
from .screening import DualNormBounds, refresh_bounds
from .solver import Pause, solve_column
from .working_set import WorkingSet


def solve_columns(
    columns: Sequence[BlockColumn | GeneralisedColumn],
    lams: Sequence[float],
    *,
    tol: float,
    max_iter: int,
    starts: Sequence[Fit] | None = None,
    n_jobs: int | None = None,
    polished: bool = False,
) -> Iterator[list[Outcome]]:
    """For each λ in turn, the outcome of every block column; each warm-starts the next.

    Block columns that hold the same X share their passes over it. A `polished`
    outcome keeps the gap from before polishing.
    """
    cancelled = Event()
    gradients: dict[int, FullGradient] = {}
    solvers = []
    for j, column in enumerate(columns):
        if id(column.design.X) not in gradients:
            gradients[id(column.design.X)] = FullGradient(column.design)
        start = None if starts is None else starts[j]
        working: Working
        if isinstance(column, BlockColumn):
            working = WorkingSet(column, start)
            residual = column.target if start is None else working.residual()
        else:
            working = GeneralisedWorkingSet(column, start)
            residual = working.residual()
        bounds = DualNormBounds(column, gradients[id(column.design.X)], residual)
        solver = solve_column(
            working,
            bounds,
            lams,
            tol=tol,
            max_iter=max_iter,
            polished=polished,
            cancelled=cancelled,
        )
        solvers.append(solver)

    with thread_map(n_jobs, cancelled) as on_threads, Progress("Solving"):
        for lam in lams:
            latest = [next(solver) for solver in solvers]
            while paused := {j: step for j, step in enumerate(latest) if isinstance(step, Pause)}:
                on_threads(partial(refresh_bounds, lam=lam), _batches(paused.values()))
                cost = sum(pause.expected_cost for pause in paused.values())
                run = on_threads if cost > MIN_THREAD_COST * len(paused) else serial_map
                for j, step in zip(paused, run(next, [solvers[j] for j in paused]), strict=True):
                    latest[j] = step
            yield [step for step in latest if isinstance(step, Outcome)]


def _batches(pauses: Iterable[Pause]) -> list[list[DualNormBounds]]:
    """Groups of block columns that have the same design, and responses enough for one pass.

    They do not depend on the number of threads, so neither do the results.
    """
    batches = []
    unfilled: dict[FullGradient, tuple[list[DualNormBounds], int]] = {}
    for bounds, _ in pauses:
        batch, n_responses = unfilled.pop(bounds.gradient, ([], 0))
        if not batch:
            batches.append(batch)
        batch.append(bounds)
        n_responses += len(bounds.column.responses)
        if n_responses < RESPONSES_PER_PASS:
            unfilled[bounds.gradient] = batch, n_responses
    return batches
