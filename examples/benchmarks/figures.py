"""Time Figures 1a to 1c at the paper's full sizes."""

import argparse
from functools import partial

from measuring import timed

import blockcvx as bc

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--n-trials", type=int, default=2, help="trials a point")
parser.add_argument("--n-jobs", type=int, default=2, help="worker processes")
options = parser.parse_args()

print(f"| Figures | Trials | Seconds on {options.n_jobs} workers |\n|---|---|---|")
for names in (["figure-1a", "figure-1b"], ["figure-1c"]):
    results = bc.experiments.run_experiments(names, **vars(options))
    seconds, (result, *_) = timed(partial(list, results))
    print(f"| {', '.join(names)} | {len(result.trials)} | {seconds:.1f} |")
