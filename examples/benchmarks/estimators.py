"""Time the estimators: `cv` against MultiTaskLassoCV, `overhead` over `solve`, and `dask` memory.

With no argument it runs the first two, on one thread. `dask` generates 8 GB, a chunk at a time.
`cv-peers` is `cv` on the peer benchmark's ℓ1/ℓ2 cases, down to their λ; it takes many minutes.
"""

import argparse
from dataclasses import replace
from functools import partial

import numpy as np
from measuring import (
    available_cases,
    best_times,
    cases,
    judge,
    penalty_of,
    problem_of,
    process_peak,
    timed,
)
from sklearn.linear_model import MultiTaskLassoCV
from sklearn.model_selection import KFold
from threadpoolctl import threadpool_limits

import blockcvx as bc


def small_cases(scale):
    shapes = {"independent": (150, 500, 0), "correlated": (150, 250, 0.9), "tall": (4000, 200, 0)}
    path = partial(cases.synthetic, 0, cols=[10], active=15, ratio=cases.PATH, penalty="l2")
    for name, (d, p, correlation) in shapes.items():
        yield name, path(d=int(d * scale), rows=[1] * int(p * scale), correlation=correlation)


def peer_cases():
    for name in cases.FAMILIES["l2"]:
        case = cases.load(name)
        yield name, replace(case, lams=np.geomspace(judge.lambda_max(case), case.lam, 50))


def cross_validation(scale, peers=False):
    """Five folds and 50 values of λ, each solved to a gap of 1e-8·P(0)."""
    print(
        "| Case (d×p×r) | BlockLassoCV (s) | MultiTaskLassoCV (s) | Ratio | Gaps | Errors differ |"
    )
    print("|---|---|---|---|---|---|")
    for name, case in peer_cases() if peers else small_cases(scale):
        shared = {"alphas": case.lams, "cv": KFold(5), "fit_intercept": False}
        # scikit-learn stops at a gap of 2·tol·P(0); ours is tol·P(Θ), which is stricter.
        ours = bc.BlockLassoCV(penalty=bc.L2(), tol=judge.TARGET, **shared)
        theirs = MultiTaskLassoCV(tol=judge.TARGET / 2, max_iter=10**6, **shared)
        fits = [partial(model.fit, case.X, case.Y) for model in (ours, theirs)]
        fits[0]()
        seconds = best_times(*fits, budget=2 * scale)
        gaps = ", ".join(
            f"{judge.assess(replace(case, lams=np.array([m.alpha_])), [m.coef_.T])[0]:.0e}"
            for m in (ours, theirs)
        )
        print(
            f"| {name} {'×'.join(map(str, case.shape))} | {seconds[0]:.3f} | {seconds[1]:.3f} "
            f"| {seconds[1] / seconds[0]:.1f} | {gaps} "
            f"| {np.abs(ours.mse_path_ / theirs.mse_path_ - 1).max():.0e} |"
        )


def as_groups(sizes):
    return int(sizes[0]) if np.ptp(sizes) == 0 else np.arange(len(sizes)).repeat(sizes)


def overhead(scale):
    """Whole calls from arrays, with `Problem(...)` counted in `solve`."""
    print("| Case | solve (ms) | BlockLasso.fit (ms) | Overhead |\n|---|---|---|---|")
    names = [*cases.FAMILIES["linf"], *cases.FAMILIES["l2"], "uneven", "tiny"]
    for name, case in available_cases(names if scale >= 1 else names[-2:]):
        groups = map(as_groups, (case.rows, case.cols))
        model = bc.BlockLasso(
            case.lam, *groups, penalty_of(case), fit_intercept=False, weights=None
        )

        def plain(case=case):
            return bc.solve(problem_of(case), case.lam)

        plain()
        base, ours = best_times(plain, partial(model.fit, case.X, case.Y), budget=scale)
        print(f"| {name} | {1e3 * base:.2f} | {1e3 * ours:.2f} | {ours / base - 1:+.1%} |")


def dask_memory(scale):
    """The peak resident memory of this whole process, with Dask's default chunks and scheduler."""
    import dask.array as da

    d, p, r = int(5_000_000 * scale), 200, 3
    rng, truth = da.random.default_rng(0), np.zeros((p, r))
    truth[:10] = 1
    X = rng.standard_normal((d, p))
    Y = X @ truth + rng.standard_normal((d, r), chunks=(X.chunks[0], r))
    seconds, model = timed(lambda: bc.BlockLasso(0.05, groups=5, refit=True).fit(X, Y))
    peak = process_peak()
    print("| X | Data (GB) | Peak memory (GB) | Seconds | Largest error |\n|---|---|---|---|---|")
    print(
        f"| {d:,}×{p} | {X.nbytes / 1e9:.1f} | {peak / 1e9:.2f} | {seconds:.0f} "
        f"| {np.abs(model.coef_.T - truth).max():.1e} |"
    )


def main():
    parts = {
        "cv": cross_validation,
        "cv-peers": partial(cross_validation, peers=True),
        "overhead": overhead,
        "dask": dask_memory,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the sizes")
    arguments = parser.parse_args()
    with threadpool_limits(1):
        for name in [arguments.part] if arguments.part else ["cv", "overhead"]:
            parts[name](arguments.scale)
            print()


if __name__ == "__main__":
    main()
