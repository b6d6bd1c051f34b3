"""`cross_validate`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..errors import InputError
from ..labelled import in_row_order
from ..paths import as_lams, default_lams, trace_path
from ..problem import Problem
from ..progress import track
from ..prox.threads import one_blas_thread
from ..solving.backends import MAX_ITER, Settings, warn_not_converged
from ..validation import Floats, Mask, as_count, as_flag, read_only, require_choice
from .folds import Fold, plan_folds, rows_of
from .refitting import refit_column
from .result import RULES, CrossValidation
from .splits import make_splits

FIRST_RATIO = 0.01
MAX_FURTHER_DECADES = 4


def cross_validate(
    problem: Problem,
    lams: Any = None,
    folds: Any = 5,
    *,
    rule: str = "min",
    refit: bool = False,
    n_lams: int = 50,
    min_ratio: float | None = None,
    groups: Any = None,
    seed: int | None = None,
    support: Any = None,
    solver: str = "auto",
    tol: float = 1e-8,
    max_iter: int = MAX_ITER,
    n_jobs: int | None = None,
) -> CrossValidation:
    """Choose λ by the error on held-out rows, with one warm-started path per fold.

    Each fold centres and scales by its training rows alone. A fold that holds out no weight is
    left out. `support`, `solver`, `tol` and `max_iter` are those of `solve`.

    Args:
        lams: the values to try. By default `n_lams` values run from λ_max down to
            `min_ratio`·λ_max, evenly in logarithm.
        folds: a number of folds of consecutive rows, a scikit-learn splitter, or (train, test)
            pairs of row numbers.
        rule: "min" for the least mean error, or "1se" for the largest λ within one standard error.
        refit: score the least-squares refit on each solution's blocks.
        min_ratio: by default 0.01, and then a further decade at a time, down to 1e-6, for as long
            as the smallest λ has the least error.
        groups: a label per row, for a splitter such as `GroupKFold`.
        seed: shuffles the rows before they are cut into a number of folds.
        n_jobs: joblib workers over the folds, -1 for all cores. Every count gives the same result.

    Warns:
        ConvergenceWarning: once, with the number of solves that missed `tol`.
    """
    settings, refit = Settings.checked(problem, solver, tol, max_iter), as_flag("refit", refit)
    require_choice("rule", rule, RULES)
    if n_jobs is not None and not (isinstance(n_jobs, int) and n_jobs < 0):
        as_count("n_jobs", n_jobs)
    support = None if support is None else problem.as_support(support)
    is_open_ended = lams is None and min_ratio is None and problem.lambda_max > 0
    if lams is None:
        lams = default_lams(problem, n_lams, FIRST_RATIO if min_ratio is None else min_ratio)
    lams, rows = as_lams(lams), rows_of(problem)
    groups = in_row_order("groups", groups, problem.row_labels)
    splits = make_splits(folds, rows.X, problem.shaped(rows.Y), groups, seed)
    recipes = plan_folds(problem, splits)
    if rule == "1se" and len(recipes) < 2:
        raise InputError('rule is "1se", but one fold has no standard error: use more, or "min"')

    def score(values: Floats) -> Sequence[Any]:
        from joblib import Parallel, delayed

        # The compiled sweeps release the GIL; CVXPY and users' functions are not for threads.
        compiled = settings.solver == "prox" and problem.penalty.rigorous
        prefer = "threads" if compiled else "processes"
        run = Parallel(n_jobs, return_as="generator", prefer=prefer)
        jobs = (delayed(_score)(recipe, values, settings, support, refit) for recipe in recipes)
        scores = track(_lazily(run, jobs), "Cross-validating", len(recipes))
        return [np.array(part) for part in zip(*scores, strict=True)]

    errors, converged = score(lams)
    for _ in range(MAX_FURTHER_DECADES if is_open_ended else 0):
        if (mean := errors.mean(axis=0))[-1] > mean.min():
            break
        further = lams[-1] * np.geomspace(1, 0.1, (n_lams + 1) // 2 + 1)[1:]
        lams, more = np.append(lams, further), score(further)
        errors, converged = np.hstack([errors, more[0]]), np.hstack([converged, more[1]])
    if missed := int((~converged).sum()):
        warn_not_converged(
            f"{missed} of {converged.size} cross-validation solves, in "
            f"{(~converged).any(axis=1).sum()} of {len(converged)} folds,",
            settings,
        )
    return CrossValidation(read_only(lams), read_only(errors), read_only(converged), rule, refit)


def _lazily(run: Callable[[Any], Any], jobs: Any) -> Any:
    # The workers start after the progress bar, so that it, and not a path's, has the terminal.
    yield from run(jobs)


def _score(
    recipe: Callable[[], Fold], lams: Floats, settings: Settings, support: Mask | None, refit: bool
) -> tuple[Floats, Mask]:
    """One fold's error at each λ, and whether each solve converged."""
    # BLAS rounds differently on different numbers of threads.
    with one_blas_thread():
        fold = recipe()
        path, errors = trace_path(fold.training, lams, settings, support), np.zeros(len(lams))
        for j in range(fold.training.blocks.shape[1]):
            of_refits: dict[bytes, float] = {}
            for k, outcomes in enumerate(path.outcomes):
                fit = outcomes[j].fit
                if not refit:
                    errors[k] += fold.error(j, fit)
                    continue
                if (key := np.sort(fit.blocks).tobytes()) not in of_refits:
                    of_refits[key] = fold.error(j, refit_column(fold.training, j, fit.blocks))
                errors[k] += of_refits[key]
    return errors, path.converged
