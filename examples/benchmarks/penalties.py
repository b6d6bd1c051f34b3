"""Time the composite and the custom penalties at the size of the Section IV case.

CVXPY needs minutes for the whole problem. By default it gets the first block column and only the
first 200 predictors, and that time is multiplied by the number of block columns: a lower bound.
"""

import argparse
from functools import partial

import cvxpy as cp
import numpy as np
from measuring import best_time

import blockcvx as bc

LAM_RATIO = 0.3
COMPOSITES = [
    (bc.SparseGroup(), bc.L2()),
    (bc.SparseGroup(base=bc.LInf()), bc.LInf()),
    (bc.Dirty(), bc.LInf()),
    (bc.Nonnegative(), bc.LInf()),
]


def frobenius(block):
    return np.sqrt(np.sum(block * block))


def block_soft_threshold(block, t):
    return block * max(1 - t / frobenius(block), 0.0)


def l1_norm(block):
    return np.sum(np.abs(block))


def prox_linf(block, t):
    if l1_norm(block) <= t:
        return np.zeros_like(block)
    sizes = np.sort(np.abs(block).ravel())[::-1]
    maximum = np.max((np.cumsum(sizes) - t) / np.arange(1, sizes.size + 1))
    return np.minimum(np.maximum(block, -maximum), maximum)


CUSTOM = [
    (bc.Custom(lambda block: cp.norm(block, "fro"), block_soft_threshold, frobenius), bc.L2()),
    (bc.Custom(lambda block: cp.max(cp.abs(block)), prox_linf, l1_norm), bc.LInf()),
]


def fast_seconds(data, penalty):
    """The best of 30 warm runs, each of which builds its Problem."""
    lam = LAM_RATIO * bc.Problem(data.X, data.Y, data.blocks, penalty).lambda_max

    def run():
        assert bc.solve(bc.Problem(data.X, data.Y, data.blocks, penalty), lam).converged

    run()
    return best_time(run, runs=30), lam


def solve_in_cvxpy(data, penalty, lam, n_features):
    """A plain vectorised model, with Clarabel's default tolerances."""
    X, Y = data.X[:, :n_features], data.Y[:, :5]
    theta = cp.Variable((X.shape[1], 5))
    norm = bc.block_norm(theta, bc.Partition.uniform(theta.shape, (5, 5)), penalty)
    loss = cp.sum_squares(Y - X @ theta) / (2 * len(Y))
    cp.Problem(cp.Minimize(loss + lam * norm)).solve(solver=cp.CLARABEL)


def compile_norm(grid):
    theta = cp.Variable((grid.row_axis.length, grid.col_axis.length))
    objective = cp.sum_squares(theta - 1) + bc.block_norm(theta, grid)
    cp.Problem(cp.Minimize(objective)).get_problem_data(cp.CLARABEL)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--features", type=int, default=2000)
    parser.add_argument("--cvxpy-features", type=int, default=200)
    options = parser.parse_args()
    data = bc.datasets.make_block_regression(300, options.features, 25, seed=0)
    bases = {base: fast_seconds(data, base)[0] for base in (bc.L2(), bc.LInf())}

    print("| Penalty | ms | Time over its base's | CVXPY's time over ours |\n|---|---|---|---|")
    for penalty, base in COMPOSITES + CUSTOM:
        (seconds, lam), versus = fast_seconds(data, penalty), ""
        if penalty.rigorous:
            first = partial(solve_in_cvxpy, data, penalty, lam, options.cvxpy_features)
            slow = best_time(first) * data.blocks.shape[1]
            is_whole = options.cvxpy_features >= options.features
            versus = f"{'' if is_whole else 'over '}{slow / seconds:,.0f}"
        print(f"| {penalty!r} | {1e3 * seconds:.1f} | {seconds / bases[base]:.2f} | {versus} |")
    rng = np.random.default_rng(0)
    for cols in ([5], [2, 3, 4, 5]):
        grid = bc.Partition(rng.integers(1, 11, 4000 // len(cols)), cols)
        seconds = best_time(partial(compile_norm, grid))
        print(f"\nblock_norm compiles {grid.shape} uneven blocks in {seconds:.2f} s")


if __name__ == "__main__":
    main()
