"""Running the solver on all block columns side by side, with shared passes over X and threads."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from threading import Event

from blockcvx._utils.progress import Progress
from blockcvx._utils.threads import Mapper, serial_map, thread_map
from blockcvx.core.block_column import BlockColumn, Fit
from blockcvx.core.generalised import GeneralisedColumn
from blockcvx.solvers.outcome import Outcome

from .costs import MIN_THREAD_COST, MIN_THREAD_JOBS, RESPONSES_PER_PASS
from .full_gradient import FullGradient
from .screening import Screening, refresh_bounds
from .solver import Options, Pause, solve_column


def solve_columns(
    columns: Sequence[BlockColumn | GeneralisedColumn],
    lams: Sequence[float],
    *,
    tol: float,
    max_iter: int,
    starts: Sequence[Fit] | None = None,
    n_jobs: int | None = None,
    polished: bool = False,
    is_of_penalty: bool = False,
) -> Iterator[list[Outcome]]:
    """For each λ in turn, the outcome of every block column; each warm-starts the next.

    Block columns that hold the same X share their passes over it. A `polished`
    outcome keeps the gap from before polishing.
    """
    options = Options(tol, max_iter, is_of_penalty, polished, len(columns), Event())
    gradients: dict[int, FullGradient] = {}
    solvers = []
    for j, column in enumerate(columns):
        if id(column.design.X) not in gradients:
            gradients[id(column.design.X)] = FullGradient(column.design.whole)
        start = None if starts is None else starts[j]
        solvers.append(solve_column(column, gradients[id(column.design.X)], lams, start, options))

    with thread_map(n_jobs, options.cancelled) as on_threads, Progress("Solving"):
        for lam in lams:
            latest = _resume(solvers, on_threads)
            while paused := {j: step for j, step in enumerate(latest) if isinstance(step, Pause)}:
                on_threads(partial(refresh_bounds, lam=lam), _batches(paused.values()))
                cost = sum(pause.expected_cost for pause in paused.values())
                run = on_threads if cost > MIN_THREAD_COST * len(paused) else serial_map
                for j, step in zip(paused, _resume([solvers[j] for j in paused], run), strict=True):
                    latest[j] = step
            yield [step for step in latest if isinstance(step, Outcome)]


def _resume(solvers: list[Iterator[Pause | Outcome]], run: Mapper) -> list[Pause | Outcome]:
    """The next step of each. Many go to a thread at once, as that costs as much as a light one."""
    if len(solvers) == 1:
        return [next(solvers[0])]
    length = max(len(solvers) // MIN_THREAD_JOBS, 1)
    jobs = [solvers[j : j + length] for j in range(0, len(solvers), length)]
    return [step for steps in run(partial(serial_map, next), jobs) for step in steps]


def _batches(pauses: Iterable[Pause]) -> list[list[Screening]]:
    """Groups of block columns that have the same design, and responses enough for one pass.

    They do not depend on the number of threads, so neither do the results.
    """
    batches = []
    unfilled: dict[FullGradient, tuple[list[Screening], int]] = {}
    for screening, _ in pauses:
        batch, n_responses = unfilled.pop(screening.gradient, ([], 0))
        if not batch:
            batches.append(batch)
        batch.append(screening)
        n_responses += len(screening.column.responses)
        if n_responses < RESPONSES_PER_PASS:
            unfilled[screening.gradient] = batch, n_responses
    return batches
