"""Solvers with one fault each, on seeded problems, and the confusion table of the audit's causes.

`python -m tests.testing.faulty FIRST_SEED COUNT` prints that table.
"""

import sys
import warnings
from collections import Counter, defaultdict
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, softmax
from sklearn.linear_model import ElasticNet, Lasso, MultiTaskElasticNet, MultiTaskLasso

import blockcvx as bc

LOSSES = {
    "squared": (bc.Squared(), lambda Y, Z: Y - Z, 1.0),
    "huber": (bc.Huber(1.0), lambda Y, Z: np.clip(Y - Z, -1, 1), 1.0),
    "logistic": (bc.Logistic(), lambda Y, Z: Y - expit(Z), 0.25),
    "multinomial": (bc.Multinomial(), lambda Y, Z: Y - softmax(Z, axis=1), 0.5),
    "poisson": (bc.Poisson(), lambda Y, Z: Y - np.exp(Z), 4.0),
}


def prox_l2(block, t):
    return block * max(1 - t / (np.linalg.norm(block) or 1), 0)


def prox_l1(block, t):
    return np.sign(block) * np.maximum(np.abs(block) - t, 0)


def prox_linf(block, t):
    sizes = np.sort(np.abs(block), axis=None)[::-1]
    level = max(((sizes.cumsum() - t) / np.arange(1, sizes.size + 1)).max(), 0)
    return np.clip(block, -level, level)


PENALTIES = [(bc.L2(), prox_l2), (bc.L2(), prox_l2), (bc.LInf(), prox_linf), (bc.L1(), prox_l1)]


@dataclass(frozen=True)
class Setting:
    """A problem as a solver holds it. A fault changes one field."""

    X: np.ndarray
    Y: np.ndarray
    groups: list
    weights: np.ndarray
    loss: str
    penalty: bc.Penalty
    prox: object
    lam: float = 0.0
    ridge: float = 0.0

    @property
    def problem(self):
        blocks = bc.Partition([len(group) for group in self.groups])
        loss = LOSSES[self.loss][0]
        return bc.Problem(self.X, self.Y, blocks, self.penalty, self.weights, loss=loss)

    def negative_gradient(self, theta, rows=slice(None)):
        residual = LOSSES[self.loss][1](self.Y, self.X @ theta)
        return self.X[:, rows].T @ residual / len(self.X) - self.ridge * theta[rows]

    def step(self, rows=slice(None)):
        curvature = LOSSES[self.loss][2] * np.linalg.norm(self.X[:, rows], 2) ** 2 / len(self.X)
        return 1 / (curvature + self.ridge)

    def zero(self):
        return np.zeros((self.X.shape[1], self.Y.shape[1]))


