"""Time `recovery_window` beside one certificate, on the cases of Section IV."""

import argparse
from functools import partial

from measuring import best_times

import blockcvx as bc

# Samples, predictors and active blocks per block column; 25 responses in 5×5 blocks.
CASES = [(250, 500, 3), (200, 1000, 5), (250, 1500, 8), (300, 2000, 10)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=len(CASES), help="how many, smallest first")
    print("| d×p×r | Penalty | Window (s) | Certificate (s) | Exact recovery, of λ_max |")
    print("|---|---|---|---|---|")
    for d, p, active in CASES[: parser.parse_args().cases]:
        data = bc.datasets.make_block_regression(d, p, 25, 5, active, seed=0)
        for penalty in (bc.LInf(), bc.L1(), bc.L2()):
            problem = bc.Problem(data.X, data.Y, data.blocks, penalty)
            unit = problem.lambda_max
            search = partial(bc.recovery_window, problem, data.support)
            prove = partial(bc.certify, problem, 0.4 * unit, data.support, solver="prox")
            exact = ", ".join(
                f"{low / unit:.3f} to {high / unit:.3f}" for low, high in search().exact
            )
            window, one = best_times(search, prove, runs=2)
            print(f"| {d}×{p}×25 | {penalty.name} | {window:.2f} | {one:.3f} | {exact or 'none'} |")


if __name__ == "__main__":
    main()
