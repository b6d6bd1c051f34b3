"""Time Figures 1a to 1c at the paper's full sizes.

The target is 10 minutes on two cores with --n-trials 20.
"""

import argparse
from time import perf_counter

import blockcvx as bc

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--n-trials", type=int, default=2, help="trials a point")
parser.add_argument("--n-jobs", type=int, default=2, help="worker processes")
options = parser.parse_args()

print(f"| Figures | Trials | Seconds on {options.n_jobs} workers |\n|---|---|---|")
for names in (["figure-1a", "figure-1b"], ["figure-1c"]):
    start = perf_counter()
    result, *_ = bc.experiments.run_experiments(names, **vars(options))
    print(f"| {', '.join(names)} | {len(result.trials)} | {perf_counter() - start:.1f} |")
