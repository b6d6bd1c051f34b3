"""Peak memory and time of `theory.coherence` on a wide design, each case in a fresh process."""

import argparse
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from measuring import process_peak, timed

import blockcvx as bc

LIMIT_MB = 1000


def measure(samples: int, columns: int, size: int) -> str:
    X = np.random.default_rng(0).standard_normal((samples, columns))
    blocks = bc.Partition.uniform((columns, 1), (size, 1))
    seconds, result = timed(lambda: bc.theory.coherence(X, blocks))
    peak = process_peak() / 1e6
    return (
        f"| {samples}×{columns} | {size} | {result.mu:.4f} | {result.mu_block:.4f} | {seconds:.1f} "
        f"| {X.nbytes / 1e6:.0f} | {peak:.0f} | {'yes' if peak < LIMIT_MB else 'NO'} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=1000)
    parser.add_argument("--columns", type=int, default=20_000)
    parser.add_argument("--sizes", type=int, nargs="+", default=[1, 20])
    options = parser.parse_args()
    print("| X | Block size | μ | μ_B | Seconds | X (MB) | Whole process (MB) | Under 1 GB |")
    print("|---|---|---|---|---|---|---|---|")
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for size in options.sizes:
            print(pool.submit(measure, options.samples, options.columns, size).result(), flush=True)


if __name__ == "__main__":
    main()
