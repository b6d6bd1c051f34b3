"""Time one-line penalties on 250×500×25, and models of a user's own at two sizes."""

import argparse
from functools import partial

import cvxpy as cp
import numpy as np
from measuring import best_time, duration, print_header, print_row
from threadpoolctl import threadpool_limits

import blockcvx as bc

ONE_LINERS = {
    "Frobenius norm": lambda b: cp.norm(b, "fro"),
    "Group elastic net": lambda b: cp.norm(b, "fro") / 2 + cp.sum_squares(b) / 4,
    "Entrywise elastic net": lambda b: cp.sum(cp.abs(b)) / 2 + cp.sum_squares(b) / 4,
    "Largest entry": lambda b: cp.max(cp.abs(b)),
}
LOSSES = {
    "Logistic": lambda z, y: cp.sum(cp.logistic(-cp.multiply(np.sign(y), z))),
    "Quantile": lambda z, y: cp.sum(cp.abs(y - z)) / 2,
    "Square root": lambda z, y: cp.norm(y - z) * np.sqrt(len(y)),
}


def uneven_case(seed):
    """Correlated columns in unequal units, in blocks of 1 to 20 rows across all responses."""
    blocks = bc.Partition([1, 2, 3, 4, 8, 12, 20] * 10)
    data = bc.datasets.make_block_regression(blocks=blocks, covariance=0.7, seed=seed)
    return data.X * np.random.default_rng(seed).lognormal(0, 0.7, 500), data.Y, blocks


def solve_one_liner(case, expression):
    problem = bc.Problem(*case, bc.Custom(expression))
    assert bc.solve(problem, 0.1 * problem.lambda_max).converged


def certify_one_liner(case, expression):
    problem = bc.Problem(*case, bc.Custom(expression))
    assert bc.certify(problem, 0.4 * problem.lambda_max).verdict is bc.Verdict.SUCCESS


def model_of(data, loss):
    theta = cp.Variable(data.X.shape[1])
    mean = loss(data.X @ theta + cp.Variable(), data.Y[:, 0]) / len(data.Y)
    model = bc.Model(theta, mean, data.blocks, bc.L2())
    return model, 0.5 * model.lambda_max


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    seed = parser.parse_args().seed
    data = bc.datasets.make_block_regression(seed=seed)
    uneven = uneven_case(seed)
    cases = (data.X, data.Y, data.blocks), (data.X, data.Y, None), uneven
    print_header("`Custom`, at .1·λ_max", "5×5 blocks", "Rows", "Uneven", "Uneven, `certify` at .4")
    for name, expression in ONE_LINERS.items():
        calls = [partial(solve_one_liner, case, expression) for case in cases]
        calls.append(partial(certify_one_liner, uneven, expression))
        print_row(name, *(duration(best_time(call, runs=2)) for call in calls))

    print()
    print_header("`Model`, at .5·λ_max", "Build, with λ_max", "`solve`", "`certify`", "Path of 20")
    for name, loss in LOSSES.items():
        for p in (100, 1000):
            data = bc.datasets.make_block_regression(
                250, p, 1, blocks=bc.Partition([5] * (p // 5)), seed=seed
            )
            model, lam = model_of(data, loss)
            calls = (
                partial(model_of, data, loss),
                partial(bc.solve, model, lam),
                partial(bc.certify, model, lam),
                partial(bc.solve_path, model, n_lams=20, min_ratio=0.2),
            )
            print_row(f"{name}, 250×{p}", *(duration(best_time(call, runs=1)) for call in calls))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
