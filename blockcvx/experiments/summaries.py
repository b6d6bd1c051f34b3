"""From a row per trial to a row per point, with confidence intervals."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import betaincinv, stdtrit

from blockcvx._utils.validation import as_count, as_number
from blockcvx.errors import InputError

CONFIDENCE = 0.95


def as_confidence(value: float) -> float:
    """A checked confidence level."""
    if not 0 < (confidence := as_number("confidence", value)) < 1:
        raise InputError(f"confidence is {value}: pass a number between 0 and 1, such as 0.95")
    return confidence


def binomial_interval(
    successes: int, n_trials: int, undecided: int = 0, confidence: float = CONFIDENCE
) -> tuple[float, float]:
    """The Clopper-Pearson interval for a probability, whose coverage is at least `confidence`.

    Undecided trials count as failures for its lower end and as successes for its upper end.

    Args:
        successes: the trials that are known to have succeeded.
        n_trials: all trials, the undecided ones included.
        undecided: the trials whose outcome is not known.
        confidence: between 0 and 1.

    Returns:
        The lower and the upper end.

    Example:
        After two successes in two trials, the lower end is √0.025.

        >>> import blockcvx as bc
        >>> low, high = bc.experiments.binomial_interval(2, 2)
        >>> round(low, 3), high
        (0.158, 1.0)
    """
    n = as_count("n_trials", n_trials)
    tail = (1 - as_confidence(confidence)) / 2
    least = as_count("successes", successes, least=0)
    most = least + as_count("undecided", undecided, least=0)
    if most > n:
        raise InputError(f"successes and undecided add up to {most}: pass at most n_trials, {n}")
    low = betaincinv(least, n - least + 1, tail) if least else 0.0
    high = betaincinv(most + 1, n - most, 1 - tail) if most < n else 1.0
    return float(low), float(high)


def summarise(
    trials: pd.DataFrame,
    by: Sequence[str],
    *,
    claims: Sequence[str] = (),
    means: Sequence[str] = (),
    confidence: float = CONFIDENCE,
) -> pd.DataFrame:
    """A row per distinct value of `by`, in order of appearance.

    Args:
        claims: columns of True, False or None (undecided). Each gives the counts `_yes`, `_no`
            and `_undecided`, the share `_rate` of yes among all trials, and `_low` and `_high`.
        means: columns of numbers. Each gives its mean and Student's interval, `_low` and `_high`.
    """
    keys = list(by)
    rows = []
    for _, group in trials.groupby(keys, sort=False, dropna=False) if keys else [((), trials)]:
        row = {key: group[key].iloc[0] for key in keys} | {"trials": len(group)}
        for name in claims:
            row |= _proportion(name, group[name], confidence)
        for name in means:
            row |= _mean(name, group[name].astype(float).dropna(), confidence)
        rows.append(row)
    return pd.DataFrame(rows)


def _proportion(name: str, claims: pd.Series, confidence: float) -> dict[str, float]:
    """The cells of one claim at one point."""
    n = len(claims)
    undecided = int(claims.isna().sum())
    yes = int(claims.dropna().sum())
    low, high = binomial_interval(yes, n, undecided, confidence)
    counts = {"yes": yes, "no": n - yes - undecided, "undecided": undecided}
    cells = counts | {"rate": yes / n, "low": low, "high": high}
    return {f"{name}_{suffix}": value for suffix, value in cells.items()}


def _mean(name: str, values: pd.Series, confidence: float) -> dict[str, float]:
    """The cells of one mean at one point. No measure is negative, so the interval stops at 0."""
    mean = values.mean()
    radius = np.nan
    if len(values) > 1:
        radius = stdtrit(len(values) - 1, (1 + confidence) / 2) * values.sem()
    return {name: mean, f"{name}_low": np.maximum(mean - radius, 0), f"{name}_high": mean + radius}
