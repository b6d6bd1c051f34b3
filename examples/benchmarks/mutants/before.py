"""The mutants that the battery's cases were designed against."""

import numpy as np
from parts import MAX_ITER, GroupLasso, descend, fista, mutant

MUTANTS = []


@mutant(MUTANTS, "A working set is chosen at Θ = 0 and never checked again")
def working_set(problem, lam, *, bug):
    lasso = GroupLasso.of(problem, lam)
    kept = lasso.ratios(lasso.zero()) > 0.5
    return (lasso.solve_on if bug else lasso.solve_from)(kept, lasso.zero())


@mutant(MUTANTS, "A working set grows for at most 5 rounds")
def growing_set(problem, lam, *, bug):
    lasso = GroupLasso.of(problem, lam)
    theta, kept = lasso.zero(), np.zeros(len(lasso.sizes), bool)
    for _ in range(5 if bug else len(kept)):
        if not (violators := ~kept & (lasso.ratios(theta) > 1)).any():
            break
        kept |= violators
        theta = lasso.solve_on(kept, theta)
    return theta


@mutant(MUTANTS, "A working set doubles, but only up to 100 blocks")
def doubling_set(problem, lam, *, bug):
    lasso = GroupLasso.of(problem, lam)
    theta = lasso.zero()
    for size in 10 * 2 ** np.arange(12):
        scores = np.where(lasso.norms(theta) > 0, np.inf, lasso.ratios(theta))
        ranks = np.argsort(np.argsort(-scores))
        theta = lasso.solve_on(ranks < (min(size, 100) if bug else size), theta)
        if lasso.is_solved(theta):
            break
    return theta


@mutant(MUTANTS, "The ℓ∞ prox sorts with `np.unique`", "linf", ["multi_response"])
def linf_gradient(problem, lam, *, bug):
    class RowMaxima(GroupLasso):
        def norms(self, matrix):
            return np.abs(matrix).max(axis=1)

        def dual_norms(self, matrix):
            return np.abs(matrix).sum(axis=1)

        def prox(self, point, step):
            ordered = -np.sort(-np.abs(point), axis=1)
            counted = np.ones(point.shape, bool)
            if bug:  # what np.unique does to each row
                counted[:, 1:] = np.diff(ordered, axis=1) != 0
            sums = np.cumsum(ordered * counted, axis=1) - step * self.thresholds[:, None]
            level = np.maximum(sums / np.cumsum(counted, axis=1), 0).max(axis=1, keepdims=True)
            return point.clip(-level, level)

    return fista(RowMaxima.of(problem, lam))


@mutant(MUTANTS, "Coordinate descent stops after 100 epochs")
def capped_descent(problem, lam, *, bug):
    return descend(GroupLasso.of(problem, lam), max_epochs=100 if bug else MAX_ITER)


@mutant(MUTANTS, "Coordinate descent never sets a block back to zero")
def thresholding_descent(problem, lam, *, bug):
    return descend(GroupLasso.of(problem, lam), writes_zeros=not bug)


@mutant(MUTANTS, "A block's step comes from its longest column, not its spectral norm")
def block_descent(problem, lam, *, bug):
    lasso = GroupLasso.of(problem, lam)
    longest = np.array([np.square(X).mean(axis=0).max() for X in lasso.groups()])
    return descend(lasso, lipschitz=longest if bug else None)


@mutant(MUTANTS, "The basic strong rule has no KKT check")
def strong_rule(problem, lam, *, bug):
    lasso = GroupLasso.of(problem, lam)
    ratios = lasso.ratios(lasso.zero())
    kept = ratios >= 2 - ratios.max()
    return (lasso.solve_on if bug else lasso.solve_from)(kept, lasso.zero())


@mutant(MUTANTS, "The sequential strong rule has no KKT check")
def strong_path(problem, lam, lams=None, *, bug):
    lasso = GroupLasso.of(problem, 1.0)
    thetas = [lasso.zero()]
    previous = lasso.ratios(thetas[0]).max()
    for value in [lam] if lams is None else lams:
        lasso = GroupLasso.of(problem, value)
        kept = lasso.ratios(thetas[-1]) >= 2 - previous / value
        thetas.append((lasso.solve_on if bug else lasso.solve_from)(kept, thetas[-1]))
        previous = value
    return thetas[1] if lams is None else thetas[1:]


@mutant(MUTANTS, "The gap-safe radius takes the gap for its square root")
def gap_safe(problem, lam, *, bug):
    lasso = GroupLasso.of(problem, lam)
    theta = fista(lasso, max_iter=10)
    gap = 2 * (abs(lasso.gap(theta)) + 1e-14 * lasso.objective(theta))
    radii = (gap if bug else np.sqrt(gap)) * np.sqrt(lasso.block_lipschitz()) / lasso.thresholds
    ratios = lasso.ratios(theta)
    return lasso.solve_on(ratios / max(ratios.max(), 1) + radii >= 1 - 1e-9, theta)


@mutant(MUTANTS, "ADMM stops on its primal residual alone")
def admm(problem, lam, *, bug):
    lasso = GroupLasso.of(problem, lam)
    _, singular, right = np.linalg.svd(lasso.X / np.sqrt(lasso.d), full_matrices=False)
    rho = np.mean(singular**2) * min(1 / lasso.ratios(lasso.zero()).max(initial=1), 1)
    shares = (singular**2 / (singular**2 + rho))[:, None]
    theta, dual, target = lasso.zero(), lasso.zero(), lasso.correlation(lasso.zero())
    for k in range(MAX_ITER):
        smooth = target / rho + theta - dual
        smooth -= right.T @ (shares * (right @ smooth))
        theta = lasso.prox(smooth + dual, 1 / rho)
        dual += smooth - theta
        if bug and np.linalg.norm(smooth - theta) <= 1e-4 * np.linalg.norm(theta):
            break
        if k % 20 == 0 and lasso.is_solved(theta):
            break
    return theta
