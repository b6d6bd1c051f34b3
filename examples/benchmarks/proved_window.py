"""Time the proof of a window on `yeast`, which BLOCKCVX_DATA must hold."""

import argparse
import os
from functools import partial
from pathlib import Path

import pandas as pd
from measuring import best_times

import blockcvx as bc


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    folder = Path(os.environ["BLOCKCVX_DATA"]) / "yeast"
    X, Y = (pd.read_csv(folder / f"{name}.csv") for name in "XY")
    print("| Penalty | Exact recovery | Knots | `certify` (s) | `recovery_window` (s) |")
    print("|---|---|--:|--:|--:|")
    for penalty in (bc.LInf(), bc.L2()):
        time_proofs(bc.Problem(X, Y, penalty=penalty, fit_intercept=True, standardize=True))


def time_proofs(problem: bc.Problem) -> None:
    """Each run gets a new problem, so that it pays for reading X as rationals."""
    support = bc.certify(problem, 0.3 * problem.lambda_max, solver="prox").support
    search = partial(bc.recovery_window, support=support, prove=True)
    (ends,) = search(problem).exact
    one, whole = best_times(
        lambda: bc.certify(problem.restated(), ends, support),
        lambda: search(problem.restated()),
        runs=3,
    )
    knots = len(bc.certify(problem, ends, support).knots)
    print(f"| {problem.penalty.name} | {ends} | {knots} | {one:.2f} | {whole:.2f} |")


if __name__ == "__main__":
    main()
