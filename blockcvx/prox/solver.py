"""The outer loop: block columns advance side by side and share their passes over X."""

from collections.abc import Iterator, Sequence
from threading import Event

import numpy as np

from ..progress import Progress
from ..reductions import BlockColumn, Fit, Outcome
from .descent import Descent
from .polish import polish
from .threads import thread_map

RESPONSES_PER_PASS = 64  # enough for a matrix product to run at full speed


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

    A `polished` outcome keeps the assessment from before polishing.
    """
    cancelled = Event()
    descents = [
        Descent(column, cancelled, None if starts is None else starts[j])
        for j, column in enumerate(columns)
    ]
    with thread_map(n_jobs, cancelled) as run, Progress("Solving") as progress:
        for lam in lams:
            for descent in descents:
                descent.aim(lam, tol, max_iter)
            pending = descents
            while pending:
                unfinished = run(_round, _batches(pending))
                pending = [descent for batch in unfinished for descent in batch]
                run(Descent.improve, pending)
                progress.advance(0)
            if polished:
                run(lambda descent: polish(descent.working, descent.lam), descents)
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


def _round(batch: list[Descent]) -> list[Descent]:
    """One pass over X; returns the block columns whose gap is still too large."""
    if stale := [descent for descent in batch if descent.needs_pass]:
        residuals = np.concatenate([descent.residual for descent in stale], axis=1)
        correlation, start = stale[0].column.design.correlate(residuals), 0
        for descent in stale:
            stop = start + len(descent.column.responses)
            descent.observe(correlation[:, start:stop])
            start = stop
    return [descent for descent in batch if not descent.judge()]
