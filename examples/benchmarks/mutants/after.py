"""The mutants that were written once the cases for those of `before` were fixed."""

import numpy as np
from parts import MAX_ITER, GroupLasso, descend, fista, mutant, sweep

MUTANTS = []


def epoch(lasso, residual, theta, lipschitz, order=None):
    order = np.arange(len(lasso.sizes)) if order is None else order
    sweep(lasso.X, residual, theta, lasso.starts, lasso.thresholds, lipschitz, order, True)


@mutant(MUTANTS, "Anderson extrapolation leaves the residual as it was")
def anderson(problem, lam, *, bug):
    lasso = GroupLasso.of(problem, lam)
    theta, residual, lipschitz = lasso.zero(), lasso.Y.copy(), lasso.block_lipschitz()
    for _ in range(2000):
        iterates = [theta.flatten()]
        for _ in range(5):
            epoch(lasso, residual, theta, lipschitz)
            iterates.append(theta.flatten())
        steps = np.diff(iterates, axis=0)
        if lasso.is_solved(theta) or np.abs(steps).max() <= 1e-14 * np.abs(theta).max():
            break
        shares = np.linalg.lstsq(steps @ steps.T, np.ones(5))[0]
        guess = (shares / shares.sum() @ iterates[1:]).reshape(theta.shape)
        if lasso.objective(guess) < lasso.objective(theta):
            theta = guess
            if not bug:
                residual = lasso.Y - lasso.X @ theta
    return theta


@mutant(MUTANTS, "The step of FISTA comes from two power iterations")
def power_step(problem, lam, *, bug):
    lasso = GroupLasso.of(problem, lam)
    vector = np.random.default_rng(0).standard_normal(lasso.X.shape[1])
    for _ in range(2 if bug else 300):
        vector = lasso.X.T @ (lasso.X @ (vector / np.linalg.norm(vector))) / lasso.d
    return fista(lasso, lipschitz=1.01 * np.linalg.norm(vector))


@mutant(MUTANTS, "Descent stops when an epoch gains under 1e-7 of the objective")
def small_decrease(problem, lam, *, bug):
    lasso = GroupLasso.of(problem, lam)
    theta, residual, lipschitz = lasso.zero(), lasso.Y.copy(), lasso.block_lipschitz()
    for _ in range(MAX_ITER):
        before = lasso.objective(theta)
        epoch(lasso, residual, theta, lipschitz)
        if before - lasso.objective(theta) <= 1e-7 * before:
            break
    return theta if bug else descend(lasso, theta)


@mutant(MUTANTS, "The duality gap takes the residual unscaled, and so can be negative")
def unscaled_dual(problem, lam, *, bug):
    class Unscaled(GroupLasso):
        def gap(self, theta):
            dual = self.Y - self.X @ theta
            return self.objective(theta) - np.vdot(dual, self.Y - dual / 2) / self.d

    return descend((Unscaled if bug else GroupLasso).of(problem, lam))


@mutant(MUTANTS, "Dynamic screening freezes a block without setting it to zero")
def dynamic_screening(problem, lam, *, bug):
    lasso = GroupLasso.of(problem, lam)
    theta, lipschitz = lasso.zero(), lasso.block_lipschitz()
    kept = np.ones(len(lipschitz), bool)
    for _ in range(10_000):
        before = theta.copy()
        epoch(lasso, lasso.Y - lasso.X @ theta, theta, lipschitz, np.flatnonzero(kept))
        if lasso.is_solved(theta) or np.abs(theta - before).max() <= 1e-14 * np.abs(theta).max():
            break
        gap = abs(lasso.gap(theta)) + 1e-14 * lasso.objective(theta)
        ratios = lasso.ratios(theta)
        kept &= ratios / max(ratios.max(), 1) + np.sqrt(2 * gap * lipschitz) / lasso.thresholds >= 1
        if not bug:
            theta[~kept.repeat(lasso.sizes)] = 0
    return theta


