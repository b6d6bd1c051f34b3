"""How time and memory grow with d, p, r and a block's rows; copies of X; what two threads gain.

    python examples/benchmarks/scaling.py [growth | copies | blocks | threads]

Needs Linux and 2 GB. Times include building the `Problem`. Memory is the resident size that a
call adds at its peak; its growth is that of this and the data together.
"""

import argparse
from functools import partial

import numpy as np
from measuring import (
    best_times,
    call_cost,
    cases,
    duration,
    megabytes,
    print_header,
    print_row,
    problem_of,
)
from scipy import sparse
from threadpoolctl import threadpool_limits

import blockcvx as bc

SIDE, ACTIVE, LAM_RATIO = 5, 4, 0.3  # every block column has ACTIVE blocks of SIDE×SIDE
DENSITY = 0.02
LIMIT = 20
BASES = {"dense": {"d": 300, "p": 2000, "r": 10}, "sparse": {"d": 2000, "p": 2000, "r": 10}}
CALLS = {
    "`solve`": bc.solve,
    "`solve_path`": lambda problem, lam: bc.solve_path(problem, np.geomspace(3 * lam, lam, 20)),
    "`certify`": bc.certify,
    "`certify`, prox": partial(bc.certify, solver="prox"),
}
THREAD_CASES = {
    "light": {"d": 200, "rows": [2] * 250, "cols": [2] * 300, "active": 5, "ratio": 0.15},
    "wide": {"d": 500, "rows": [5] * 2000, "cols": [5] * 50, "active": 5, "ratio": 0.3},
    "heavy": {"d": 400, "rows": [5] * 400, "cols": [5] * 16, "active": 40, "ratio": 0.05},
    "correlated": {
        "d": 300,
        "rows": [5] * 200,
        "cols": [5] * 32,
        "active": 10,
        "ratio": 0.05,
        "correlation": 0.9,
    },
}


def regression(kind, d, p, r):
    """X, Y and the grid."""
    rng, blocks = np.random.default_rng(0), bc.Partition.uniform((p, r), (SIDE, SIDE))
    if kind == "dense":
        X = rng.standard_normal((d, p))
    else:
        X = sparse.random(d, p, DENSITY, "csc", random_state=rng, data_rvs=rng.standard_normal)
        X /= np.sqrt(DENSITY)
    support = np.column_stack([rng.permutation(p // SIDE) < ACTIVE for _ in range(r // SIDE)])
    theta = np.kron(support, np.ones((SIDE, SIDE))) * rng.choice([-1, 1], (p, r))
    return X, X @ theta + rng.standard_normal((d, r)), blocks


def data_bytes(X, Y):
    return Y.nbytes + (X.data.nbytes + X.indices.nbytes if sparse.issparse(X) else X.nbytes)


def cost_on(data, function, cpu, **options):
    lam = LAM_RATIO * bc.Problem(*data, **options).lambda_max
    return call_cost(lambda: function(bc.Problem(*data, **options), lam), LIMIT, cpu=cpu)


def growth(cpu):
    print("Factors of time, memory.\n")
    print_header("Call", "X", "Base", "10·d", "10·p", "10·r")
    for kind, base in BASES.items():
        inputs = [regression(kind, **base)]
        inputs += [regression(kind, **base | {name: 10 * size}) for name, size in base.items()]
        for label, function in CALLS.items():
            function(bc.Problem(*inputs[0]), 10)  # forks inherit what this loads
            costs = np.array([cost_on(data, function, cpu) for data in inputs])
            first = f"{duration(costs[0, 0])}, {megabytes(costs[0, 1])}"
            costs[:, 1] += [data_bytes(X, Y) for X, Y, _ in inputs]
            cells = [
                ", ".join(f"{factor:.1f}" for factor in factors) for factors in costs[1:] / costs[0]
            ]
            print_row(label, f"{kind} {'×'.join(map(str, base.values()))}", first, *cells)


def copies(cpu):
    bc.solve(bc.Problem(*regression("dense", **BASES["dense"])), 10)
    data = regression("dense", 1000, 100_000, 20)
    print_header("`solve`, 1,000×100,000×20", "Time", "Memory", "Copies of X")
    for label, options in {
        "no intercept": {},
        "intercept": {"fit_intercept": True},
        "intercept, standardised": {"fit_intercept": True, "standardize": True},
    }.items():
        seconds, memory = cost_on(data, bc.solve, cpu, **options)
        share = memory / data[0].nbytes
        print_row(label, duration(seconds), megabytes(memory), f"{share:.2f}")


def block_cases(d=50, r=2, large=16_000, among=2000, singles=98_000):
    """A label, X, Y, the grid and the weights of each case. Y depends on the first rows of Θ."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((d, max(2 * large, singles + among)))
    Y = X[:, :ACTIVE] @ rng.choice([-1, 1], (ACTIVE, r)) + rng.standard_normal((d, r))
    mixed = [1] * singles + [among]
    for label, rows, weights in [
        (f"Two blocks of {large:,} rows", [large] * 2, None),
        # With unit weights the large block alone is active; weighted by its size, it is not.
        (f"One of {among:,} among {singles:,} single rows", mixed, None),
        ("The same, weighted by size", mixed, "size"),
        ("The single rows alone", [1] * singles, None),
    ]:
        yield label, (X[:, : sum(rows)].copy(), Y, bc.Partition(rows, [r])), weights


def large_blocks(cpu):
    penalties = bc.L2(), bc.LInf()
    for penalty in penalties:
        bc.solve(bc.Problem(*regression("dense", **BASES["dense"]), penalty), 0.1)

    def cell(data, **options):
        try:
            seconds, memory = cost_on(data, bc.solve, cpu, **options)
        except TimeoutError:
            return f"> {LIMIT} s"
        return f"{duration(seconds)}, {megabytes(memory)}"

    print_header("`solve`", "d×p×r", "`L2`", "`LInf`")
    for label, data, weights in block_cases():
        shape = "×".join(map(str, [*data[0].shape, data[1].shape[1]]))
        print_row(label, shape, *(cell(data, penalty=p, weights=weights) for p in penalties))


def threads(cpu):
    """Always by the wall clock: processor time cannot show a gain."""
    titles = "One thread", "Two", "Gain", "Same Θ"
    print_header("`solve`", "d×p×r", "Block columns", *titles)
    for name, recipe in THREAD_CASES.items():
        case = cases.synthetic(0, **recipe)

        def solve(n_jobs, case=case):
            return bc.solve(problem_of(case), case.lam, n_jobs=n_jobs).theta

        same = np.array_equal(solve(1), solve(2))
        one, two = best_times(partial(solve, 1), partial(solve, 2), runs=2, budget=1.5)
        gain = f"{one / two:.2f}"
        shape = "×".join(map(str, case.shape))
        print_row(
            name,
            shape,
            len(case.cols),
            duration(one),
            duration(two),
            gain,
            "yes" if same else "**no**",
        )


def main():
    parts = {"growth": growth, "copies": copies, "blocks": large_blocks, "threads": threads}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts)
    parser.add_argument("--cpu", action="store_true", help="processor time, for a busy machine")
    options = parser.parse_args()
    with threadpool_limits(1):
        for name in [options.part] if options.part else parts:
            parts[name](options.cpu)
            print()


if __name__ == "__main__":
    main()
