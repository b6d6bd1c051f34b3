"""The cost of an audit: in products XᵀY if it passes on its gap, and in solves if it fails."""

import argparse
from functools import partial

import numpy as np
from measuring import best_time, print_header, print_row

import blockcvx as bc

# d, p, r, the shape of a block, λ/λ_max
CASES = [
    (300, 2000, 25, (5, 5), 0.3),
    (300, 5000, 20, (1, 20), 0.1),
    (5000, 500, 10, (1, 10), 0.02),
    (500, 10000, 1, (10, 1), 0.1),
]


seconds = partial(best_time, runs=8)


def row(d, p, r, shape, ratio):
    rng, blocks = np.random.default_rng(0), bc.Partition.uniform((p, r), shape)
    active = np.kron(rng.random(blocks.shape) < 40 / p, np.ones(shape))
    X = rng.standard_normal((d, p))
    Y = X @ (active * rng.standard_normal((p, r))) + rng.normal(1, 0.5, (d, r))
    problem = bc.Problem(X, Y, blocks)
    lam = ratio * problem.lambda_max
    theta = bc.solve(problem, lam).theta
    wrong = [
        bc.solve(problem, lam / 2).theta,
        bc.solve(bc.Problem(X, Y, blocks, fit_intercept=True, standardize=True), lam).theta,
        theta * rng.normal(1, 0.01, theta.shape),
    ]
    product = min(seconds(lambda: X.T @ Y), seconds(lambda: Y.T @ X))
    solve = seconds(lambda: bc.solve(problem, lam))
    passing = seconds(lambda: bc.audit(problem, lam, theta).optimal) / product
    # Printing a report computes every figure and hint.
    failing = [seconds(lambda w=w: str(bc.audit(problem, lam, w))) / solve for w in wrong]
    costs = (f"{cost:.1f}" for cost in (passing, *failing))
    return f"{d}×{p}×{r}", f"{shape[0]}×{shape[1]}", *costs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=len(CASES), help="how many to run")
    count = parser.parse_args().cases
    failures = "λ/2", "Intercept, standardised", "Unexplained"
    print_header("d×p×r", "Block", "Pass (products)", *(f"{name} (solves)" for name in failures))
    for case in CASES[:count]:
        print_row(*row(*case))


if __name__ == "__main__":
    main()
