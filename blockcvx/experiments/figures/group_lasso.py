"""The regression bound of Duarte, Bajwa and Calderbank: the group lasso beside the lasso."""

from functools import cache
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from blockcvx.core.problem import Problem
from blockcvx.experiments.grids import Outcome, grid_points
from blockcvx.experiments.summaries import summarise
from blockcvx.penalties import L2
from blockcvx.solvers import solve
from blockcvx.theory import (
    GroupLassoGuarantee,
    group_lasso_guarantee,
    proof_conditions,
    random_group_signal,
)

from .dictionaries import dictionary, groups_of
from .drawing import Style, curve, legend_below, panels, reference_line
from .experiment import Experiment, Study

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SIGNAL = 30  # the root mean square of an active entry, over σ; about four times the shrinkage
METHODS = {"group_lasso": "group lasso", "lasso": "lasso"}
KEYS = ["n_samples", "sigma", "group_size", "n_active"]


@cache
def _guarantee(n_samples: int, sigma: float, size: int, n_active: int) -> GroupLassoGuarantee:
    X = dictionary("hadamard", n_samples)
    return group_lasso_guarantee(X, groups_of(X, size), n_active, sigma, n_responses=1)


def _trial(
    rng: np.random.Generator, n_samples: int, sigma: float, group_size: int, n_active: int
) -> Outcome:
    X = dictionary("hadamard", n_samples)
    magnitude = SIGNAL * sigma * np.sqrt(group_size)
    beta = random_group_signal(groups_of(X, group_size), n_active, magnitude=magnitude, seed=rng)
    noise = sigma * rng.standard_normal(n_samples)
    outcome: Outcome = {}
    # The lasso is the case m = 1 with k·m active groups, for which the bound is the same.
    for method, size in zip(METHODS, (group_size, 1), strict=True):
        guarantee = _guarantee(n_samples, sigma, size, n_active * group_size // size)
        blocks = groups_of(X, size)
        estimate = solve(Problem(X, X @ beta + noise, blocks, L2()), guarantee.lam).theta
        error = float(np.sum((X @ (estimate - beta)) ** 2))
        outcome |= {
            "error_bound": guarantee.error_bound,
            f"{method}_error": error,
            f"{method}_within_bound": error <= guarantee.error_bound,
            f"{method}_conditions": proof_conditions(X, blocks, beta, noise, sigma).holds,
        }
    return outcome


def _tabulate(trials: pd.DataFrame) -> pd.DataFrame:
    claims = [f"{method}_{claim}" for method in METHODS for claim in ("within_bound", "conditions")]
    means = [f"{method}_error" for method in METHODS]
    return summarise(trials, [*KEYS, "error_bound"], claims=claims, means=means)


def _conclude(table: pd.DataFrame) -> pd.DataFrame:
    findings = table[KEYS[2:]].copy()
    for method in METHODS:
        findings[f"{method}_over_bound"] = table[f"{method}_error"] / table["error_bound"]
        findings[f"{method}_conditions"] = table[f"{method}_conditions_rate"]
    return findings


def _draw(figure: "Figure", table: pd.DataFrame) -> None:
    errors, conditions = panels(figure, 2, sharex=True)
    for color, (m, case) in enumerate(table.groupby("group_size")):
        for (method, name), line in zip(METHODS.items(), ("-", "--"), strict=True):
            style = Style(color=f"C{color}", linestyle=line, label=f"{name}, m = {m}")
            curve(errors, case, "n_active", f"{method}_error", **style)
            curve(conditions, case, "n_active", f"{method}_conditions_rate", **style)
        dotted = reference_line(f"bound, m = {m}", color=f"C{color}")
        errors.plot(case["n_active"], case["error_bound"], **dotted)
    errors.set(yscale="log", ylabel=r"$\|X\beta - X\hat\beta\|^2$")
    conditions.set(ylabel="share of trials in which\nthe proof's three conditions hold")
    for ax in (errors, conditions):
        ax.set_xscale("log", base=2)
        ax.set_xlabel("active groups k")
        ax.xaxis.set_major_formatter("{x:g}")
    legend_below(figure, 2)


STUDY = Study(
    "group-lasso",
    _trial,
    grid_points(
        {"n_samples": 1024, "sigma": 1.0, "group_size": [4, 16], "n_active": [1, 2, 4, 8, 16]}
    ),
    grid_points({"n_samples": 128, "sigma": 1.0, "group_size": [4], "n_active": [1, 4]}),
)
EXPERIMENTS = {
    "group-lasso": Experiment(
        "The group lasso regression bound", STUDY, _tabulate, _conclude, _draw
    )
}
