"""Run one solver inside its own environment: a JSON request a line in, a JSON result a line out."""

import importlib
import json
import math
import os
import sys
import warnings
from dataclasses import replace
from importlib.metadata import version

import cases
from scipy import sparse
from timing import measure
from tuning import best_settings


def warm_up(adaptor, case: cases.Case, variants: list[dict]) -> None:
    """Import and compile here, on a small problem of the same kind, for every fork to inherit."""
    small = cases.synthetic(
        0,
        d=60,
        rows=case.rows[:12],
        cols=case.cols[:2],
        active=3,
        ratio=[0.5, 0.2] if case.is_path else 0.2,
        penalty=case.penalty,
        correlation=0.5,
    )
    if sparse.issparse(case.X):
        small = replace(small, X=sparse.csc_matrix(small.X))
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


def answer(adaptor, request: dict) -> dict:
    """Time the request's settings; search if it has none or they no longer reach the gap."""
    case, limit, settings = cases.load(request["case"]), request["limit"], request["settings"]
    if not math.isclose(case.lam, request["lam"], rel_tol=1e-10):
        raise RuntimeError(f"this environment's NumPy draws other data for {request['case']}")
    if not adaptor.variants(case):
        return {"status": "unsupported"}

    def timed(settings: dict) -> dict:
        solve = adaptor.prepare(case, **settings["variant"])
        min_runs = 3 if settings["cpu"] < 1 else 2
        result = measure(solve, settings["tol"], case, limit, budget=0.3, min_runs=min_runs)
        return result | {"variant": settings["variant"]}

    result = None
    if settings:
        warm_up(adaptor, case, [settings["variant"]])
        result = timed(settings)
    if not result or result["status"] in ("missed", "failed"):
        warm_up(adaptor, case, adaptor.variants(case))
        result = best_settings(adaptor, case, limit)
        if result["status"] == "reached" and (again := timed(result))["status"] == "reached":
            result = min(result, again, key=lambda run: run["seconds"])
    if request["trace"] and result["status"] == "reached":
        solve = adaptor.prepare(case, **result["variant"])
        result["trace"] = trace(solve, case, result["tol"], limit)
    return result | {"versions": {name: version(name) for name in adaptor.PACKAGES}}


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
