"""Find a solver's fastest settings among those that reach the target gap."""

import math
from collections.abc import Callable

from judge import TARGET
from timing import measure


def cutoff(fastest: float) -> float:
    """The time after which a run is clearly slower than one that took ``fastest``."""
    return 1.5 * fastest + 0.05


def loosest_tolerance(run: Callable[[float], dict], tolerances: list[float]) -> dict:
    """The run at the loosest tolerance that does not miss the gap, or the last run if all do.

    A run that was stopped counts only once the next looser tolerance is seen to miss, so
    "stopped" means that the solver needs longer than the limit.
    """
    low, high, index = 0, len(tolerances), 0
    found = None
    while low < high:
        result = run(tolerances[index])
        if result["status"] == "missed":
            low = index + 1
            decades_to_go = min(math.log10(result["gap"] / TARGET), len(tolerances))
            index = min(index + max(1, round(decades_to_go)), high - 1)
        else:
            if not found or found["status"] != "reached" or result["status"] == "reached":
                found = result
            high = index
            index -= 1
    if high == 0:  # even the first tolerance may be tighter than needed
        while found["status"] == "reached" and found["tol"] < 0.05:
            if (looser := run(10 * found["tol"]))["status"] != "reached":
                break
            found = looser
    return found or result


def best_settings(adaptor, case, limit: float) -> dict:
    """Search every variant, giving each only as long as could beat the best before it."""
    results = []
    for variant in adaptor.variants(case):
        solve = adaptor.prepare(case, **variant)
        result = loosest_tolerance(
            lambda tol, solve=solve, limit=limit: measure(solve, tol, case, limit),
            adaptor.TOLERANCES,
        )
        results.append(result | {"variant": variant})
        if result["status"] == "reached":
            limit = min(limit, result["cpu"] + 0.02)
    ranks = ["reached", "stopped", "missed", "failed"]
    return min(results, key=lambda result: (ranks.index(result["status"]), result.get("cpu", 0)))
