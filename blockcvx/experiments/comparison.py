"""Penalties side by side on the same data."""

import time
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from blockcvx._utils.arrays import Data, Floats
from blockcvx._utils.progress import Progress
from blockcvx._utils.validation import as_count, as_number, as_real_array
from blockcvx.arguments.doubles import require_unrounded
from blockcvx.certificate import certify
from blockcvx.core.block_problem import BlockProblem, Theta
from blockcvx.core.problem import Problem
from blockcvx.datasets import BlockRegression, make_block_regression
from blockcvx.errors import InputError
from blockcvx.penalties import L1, L2, LInf, Penalty
from blockcvx.solvers import solve
from blockcvx.solvers.path import largest_lam

from .grids import Outcome

if TYPE_CHECKING:
    import pandas as pd

Penalties = Mapping[str, Penalty] | Iterable[Penalty]


def compare_penalties(
    penalties: Penalties | None = None,
    data: BlockProblem | BlockRegression | Callable[..., BlockRegression] = make_block_regression,
    *,
    truth: Theta | None = None,
    lam_ratios: Data = (0.5, 0.3, 0.1),
    lams: Data | None = None,
    n_trials: int = 5,
    seed: int = 0,
) -> "pd.DataFrame":
    """Solve and certify with each penalty, at fractions of that penalty's own λ_max.

    Args:
        penalties: a list, or a dict from names to penalties; `LInf`, `L2` and `L1` by default.
        data: a `Problem` or a `Model`, whose own penalty is ignored; one synthetic instance; or a
            function that makes an instance from `seed=`.
        truth: Θ* for a `Problem` or a `Model`, if it is known.
        lam_ratios: the fractions of λ_max.
        lams: values of λ in their place, as are needed where λ_max is infinite.
        n_trials, seed: how many instances a function makes, and the seed of the first.

    Returns:
        A row for each trial, penalty and ratio, with `lam`, `n_blocks` selected, the `loss`, the
        solve's `seconds` without compilation and whether it `converged`, and the witness's
        `verdict`, `margin` and `rigorous`. The witness is for the true support if there is one,
        else for the estimate's own. With a truth there are also `recovered` (the selected blocks
        are exactly the true ones), `false_positives`, `false_negatives` and `error`, which is
        ‖Θ − Θ*‖_F/‖Θ*‖_F, or ‖Θ‖_F if Θ* is zero.

    Example:
        With X = 2I, λ_max is the largest dual norm of a row of Y/2, such as of (3, 1).

        >>> import numpy as np
        >>> import blockcvx as bc
        >>> problem = bc.Problem(2 * np.eye(4), [[6, 2], [3, 2], [0, 0], [0, 0]])
        >>> table = bc.compare_penalties([bc.LInf(), bc.L1()], problem, lam_ratios=[0.6])
        >>> table[["penalty", "lam", "n_blocks", "verdict"]]
          penalty  lam  n_blocks  verdict
        0  LInf()  2.4         2  success
        1    L1()  1.8         1  success
    """
    import pandas as pd

    named = _named(penalties)
    argument, given = ("lam_ratios", lam_ratios) if lams is None else ("lams", lams)
    values = np.ravel(as_real_array(argument, given))
    for value in values:
        as_number(argument, value, positive=lams is None)
    if not len(values):
        raise InputError(f"{argument} is empty: pass positive numbers, such as [0.5, 0.1]")
    if truth is not None and not isinstance(data, BlockProblem):
        raise InputError("truth is given, but synthetic data has its own: pass it with a Problem")
    seed = as_count("seed", seed, least=0)
    n_trials = as_count("n_trials", n_trials)
    trials = range(n_trials if callable(data) else 1)
    rows = []
    with Progress("Comparing penalties", len(trials) * len(named) * len(values)) as progress:
        for trial in trials:
            base, theta = _instance(data(seed=seed + trial) if callable(data) else data, truth)
            problems = {name: base.with_penalty(penalty) for name, penalty in named.items()}
            for name, problem in problems.items():
                unit = largest_lam(problem) if lams is None else 1.0
                if trial == 0:
                    solve(problem, unit * values.max())  # compiles outside the timing
                for value in values:
                    ratio = value if lams is None else value / (problem.lambda_max or np.nan)
                    labels = {"penalty": name, "trial": trial, "lam_ratio": ratio}
                    rows.append(labels | _measures(problem, value * unit, theta))
                    progress.advance()
    return pd.DataFrame(rows)


def _named(penalties: Penalties | None) -> dict[str, Penalty]:
    """The penalties by name. Those of a list go by their `repr`, numbered where it repeats."""
    if penalties is None:
        penalties = (LInf(), L2(), L1())
    if not isinstance(penalties, Mapping):
        given = list(penalties) if isinstance(penalties, Iterable) else [penalties]
        names = list(map(repr, given))
        penalties = {
            name if names.count(name) == 1 else f"{name} [{k}]": given[k]
            for k, name in enumerate(names)
        }
    if not penalties or not all(isinstance(penalty, Penalty) for penalty in penalties.values()):
        raise InputError(
            f"penalties holds {list(penalties.values())}: pass penalty objects such as LInf()"
        )
    return dict(penalties)


def _instance(
    data: BlockProblem | BlockRegression, truth: Theta | None
) -> tuple[BlockProblem, Floats | None]:
    """A problem that can be certified, and its Θ* if that is known."""
    if isinstance(data, BlockRegression):
        truth = data.theta
        data = Problem(data.X, data.Y, data.blocks)
    if not isinstance(data, BlockProblem):
        raise InputError(
            f"data gives a {type(data).__name__}: pass a Problem, a Model, or an instance from "
            "datasets.make_block_regression"
        )
    data.require_samples()
    if isinstance(data, Problem):
        require_unrounded(data.rounding)
    return data, None if truth is None else data.as_theta(truth, "truth")


def _measures(problem: BlockProblem, lam: float, truth: Floats | None) -> Outcome:
    """Solve and certify, for one row of the table."""
    started = time.perf_counter()
    solution = solve(problem, lam)
    seconds = time.perf_counter() - started
    row: Outcome = {"lam": lam, "n_blocks": int(solution.support.sum())}
    support = None
    if truth is not None:
        support = problem.blocks.support_of(truth)
        truth = problem.in_own_columns(truth)
        distance = np.linalg.norm(solution.theta.reshape(truth.shape) - truth)
        row |= {
            "recovered": bool((solution.support == support).all()),
            "false_positives": int((solution.support & ~support).sum()),
            "false_negatives": int((~solution.support & support).sum()),
            "error": float(distance / (np.linalg.norm(truth) or 1.0)),
        }
    certificate = certify(
        problem, lam, support, solver="prox" if solution.solver == "prox" else "auto"
    )
    return row | {
        "loss": problem.loss_at(solution),
        "verdict": str(certificate.verdict),
        "margin": np.nan if certificate.margin is None else certificate.margin,
        "rigorous": certificate.rigorous,
        "converged": solution.converged,
        "seconds": seconds,
    }
