"""The experiments by name."""

from collections.abc import Iterable, Iterator
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any

from blockcvx._utils.validation import as_number, require_choice

from .experiment import Experiment, ExperimentResult
from .runner import run_trials

_MODULES = {
    "figure-1a": "dimensions",
    "figure-1b": "dimensions",
    "figure-1c": "block_sizes",
    "error-rates": "rates",
    "transition": "transition",
    "group-lasso": "regression_bound",
    "near-isometry": "isometry",
    "printed-lambda": "correlation",
}
NAMES = tuple(_MODULES)
FULL_TRIALS, QUICK_TRIALS = 20, 3


def run_experiments(
    names: Iterable[str] = NAMES,
    *,
    quick: bool = False,
    n_trials: int | None = None,
    sigma: float | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    checkpoints: str | PathLike[str] | None = None,
) -> Iterator[ExperimentResult]:
    """Yield each named experiment as it ends. Figures 1a and 1b share their trials.

    Args:
        names: any of `NAMES`.
        quick: run a few small points.
        n_trials: trials a point; 20 by default, or 3 if `quick`.
        sigma: the noise level σ_w, in place of each experiment's own.
        n_jobs: as in `run_trials`.
        checkpoints: a folder that keeps finished trials, from which the same call resumes.
    """
    experiments = {name: _find(name) for name in ([names] if isinstance(names, str) else names)}
    if n_trials is None:
        n_trials = QUICK_TRIALS if quick else FULL_TRIALS
    if sigma is not None:
        sigma = as_number("sigma", sigma, positive=True)

    def results() -> Iterator[ExperimentResult]:
        finished = {}
        for name, experiment in experiments.items():
            study = experiment.study
            if study not in finished:
                points = study.quick if quick else study.full
                if sigma is not None and "sigma" in points[0]:
                    changed = (point | {"sigma": sigma} for point in points)
                    points = list({tuple(point.values()): point for point in changed}.values())
                file = None if checkpoints is None else Path(checkpoints, f"{study.name}.json")
                finished[study] = run_trials(
                    study.trial, points, n_trials, seed=seed, n_jobs=n_jobs, checkpoint=file
                )
            trials = finished[study].copy()
            table = experiment.tabulate(trials)
            effort = f"{n_trials} trial{'s' * (n_trials > 1)} a point{', quick' * quick}"
            title = f"{experiment.title} ({effort})"
            findings = experiment.conclude(table)
            yield ExperimentResult(name, title, table, findings, trials, experiment.draw)

    return results()


def run_experiment(name: str, **options: Any) -> ExperimentResult:
    """Run one of `NAMES`, with the options of `run_experiments`."""
    (result,) = run_experiments([name], **options)
    return result


def _find(name: str) -> Experiment:
    require_choice("name", name, NAMES)
    return import_module(f".{_MODULES[name]}", __package__).EXPERIMENTS[name]
