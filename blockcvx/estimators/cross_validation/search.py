"""`cross_validate`."""

from dataclasses import replace

import numpy as np

from blockcvx._utils.arrays import Data, Mask, read_only
from blockcvx._utils.progress import Progress
from blockcvx._utils.threads import one_blas_thread
from blockcvx._utils.validation import as_flag, as_n_jobs, require_choice
from blockcvx.core.problem import Problem, require_problem
from blockcvx.errors import InputError
from blockcvx.estimators.refitting import UndeterminedRefitError, refit_column
from blockcvx.solvers.backends import MAX_ITER, Settings, solve_sequence, warn_not_converged
from blockcvx.solvers.path import as_lams, default_lams

from . import grid
from .folds import plan_folds
from .result import RULES, CrossValidation
from .scoring import Scores
from .splits import Folds, make_splits

N_FOLDS = 5
N_LAMS = 50


def cross_validate(
    problem: Problem,
    lams: Data | None = None,
    folds: Folds = N_FOLDS,
    *,
    rule: str = "min",
    refit: bool = False,
    n_lams: int = N_LAMS,
    min_ratio: float | None = None,
    groups: Data | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    support: Data | None = None,
    solver: str = "auto",
    tol: float = 1e-8,
    max_iter: int = MAX_ITER,
    n_jobs: int | None = None,
) -> CrossValidation:
    """Choose λ by the error on held-out rows, with one warm-started path per fold.

    The error is the deviance, twice the mean loss of an observation, which for least squares is
    the mean squared error. Each fold centres and scales by its training rows alone. A fold that
    holds out no weight is left out.

    Args:
        problem: the data, the blocks and the penalty. It may be a `ReducedProblem`.
        lams: the values to try, all of them. By default they run down from λ_max, `n_lams` to
            each two decades, for as long as a smaller one may have less error.
        folds: a number of folds, a scikit-learn splitter, or (train, test) pairs of row numbers.
            A number is stratified by task and class; other folds must train on each of them.
        rule: "min" for the least mean error, or "1se" for the largest λ within one standard error.
        refit: score the unpenalised refit on each solution's blocks. Where `blockcvx.refit`
            would refuse, the error is infinite.
        n_lams: sets the spacing of the default values.
        min_ratio: try exactly `n_lams` values, from λ_max down to `min_ratio`·λ_max.
        groups: a label per row, for a splitter such as `GroupKFold`.
        shuffle: deal the rows to a number of folds at random. False makes folds of consecutive
            rows, within each task and class, as a time series needs.
        seed: of that shuffle, 0 by default.
        support, solver, tol, max_iter: as in `solve`.
        n_jobs: joblib workers over the folds, -1 for all cores. Every count gives the same result.

    Returns:
        The errors of every fold at every λ, and the chosen `lam`.

    Warns:
        ConvergenceWarning: once, with the number of solves that missed `tol`.

    Example:
        Without noise the held-out error is the shrinkage alone, λ², until Θ is zero at λ = 3.

        >>> import numpy as np
        >>> import blockcvx as bc
        >>> problem = bc.Problem(np.ones((10, 1)), np.full(10, 3.0))
        >>> result = bc.cross_validate(problem, lams=[4, 2, 1])
        >>> result.mean.round(6).tolist(), result.lam
        ([9.0, 4.0, 1.0], 1.0)
    """
    from joblib import Parallel

    require_problem(problem)
    settings = Settings.checked(problem, solver, tol, max_iter)
    refit = as_flag("refit", refit)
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
    splits = make_splits(problem, folds, groups=groups, shuffle=shuffle, seed=seed)
    builders = plan_folds(problem, splits)
    if rule == "1se" and len(builders) < 2:
        raise InputError('rule is "1se", but one fold has no standard error: use more, or "min"')

    # The compiled kernels release the GIL; CVXPY and users' functions are not for threads.
    is_compiled = settings.solver == "prox" and problem.penalty.rigorous
    useful = slice(None)
    with (
        one_blas_thread(),  # the folds' threads cannot change a limit that the caller has set
        Progress("Cross-validating", None if is_open_ended else len(builders)) as progress,
        Parallel(n_jobs, prefer="threads" if is_compiled else "processes") as parallel,
    ):
        scores = Scores(builders, settings, support=support, refit=refit, parallel=parallel)
        for stage in stages:
            scores.extend(stage, progress)
            if is_open_ended and grid.has_ended(scores, len(stage)):
                useful = slice(grid.n_useful(scores))
                break

    converged = scores.converged[:, useful]
    is_robust = problem.loss.largest_residual < np.inf
    result = CrossValidation(
        lams=read_only(scores.lams[useful]),
        errors=read_only(scores.errors[:, useful]),
        converged=read_only(converged),
        rule=rule,
        refit=refit,
        loss=problem.loss,
        without_outliers=read_only(scores.without_outliers[:, useful]) if is_robust else None,
    )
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
    """The result, with an infinite error at each λ it would choose but cannot refit on all rows.

    The support on all the rows may be larger than any fold's.
    """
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
    if problem.loss.has_classes:
        raise InputError(
            "at every λ the selected columns separate the classes in some fold, or are too many, "
            "so their unpenalised coefficients would be infinite: do without the refit"
        )
    raise InputError(
        "at every λ there are too many or too correlated columns for a refit: try larger values, "
        "leave fewer blocks unpenalised, or do without the refit"
    )
