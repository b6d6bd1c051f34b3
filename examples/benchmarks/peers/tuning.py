"""Find a solver's fastest settings among those that reach the target gap."""

import math
from collections.abc import Callable

from judge import TARGET
from timing import measure


def cutoff(fastest: float) -> float:
    """The time after which a run is clearly slower than one that took ``fastest``."""
    return 1.5 * fastest + 0.05


def _shortfall(result: dict) -> tuple[int, float, float]:
    """Orders misses: the longest path, then the least gap to one digit, then the fastest."""
    return -len(result["objectives"]), float(f"{result['gap']:.0e}"), result["cpu"]


def loosest_tolerance(run: Callable[[float], dict], tolerances: list[float], power: float) -> dict:
    """The run at the loosest tolerance that does not miss the gap, or the closest run if all do.

    A run that was stopped counts only once the next looser tolerance is seen to miss, so
    "stopped" means that the solver needs longer than the limit. It keeps the "closest" miss.
    The search expects the gap to go as the tolerance to the given ``power``.
    """
    low, high, index = 0, len(tolerances), 0
    found, misses = None, []
    while low < high:
        result = run(tolerances[index])
        if result["status"] == "missed":
            misses.append(result)
            low = index + 1
            decades_to_go = min(math.log10(max(result["gap"] / TARGET, 1)) / power, len(tolerances))
            index = min(index + max(1, round(decades_to_go)), high - 1)
        else:
            if not found or found["status"] != "reached" or result["status"] == "reached":
                found = result
            high = index
            # Each stop costs the whole limit, and one at the loosest candidate settles the search.
            index = low if result["status"] == "stopped" else index - 1
    if high == 0:  # even the first tolerance may be tighter than needed
        while found["status"] == "reached" and found["tol"] < 0.05:
            if (looser := run(10 * found["tol"]))["status"] != "reached":
                break
            found = looser
    closest = min(misses, key=_shortfall, default=None)
    if found and closest and found["status"] != "reached":
        return found | {"closest": closest}
    return found or closest


def best_settings(adaptor, case, limit: float) -> dict:
    """Search every variant, giving each only as long as could beat the best before it."""
    results, tolerances, power = [], adaptor.TOLERANCES, getattr(adaptor, "POWER", 1)
    for variant in adaptor.variants(case):
        solve = adaptor.prepare(case, **variant)
        result = loosest_tolerance(
            lambda tol, solve=solve, limit=limit: measure(solve, tol, case, limit),
            tolerances,
            power,
        )
        results.append(result | {"variant": variant})
        if result["status"] == "reached":
            limit = min(limit, result["cpu"] + 0.02)
            if case.is_path:  # runs are dear, and the variants need about the same tolerance
                tolerances = [tol for tol in adaptor.TOLERANCES if tol < 20 * result["tol"]]
    ranks = ["reached", "stopped", "missed", "failed"]
    best = min(results, key=lambda result: (ranks.index(result["status"]), result.get("cpu", 0)))
    misses = [r if r["status"] == "missed" else r.get("closest") for r in results]
    if best["status"] == "reached" or not any(misses):
        return best
    closest = min(filter(None, misses), key=_shortfall)
    return closest if best["status"] == "missed" else best | {"closest": closest}
