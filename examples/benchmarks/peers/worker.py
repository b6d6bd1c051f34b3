"""Run one solver inside its own environment: a JSON request a line in, a JSON result a line out."""

import importlib
import json
import math
import os
import sys
import warnings
from functools import lru_cache
from importlib.metadata import version

import cases
from timing import measure
from tuning import best_settings

load = lru_cache(maxsize=1)(cases.load)


def warm_up(adaptor, case: cases.Case, variants: list[dict]) -> None:
    """Import and compile here, on a small problem of the same kind, for every fork to inherit."""
    small = cases.miniature(case)
    for variant in variants:
        adaptor.prepare(small, **variant)(adaptor.TOLERANCES[2])


def trace(solve, case: cases.Case, chosen: float, limit: float) -> list[list[float]]:
    """Seconds and gap at up to five tolerances looser than the chosen one."""
    points = []
    decades = round(-math.log10(chosen))
    for k in range(1, decades, math.ceil(decades / 5)):
        result = measure(solve, 10.0**-k, case, limit, min_runs=2)
        if "gap" not in result:
            break
        points.append([result["seconds"], result["gap"]])
    return points


def at_defaults(adaptor, case: cases.Case, limit: float) -> dict:
    """The time and the gap with the solver's own settings."""
    variant = adaptor.variants(case)[0]
    warm_up(adaptor, case, [variant])
    return measure(adaptor.prepare(case, **variant), None, case, limit, budget=0.5, min_runs=2)


def at_equal_accuracy(adaptor, case: cases.Case, request: dict) -> dict:
    """Time the request's settings; search if it has none or they no longer reach the gap."""
    limit, settings = request["limit"], request["settings"]

    def timed(settings: dict, runs_done: int = 0) -> dict:
        solve = adaptor.prepare(case, **settings["variant"])
        min_runs = (3 if settings["cpu"] < 1 else 2) - runs_done
        result = measure(solve, settings["tol"], case, limit, budget=0.3, min_runs=min_runs)
        return result | {"variant": settings["variant"]}

    result = None
    if settings:
        warm_up(adaptor, case, [settings["variant"]])
        result = timed(settings)
    if not result or result["status"] in ("missed", "failed"):
        warm_up(adaptor, case, adaptor.variants(case))
        result = best_settings(adaptor, case, limit)
        if result["status"] == "reached" and (again := timed(result, 1))["status"] == "reached":
            result = min(result, again, key=lambda run: run["seconds"])
    if request["trace"] and result["status"] == "reached":
        solve = adaptor.prepare(case, **result["variant"])
        result["trace"] = trace(solve, case, result["tol"], limit)
    return result


def answer(adaptor, request: dict) -> dict:
    case = load(request["case"])
    if not math.isclose(case.lam, request["lam"], rel_tol=1e-10):
        raise RuntimeError(f"this environment's NumPy draws other data for {request['case']}")
    if not adaptor.variants(case):
        return {"status": "unsupported"}
    if request["defaults"]:
        result = at_defaults(adaptor, case, request["limit"])
    else:
        result = at_equal_accuracy(adaptor, case, request)
    version_of = getattr(adaptor, "version", version)
    return result | {"versions": {name: version_of(name) for name in adaptor.PACKAGES}}


def main() -> None:
    # Solvers print from compiled code too, so replies get a descriptor of their own.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    adaptor = importlib.import_module(f"adaptors.{sys.argv[1]}")
    warnings.simplefilter("ignore")  # convergence is for the judge to decide
    for line in sys.stdin:
        print(json.dumps(answer(adaptor, json.loads(line))), file=replies, flush=True)


if __name__ == "__main__":
    main()