def setting(seed, loss=None, grouped=None, weighted=None):
    """12 to 80 columns of correlation 0 to 0.9, 40 to 200 rows, and λ from 0.03 to 0.5 of λ_max."""
    rng = np.random.default_rng(seed)
    loss = loss or rng.choice(["squared"] * 3 + list(LOSSES))
    grouped = rng.random() < 0.6 if grouped is None else grouped
    weighted = rng.random() < 0.4 if weighted is None else weighted
    sizes = rng.integers(2, 6, rng.integers(6, 17)) if grouped else [1] * rng.integers(12, 50)
    d, p = rng.integers(40, 200), sum(sizes)
    r = 3 if loss == "multinomial" else rng.choice([1, 1, 3])
    lags = np.abs(np.subtract.outer(range(p), range(p)))
    covariance = rng.uniform(0, 0.9) ** (lags if rng.random() < 0.5 else lags > 0)
    X = rng.standard_normal((d, p)) @ np.linalg.cholesky(covariance).T * rng.uniform(0.7, 1.4, p)
    is_active = rng.permutation(len(sizes)) < max(3, len(sizes) // 4)
    Z = X @ (rng.standard_normal((p, r)) * is_active.repeat(sizes)[:, None])
    Z /= Z.std()
    Y = {
        "logistic": lambda: rng.binomial(1, expit(2 * Z)),
        "multinomial": lambda: rng.multinomial(1, softmax(2 * Z, axis=1)),
        "poisson": lambda: rng.poisson(np.exp(Z / 2)),
    }.get(loss, lambda: 2 * Z + rng.standard_normal(Z.shape))()
    groups = np.split(np.arange(p), np.cumsum(sizes)[:-1])
    weights = rng.uniform(0.5, 2, len(sizes)) if weighted else np.ones(len(sizes))
    made = Setting(X, 1.0 * Y, groups, weights, loss, *PENALTIES[rng.integers(4)])
    return replace(made, lam=made.problem.lambda_max * np.exp(rng.uniform(*np.log([0.03, 0.5]))))


def proximal_gradient(s, n_iter=3000, *, accelerated=True, restarts=True, shorter=1.0, start=None):
    theta = point = s.zero() if start is None else start
    step, t = shorter * s.step(), 1.0
    for _ in range(n_iter):
        new = point + step * s.negative_gradient(point)
        for group, weight in zip(s.groups, s.weights, strict=True):
            new[group] = s.prox(new[group], step * s.lam * weight) if weight < np.inf else 0
        if np.abs(new - point).max() < 1e-7 * step * s.lam:
            return new
        t = 1.0 if not accelerated or (restarts and np.vdot(point - new, new - theta) > 0) else t
        next_t = (1 + np.sqrt(1 + 4 * t * t)) / 2
        theta, point, t = new, new + (t - 1) / next_t * (new - theta), next_t
    return theta


def coordinate_descent(s, n_epochs, rng=None):
    theta, steps = s.zero(), [s.step(group) for group in s.groups]
    for _ in range(n_epochs):
        for i in range(len(steps)) if rng is None else rng.permutation(len(steps)):
            group, step = s.groups[i], steps[i]
            point = theta[group] + step * s.negative_gradient(theta, group)
            theta[group] = s.prox(point, step * s.lam * s.weights[i])
    return theta


def scikit_learn(s, single, multiple, **options):
    kind, Y = (single, s.Y[:, 0]) if s.Y.shape[1] == 1 else (multiple, s.Y)
    with warnings.catch_warnings(action="ignore"):
        return kind(fit_intercept=False, **options).fit(s.X, Y).coef_.T.reshape(s.zero().shape)


def for_scikit_learn(seed):
    s = setting(seed, "squared", grouped=False, weighted=False)
    return replace(s, penalty=bc.L2(), prox=prox_l2)


def log_uniform(rng, low, high):
    return np.exp(rng.uniform(np.log(low), np.log(high)))


def active(s, theta):
    return np.flatnonzero([theta[group].any() for group in s.groups])


# Each fault takes a setting and a generator, and gives the wrong Θ.


def few_sklearn_epochs(s, rng):
    return scikit_learn(s, Lasso, MultiTaskLasso, alpha=s.lam, max_iter=rng.integers(1, 8), tol=0)


def few_gradient_steps(s, rng):
    n_iter = int(log_uniform(rng, 3, 200))
    return proximal_gradient(s, n_iter, accelerated=False, shorter=rng.choice([1, 1, 0.5]))


def few_fista_steps(s, rng):
    return proximal_gradient(s, int(log_uniform(rng, 3, 60)), restarts=False)


def few_cyclic_epochs(s, rng):
    return coordinate_descent(s, int(log_uniform(rng, 1, 20)))


def few_random_epochs(s, rng):
    return coordinate_descent(s, int(log_uniform(rng, 1, 20)), rng)


def only(s, kept):
    return proximal_gradient(replace(s, weights=np.where(kept, s.weights, np.inf)))


def unchecked_working_set(s, rng):
    """The groups that correlate most at zero, about as many as the solution has."""
    gradient = s.negative_gradient(s.zero())
    scores = np.array([s.penalty.dual_norm(gradient[group]) for group in s.groups]) / s.weights
    return only(s, (-scores).argsort().argsort() < len(active(s, proximal_gradient(s))))


def skipped_group(s, rng):
    return only(s, np.arange(len(s.groups)) != rng.choice(active(s, proximal_gradient(s))))


def groups_counted_from_one(s, rng):
    groups = [group[group + 1 < s.X.shape[1]] + 1 for group in s.groups]
    return proximal_gradient(replace(s, groups=groups))


def merged_groups(s, rng):
    i = min(rng.choice(active(s, proximal_gradient(s))), len(s.groups) - 2)
    groups = [*s.groups[:i], np.concatenate(s.groups[i : i + 2]), *s.groups[i + 2 :]]
    return proximal_gradient(replace(s, groups=groups, weights=np.delete(s.weights, i + 1)))


def shifted_weights(s, rng):
    return proximal_gradient(replace(s, weights=np.roll(s.weights, rng.choice([-1, 1]))))


def shuffled_groups(s, rng):
    order = rng.permutation(s.X.shape[1])
    return proximal_gradient(replace(s, groups=[order[group] for group in s.groups]))


def added_ridge(s, rng):
    return proximal_gradient(replace(s, ridge=log_uniform(rng, 1e-3, 1)))


def sklearn_elastic_net(s, rng):
    options = {"alpha": s.lam, "l1_ratio": rng.choice([0.5, 0.9, 0.99]), "max_iter": 10**4}
    return scikit_learn(s, ElasticNet, MultiTaskElasticNet, tol=1e-8, **options)


def other_lam(s, rng):
    return proximal_gradient(replace(s, lam=s.lam * rng.choice([0.5, 0.8, 1.37, 2])))


def noise(s, rng):
    theta = proximal_gradient(s)
    scale = theta if rng.random() < 0.5 else np.abs(theta).max()
    return theta + log_uniform(rng, 3e-3, 0.3) * scale * rng.standard_normal(theta.shape)


def corrupted_entry(s, rng):
    theta = proximal_gradient(s)
    theta.flat[rng.choice(np.flatnonzero(theta))] *= rng.choice([-1, 0, 0.5, 2])
    return theta


def wrong_prox(s, rng):
    """The garrotte, which shrinks by t²/‖B‖, a norm without its root, or a lopsided threshold."""
    proxes = (
        lambda block, t: prox_l2(block, t * t / (np.linalg.norm(block) or 1)),
        lambda block, t: block * max(1 - t / (np.vdot(block, block) or 1), 0),
        lambda block, t: np.where(block > 0, s.prox(block, t), s.prox(block, t / 2)),
    )
    return proximal_gradient(replace(s, prox=proxes[rng.integers(3)]), 500)


def sign_error(s, rng):
    """One column of X negated, or a prox that drops the negative entries."""
    if rng.random() < 0.5:
        return proximal_gradient(replace(s, prox=lambda block, t: s.prox(np.fmax(block, 0), t)))
    column = rng.choice(np.flatnonzero(proximal_gradient(s).any(axis=1)))
    return proximal_gradient(replace(s, X=s.X * np.where(np.arange(s.X.shape[1]) == column, -1, 1)))


def in_groups(seed):
    return setting(seed, grouped=True)


def with_weights(seed):
    return setting(seed, weighted=True)


# The true cause of each fault, and the settings in which it can occur.
FAULTS = {
    few_sklearn_epochs: ("stopped_early", for_scikit_learn),
    few_gradient_steps: ("stopped_early", setting),
    few_fista_steps: ("stopped_early", setting),
    few_cyclic_epochs: ("stopped_early", setting),
    few_random_epochs: ("stopped_early", setting),
    unchecked_working_set: ("screened_wrongly", setting),
    skipped_group: ("screened_wrongly", setting),
    groups_counted_from_one: ("misindexed_group", in_groups),
    merged_groups: ("misindexed_group", in_groups),
    shifted_weights: ("misindexed_group", with_weights),
    shuffled_groups: ("misindexed_group", in_groups),
    added_ridge: ("ridge_term", setting),
    sklearn_elastic_net: ("ridge_term", for_scikit_learn),
    other_lam: ("convention", setting),
    noise: ("unknown", setting),
    corrupted_entry: ("unknown", setting),
    wrong_prox: ("unknown", setting),
    sign_error: ("unknown", setting),
}


def audited(fault, seed, s=None):
    s = s or FAULTS[fault][1](seed)
    with np.errstate(all="ignore"):
        theta = fault(s, np.random.default_rng([seed, 1]))
    return bc.audit(s.problem, s.lam, theta)


def main(first, count):
    """Each fault gets `count` seeds of its own. An answer that passes has no cause."""
    table = defaultdict(Counter)
    for k, (fault, (truth, _)) in enumerate(FAULTS.items()):
        for seed in range(first + k * count, first + (k + 1) * count):
            report = audited(fault, seed)
            table[fault][report.cause and str(report.cause)] += 1
            if report.cause not in (None, truth, "unknown"):
                print(f"  wrong at seed {seed}: {report.hints[0]}")
        print(f"{fault.__name__} ({truth}): {dict(table[fault])}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
