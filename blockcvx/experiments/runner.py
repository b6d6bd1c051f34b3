"""Repeat a random trial over a grid, on any joblib back end."""

from collections.abc import Callable, Mapping
from math import isclose, isnan
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
import scipy.linalg  # noqa: F401  Its BLAS must be loaded before threads are limited.
from joblib import Parallel, delayed

from blockcvx._utils.progress import Progress
from blockcvx._utils.threads import one_blas_thread
from blockcvx._utils.validation import as_count, as_n_jobs
from blockcvx.errors import InputError

from .checkpoint import Checkpoint, Outcomes
from .grids import Point, as_scalar, grid_points, require_manageable

Trial = Callable[..., Mapping[str, Any]]


def run_trials(
    trial: Trial,
    grid: Any,
    n_trials: int = 100,
    *,
    seed: int = 0,
    n_jobs: int | None = None,
    checkpoint: str | PathLike[str] | None = None,
    settings: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """Call `trial(rng, **point)` `n_trials` times at each point; the result has a row per call.

    Trial k gets the same random stream at every point, made from `seed` and k alone. So a row does
    not depend on the workers, on resuming, on `n_trials` or on the rest of the grid.

    Args:
        trial: returns a dictionary of numbers, strings, bools or None. All its randomness must
            come from `rng`, a `numpy.random.Generator`.
        grid: a dictionary of lists, for all their combinations, or a list of dictionaries.
        n_jobs: worker processes, -1 for all cores. None leaves it to `joblib.parallel_config`,
            which is how to run on Dask.
        checkpoint: a JSON file that keeps finished trials. It is refused if the grid, the seed or
            `settings` differ, or if a saved trial, one per point, comes out differently now.
        settings: names and plain values that a checkpoint must also match.
    """
    points, n_trials = grid_points(grid), as_count("n_trials", n_trials)
    require_manageable(len(points) * n_trials)
    seed = as_count("seed", seed, least=0)
    n_jobs = as_n_jobs(n_jobs)
    if not callable(trial):
        raise InputError(f"trial is a {type(trial).__name__}: pass a function")
    if "trial" in points[0]:
        raise InputError("grid has the name 'trial', which numbers the trials: rename it")

    store, done = None, Outcomes()
    if checkpoint is not None:
        extra = {k: as_scalar(f"settings[{k!r}]", v) for k, v in (settings or {}).items()}
        own = {"the seed": seed, "the grid": points}
        store = Checkpoint(checkpoint, own | extra)
        done = store.read()
    wanted = [(at, k) for at in range(len(points)) for k in range(n_trials)]
    missing = [key for key in wanted if key not in done]
    # A function cannot be compared with the one that filled the file, but its results can.
    replays = list({key[0]: key for key in done if 0 <= key[0] < len(points)}.values())

    def results(keys: list[tuple[int, int]]) -> Any:
        calls = (delayed(_run_one)(trial, points[key[0]], seed, key) for key in keys)
        return Parallel(n_jobs, return_as="generator_unordered")(calls) if keys else ()

    with Progress("Trials", len(replays) + len(missing)) as progress:
        if store is not None:
            for key, outcome in list(results(replays)):
                if not _agree(outcome, done[key]):
                    store.refuse(f"trial {key[1]} at {points[key[0]]} now gives another result")
            progress.advance(len(replays))
            store.write(done)
        try:
            for key, outcome in results(missing):
                done[key] = outcome
                progress.advance()
                if store is not None:
                    store.write_if_due(done)
        finally:
            if store is not None:
                store.write(done)
    return pd.DataFrame([points[at] | {"trial": k} | done[at, k] for at, k in wanted])


def random_stream(seed: int, number: int) -> np.random.Generator:
    """The generator that trial `number` gets."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(number,)))


def _run_one(
    trial: Trial, point: Point, seed: int, key: tuple[int, int]
) -> tuple[tuple[int, int], dict[str, Any]]:
    # The number of BLAS threads changes the order of sums, and with it the last digits.
    with one_blas_thread():
        outcome = trial(random_stream(seed, key[1]), **point)
    if not isinstance(outcome, Mapping):
        raise InputError(f"trial returned a {type(outcome).__name__}: return a dictionary")
    if taken := [name for name in outcome if name in point or name == "trial"]:
        raise InputError(f"trial returned {taken[0]!r}, which is a column already: rename it")
    return key, {str(k): as_scalar(f"the trial's {k!r}", v) for k, v in outcome.items()}


def _agree(new: dict[str, Any], saved: dict[str, Any]) -> bool:
    """Equal, but for the rounding in which machines differ."""

    def same(a: Any, b: Any) -> bool:
        if isinstance(a, float) and isinstance(b, float):
            return isclose(a, b, rel_tol=1e-9) or (isnan(a) and isnan(b))
        return bool(a == b)

    return new.keys() == saved.keys() and all(same(new[name], saved[name]) for name in new)
