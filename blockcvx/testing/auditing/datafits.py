"""The other losses that a solver may have minimised, and its other readings of the responses."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from blockcvx._utils.arrays import Floats
from blockcvx.core.partition import Partition
from blockcvx.core.problem import Problem
from blockcvx.errors import InputError
from blockcvx.losses import Logistic, Multinomial, Poisson, Squared

from .conventions import Changes

MOST_STACKED = 10_000_000  # entries of X, if it has to be repeated for each response
LEAST_SAVING = 1e-3  # of the penalty: a shift that saves less is an inaccuracy, not a convention


class Datafit(NamedTuple):
    """A problem with the same X and penalty, and the answer as a Θ of that problem.

    Attributes:
        lam_factor: that problem's λ, over the solver's.
    """

    problem: Problem
    theta: Floats
    changes: Changes
    lam_factor: float = 1.0


class _Variant(NamedTuple):
    """A `Datafit` that may be impossible: its `arguments` are for `Problem.restated`."""

    words: str
    arguments: dict[str, Any]
    theta: Floats | None = None
    lam_factor: float = 1.0


def datafits(problem: Problem, theta: Floats) -> Iterator[Datafit]:
    """The problem's own, and then the others that its responses allow."""
    problem.require_samples()
    yield Datafit(problem, theta, ())
    for variant in (
        *_other_losses(problem),
        *_of_two_classes(problem, theta),
        *_of_several_classes(problem, theta),
        *_of_unequal_rows(problem),
    ):
        with suppress(InputError):  # a class is absent, say
            other = problem.restated(copy_X=False, **variant.arguments)
            own_theta = theta if variant.theta is None else variant.theta
            yield Datafit(other, own_theta, (variant.words,), variant.lam_factor)


def _other_losses(problem: Problem) -> Iterator[_Variant]:
    """Huber's is not among them, as its δ is unknown."""
    Y = problem.Y[~np.isnan(problem.Y)]
    is_binary = ((Y == 0) | (Y == 1)).all()
    each = " on each class against the rest" if problem.loss.couples_responses else ""
    for loss, is_possible, words in (
        (Squared(), True, "the squared loss" + " on the 0/1 labels" * problem.loss.has_classes),
        (Logistic(), is_binary, f"the logistic loss{each}"),
        (Multinomial(), is_binary and problem.Y.shape[1] > 1, "the multinomial loss"),
        (Poisson(), (Y >= 0).all() and not (Y % 1).any(), "the Poisson loss"),
    ):
        if is_possible and loss != problem.loss:
            yield _Variant(words, {"loss": loss})


def _of_two_classes(problem: Problem, theta: Floats) -> Iterator[_Variant]:
    if not problem.loss.has_classes or problem.loss.couples_responses:
        return
    Y = problem.Y
    yield _Variant("the classes swapped, which gives −Θ", {"Y": 1 - Y})
    yield _Variant("the squared loss on labels ±1", {"Y": 2 * Y - 1, "loss": Squared()})
    if (share := np.average(np.nan_to_num(Y), 0, problem.sample_weight).mean()) > 0:
        observed = np.average(~np.isnan(Y), 0, problem.sample_weight).mean()
        yield _Variant(
            "labels 0/1 in the loss for labels ±1, log(1 + exp(−yz)), which ignores class 0",
            {"Y": np.where(Y == 1, 1.0, np.nan), "missing": "skip"},
            lam_factor=observed / share,
        )
    if theta.shape[1] == 1 and problem.task is None:
        both = {"Y": np.hstack([1 - Y, Y]), "loss": Multinomial(), **_one_block_column(problem)}
        words = "a two-class multinomial loss, where Θ is"
        yield _Variant(f"{words} the column of class 1", both, theta * [-1, 1])
        yield _Variant(f"{words} the difference of the two columns", both, theta * [-0.5, 0.5])


def _of_several_classes(problem: Problem, theta: Floats) -> Iterator[_Variant]:
    if not problem.loss.couples_responses:
        return
    if (centred := _least_penalised_shift(problem, theta)) is not None:
        words = (
            "each row of Θ shifted after the fit, as when it is reported against a reference "
            "class: the loss ignores that, but the penalty does not"
        )
        yield _Variant(words, {}, centred)
    if theta.shape[1] == 2:
        one = {"Y": problem.Y[:, 1:], "loss": Logistic(), **_one_block_column(problem)}
        words = "the logistic loss, whose coefficients are"
        yield _Variant(f"{words} the difference of Θ's columns", one, np.diff(theta))
        if np.array_equal(theta[:, 0], -theta[:, 1]):
            yield _Variant(f"{words} Θ's second column", one, theta[:, 1:])


def _least_penalised_shift(problem: Problem, theta: Floats) -> Floats | None:
    """Θ less each row's mean, median or midrange, which is best under ℓ2, ℓ1 and ℓ∞."""

    def cost(other: Floats) -> float:
        values = problem.blocks.per_block(problem.penalty.value, problem.from_user_units(other))
        return float(values[problem.weights > 0].sum())

    midrange = (theta.min(axis=1) + theta.max(axis=1)) / 2
    centres = theta.mean(axis=1), np.median(theta, axis=1), midrange
    best = min((theta - centre[:, None] for centre in centres), key=cost)
    return best if cost(best) < (1 - LEAST_SAVING) * cost(theta) else None


def _one_block_column(problem: Problem) -> dict[str, Any]:
    """The arguments that let the number of responses change."""
    return {"blocks": Partition(problem.blocks.row_axis), "response_names": None}


def _of_unequal_rows(problem: Problem) -> Iterator[_Variant]:
    Y = problem.Y
    shares = np.ones(len(Y)) if problem.sample_weight is None else problem.sample_weight
    is_observed = ~np.isnan(Y)
    if problem.task is not None:
        yield from _each_averaged("task", problem.task, shares * is_observed[:, 0], {})
    if not problem.n_missing:
        return
    is_complete = is_observed.all(axis=1)
    if is_observed[~is_complete].any():
        yield _Variant("incomplete rows dropped", {"sample_weight": shares * is_complete})
    yield _Variant("missing responses filled with zero", {"Y": np.nan_to_num(Y)})
    if problem.task is None:
        filled = np.where(is_observed, Y, np.nanmean(Y, axis=0))
        yield _Variant("missing responses filled with their means", {"Y": filled})
        if problem.X.size * Y.shape[1] <= MOST_STACKED and not problem.loss.couples_responses:
            # Only as tasks can the responses weight a row differently.
            task, rows = np.nonzero(is_observed.T)
            stacked = {"X": problem.X[rows], "Y": Y[rows, task], "task": task}
            yield from _each_averaged("response", task, shares[rows], stacked)


def _each_averaged(
    what: str, task: np.ndarray, shares: Floats, arguments: dict[str, Any]
) -> Iterator[_Variant]:
    totals = np.bincount(task, shares)
    if not np.allclose(totals, totals[0]):
        words = f"each {what}'s loss averaged over its own rows"
        yield _Variant(words, {**arguments, "sample_weight": shares / totals[task]})
