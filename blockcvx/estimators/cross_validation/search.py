"""`cross_validate`."""

from dataclasses import replace
from typing import Any

import numpy as np

from blockcvx._utils.arrays import Mask, read_only
from blockcvx._utils.progress import Progress
from blockcvx._utils.threads import one_blas_thread
from blockcvx._utils.validation import as_flag, as_n_jobs, require_choice
from blockcvx.core.problem import Problem
from blockcvx.errors import InputError
from blockcvx.estimators.refitting import UndeterminedRefitError, refit_column
from blockcvx.solvers.backends import MAX_ITER, Settings, solve_sequence, warn_not_converged
from blockcvx.solvers.path import as_lams, default_lams

from . import grid
from .folds import plan_folds, rows_of
from .result import RULES, CrossValidation
from .scoring import Scores
from .splits import make_splits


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
    shuffle: bool = True,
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
        lams: the values to try, all of them. By default they run down from λ_max, `n_lams` to
            each two decades, for as long as a smaller one may have less error.
        folds: a number of folds, a scikit-learn splitter, or (train, test) pairs of row numbers.
        rule: "min" for the least mean error, or "1se" for the largest λ within one standard error.
        refit: score the least-squares refit on each solution's blocks. Where `blockcvx.refit`
            would refuse, the error is infinite.
        min_ratio: try exactly `n_lams` values, from λ_max down to `min_ratio`·λ_max.
        groups: a label per row, for a splitter such as `GroupKFold`.
        shuffle: deal the rows to a number of folds at random. False makes folds of consecutive
            rows, as a time series needs.
        seed: of that shuffle, 0 by default.
        n_jobs: joblib workers over the folds, -1 for all cores. Every count gives the same result.

    Warns:
        ConvergenceWarning: once, with the number of solves that missed `tol`.
    """
    from joblib import Parallel

    settings, refit = Settings.checked(problem, solver, tol, max_iter), as_flag("refit", refit)
    require_choice("rule", rule, RULES)
    n_jobs = as_n_jobs(n_jobs)
    support = None if support is None else problem.as_support(support)
    is_open_ended = lams is None and min_ratio is None
    if lams is not None:
        stages = [as_lams(lams)]
    elif min_ratio is not None:
        stages = [default_lams(problem, n_lams, min_ratio)]
    else:
        stages = grid.stages(problem, n_lams)
    rows = rows_of(problem)
    Y = problem.shaped(rows.Y)
    splits = make_splits(folds, rows.X, Y, problem.row_labels, groups, shuffle, seed)
    recipes = plan_folds(problem, splits)
    if rule == "1se" and len(recipes) < 2:
        raise InputError('rule is "1se", but one fold has no standard error: use more, or "min"')

    # The compiled sweeps release the GIL; CVXPY and users' functions are not for threads.
    is_compiled = settings.solver == "prox" and problem.penalty.rigorous
    useful = slice(None)
    with (
        one_blas_thread(),  # the folds' threads cannot change a limit that the caller has set
        Progress("Cross-validating", None if is_open_ended else len(recipes)) as progress,
        Parallel(n_jobs, prefer="threads" if is_compiled else "processes") as run,
    ):
        scores = Scores(recipes, settings, support=support, refit=refit, run=run)
        for stage in stages:
            scores.extend(stage, progress)
            if is_open_ended and grid.has_ended(scores, len(stage)):
                useful = slice(grid.n_useful(scores))
                break
    lams, errors, converged = (
        scores.lams[useful],
        scores.errors[:, useful],
        scores.converged[:, useful],
    )

    result = CrossValidation(read_only(lams), read_only(errors), read_only(converged), rule, refit)
    if refit:
        result = _with_determined_refit(result, problem, settings, support)
    if missed := int((~converged).sum()):
        warn_not_converged(
            f"{missed} of {converged.size} cross-validation solves, in "
            f"{(~converged).any(axis=1).sum()} of {len(converged)} folds,",
            settings,
            scores.reached_max_iter,
        )
    return result


def _with_determined_refit(
    result: CrossValidation, problem: Problem, settings: Settings, support: Mask | None
) -> CrossValidation:
    """The result, with an infinite error wherever it would choose a λ whose refit on all the
    rows is refused. That support may be larger than any fold's."""
    while np.isfinite(result.mean).any():
        with one_blas_thread():
            (outcomes,) = solve_sequence(problem, [result.lam], settings, support)
            try:
                for j, outcome in enumerate(outcomes):
                    refit_column(problem, j, outcome.fit.blocks)
            except UndeterminedRefitError:
                errors = np.where(result.lams == result.lam, np.inf, result.errors)
                result = replace(result, errors=read_only(errors))
            else:
                return result
    raise InputError(
        "at every λ there are too many or too correlated columns for a refit: try larger values, "
        "leave fewer blocks unpenalised, or do without the refit"
    )