@mutant(MUTANTS, "Random descent stops when a sample of the blocks does not move")
def random_descent(problem, lam, *, bug):
    lasso, rng = GroupLasso.of(problem, lam), np.random.default_rng(0)
    theta, residual, lipschitz = lasso.zero(), lasso.Y.copy(), lasso.block_lipschitz()
    for _ in range(MAX_ITER):
        before = theta.copy()
        epoch(lasso, residual, theta, lipschitz, rng.integers(len(lipschitz), size=len(lipschitz)))
        is_still = np.abs(theta - before).max() <= 1e-10 * np.abs(theta).max()
        if is_still and (bug or lasso.is_solved(theta, 1e-8)):
            break
    return theta


@mutant(MUTANTS, "The KKT check takes a block's largest entry for its norm")
def entrywise_check(problem, lam, *, bug):
    class Entrywise(GroupLasso):
        def dual_norms(self, matrix):
            return np.maximum.reduceat(np.abs(matrix).max(axis=1), self.starts[:-1])

    lasso = GroupLasso.of(problem, lam)
    checker = Entrywise.of(problem, lam) if bug else lasso
    theta, kept = lasso.zero(), lasso.ratios(lasso.zero()) > 1
    while True:
        theta = lasso.solve_on(kept, theta)
        if not (violators := ~kept & (checker.ratios(theta) > 1)).any():
            return theta
        kept |= violators


@mutant(MUTANTS, "The shortcut for λ ≥ λ_max ignores the weights")
def early_zero(problem, lam, *, bug):
    lasso = GroupLasso.of(problem, lam)
    dual_norms = lasso.dual_norms(lasso.correlation(lasso.zero()))
    is_zero = (dual_norms <= (lam if bug else lasso.thresholds)).all()
    return lasso.zero() if is_zero else fista(lasso)


@mutant(MUTANTS, "A path stores the array that the next solve overwrites")
def aliased_path(problem, lam, lams=None, *, bug):
    theta, thetas = GroupLasso.of(problem, lam).zero(), []
    for value in [lam] if lams is None else lams:
        theta[:] = descend(GroupLasso.of(problem, value), theta)
        thetas.append(theta if bug else theta.copy())
    return theta if lams is None else thetas


@mutant(MUTANTS, "ADMM changes ρ and keeps the old factorisation")
def adaptive_admm(problem, lam, *, bug):
    lasso = GroupLasso.of(problem, lam)
    _, singular, right = np.linalg.svd(lasso.X / np.sqrt(lasso.d), full_matrices=False)
    rho = factored = np.mean(singular**2)
    theta, dual, target = lasso.zero(), lasso.zero(), lasso.correlation(lasso.zero())
    for k in range(5000):
        smooth = (target + rho * (theta - dual)) / factored
        smooth -= right.T @ ((singular**2 / (singular**2 + factored))[:, None] * (right @ smooth))
        before, theta = theta, lasso.prox(smooth + dual, 1 / rho)
        dual += smooth - theta
        if k % 20 == 19 and lasso.is_solved(theta):
            break
        if k % 20 == 19 and k < 200:
            if np.linalg.norm(theta - before) > 10 * np.linalg.norm(smooth - theta):
                rho, dual = rho / 2, 2 * dual
            factored = factored if bug else rho
    return theta


def standardised(problem, lam, deviations_of):
    """The solution under `fit_intercept` and `standardize`."""
    X, Y = problem.X, problem.Y
    scale = deviations_of(X) if problem.standardize else np.ones(X.shape[1])
    if problem.fit_intercept:
        X, Y = X - X.mean(axis=0), Y - Y.mean(axis=0)
    lasso = GroupLasso(X / scale, Y, problem.blocks.rows, lam * problem.weights[:, 0])
    return fista(lasso) / scale[:, None]


@mutant(
    MUTANTS, "A constant column is divided by its deviation", "l2", ["intercept", "standardize"]
)
def plain_deviations(problem, lam, *, bug):
    def deviations_of(X):
        return X.std(axis=0) if bug else np.where(np.ptp(X, axis=0), X.std(axis=0), 1)

    return standardised(problem, lam, deviations_of)


@mutant(MUTANTS, "Variances are E[x²] − E[x]², which cancels", "l2", ["intercept", "standardize"])
def one_pass_deviations(problem, lam, *, bug):
    def deviations_of(X):
        variances = np.mean(X**2, axis=0) - X.mean(axis=0) ** 2 if bug else X.var(axis=0)
        return np.sqrt(np.where(np.ptp(X, axis=0), variances, 1))

    return standardised(problem, lam, deviations_of)
