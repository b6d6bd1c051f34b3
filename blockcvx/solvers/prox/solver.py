"""The outer loop: block columns advance side by side and share their passes over X."""

from collections.abc import Iterator, Sequence
from functools import partial
from threading import Event

from blockcvx._utils.progress import Progress
from blockcvx._utils.threads import in_order, thread_map
from blockcvx.core.block_column import BlockColumn, Fit
from blockcvx.solvers.outcome import Outcome

from .descent import Descent
from .levels import Levels
from .passes import Passes

RESPONSES_PER_PASS = 64  # enough for a matrix product to run at full speed
THREAD_COST = 5e4  # counted nanoseconds; for less, threads only queue for the interpreter


def solve_columns(
    columns: Sequence[BlockColumn],
    lams: Sequence[float],
    *,
    tol: float,
    max_iter: int,
    starts: Sequence[Fit] | None = None,
    n_jobs: int | None = None,
    polished: bool = False,
) -> Iterator[list[Outcome]]:
    """For each λ in turn, the outcome of every block column; each warm-starts the next.

    A `polished` outcome keeps the gap from before polishing.
    """
    cancelled, first = Event(), columns[0]
    passes, gains, descents = Passes(first.design), {}, []
    for j, column in enumerate(columns):
        if (width := len(column.responses)) not in gains:
            gain = partial(first.penalty.gain, n_cols=width)
            gains[width] = first.axis.per_block(gain, passes.norms[:, None])
        levels = Levels(column, passes, gains[width])
        descents.append(Descent(column, levels, cancelled, None if starts is None else starts[j]))

    with thread_map(n_jobs, cancelled) as run, Progress("Solving"):
        for lam in lams:
            for descent in descents:
                descent.aim(lam, tol, max_iter)
            pending = descents
            while pending:
                unfinished = run(partial(_round, passes), _batches(pending))
                pending = [descent for batch in unfinished for descent in batch]
                heavy = sum(descent.cost for descent in pending) > THREAD_COST * len(pending)
                (run if heavy else in_order)(Descent.improve, pending)
            if polished:
                run(Descent.polish, descents)
            yield [descent.outcome() for descent in descents]


def _batches(descents: list[Descent]) -> list[list[Descent]]:
    # They do not depend on the number of threads, so neither do the results.
    batches: list[list[Descent]] = []
    width = RESPONSES_PER_PASS
    for descent in descents:
        if width >= RESPONSES_PER_PASS:
            batches.append([])
            width = 0
        batches[-1].append(descent)
        width += len(descent.column.responses)
    return batches


def _round(passes: Passes, batch: list[Descent]) -> list[Descent]:
    """At most one pass over X; returns the block columns whose gap is still too large."""
    if stale := [descent for descent in batch if descent.needs_pass]:
        residuals = [descent.levels.prepare(descent.residual) for descent in stale]
        rough = all(descent.levels.tolerates_rough(descent.lam) for descent in stale)
        correlation, start = passes.correlate(residuals, rough), 0
        for descent in stale:
            stop = start + len(descent.column.responses)
            descent.levels.read(correlation[:, start:stop], rough)
            descent.needs_pass, start = False, stop
    return [descent for descent in batch if not descent.judge()]
