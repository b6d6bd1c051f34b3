"""Seeded problems with any loss, tasks or missing responses, and their definition by hand."""

import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import cvxpy as cp
import numpy as np
import pandas as pd
from scipy import sparse, special

import blockcvx as bc
from tests.instances import correlated_design, reference_norm

LOSSES = [bc.Squared(), bc.Huber(0.7), bc.Logistic(), bc.Poisson(), bc.Multinomial()]
NORMS = [
    bc.LInf(),
    bc.L2(),
    bc.L1(),
    bc.SparseGroup(0.3),
    bc.SparseGroup(0.6, bc.LInf()),
    bc.Dirty(0.6),
    bc.Nonnegative(bc.L2()),
    bc.Nonnegative(bc.LInf()),
]
PENALTIES = NORMS + [bc.ElasticNet(0.6, norm) for norm in NORMS]


def draw_responses(rng, loss, z):
    match loss.name:
        case "logistic":
            return (rng.random(z.shape) < special.expit(z)).astype(float)
        case "poisson":
            return rng.poisson(np.exp(z.clip(None, 4))).astype(float)
        case "multinomial":
            return np.eye(z.shape[1])[(z + rng.gumbel(size=z.shape)).argmax(axis=1)]
    return z + rng.standard_t(3, z.shape)


def loss_values(loss, y, z):
    match loss.name:
        case "squared":
            return (y - z) ** 2 / 2
        case "huber":
            return special.huber(loss.delta, y - z)
        case "logistic":
            return np.logaddexp(0, (1 - 2 * y) * z)
        case "poisson":
            return special.kl_div(y, np.exp(z))
    return -y * special.log_softmax(z, axis=1)


def penalty_value(penalty, block):
    sizes = np.abs(block).ravel()
    if isinstance(penalty, bc.ElasticNet | bc.SparseGroup):
        base, ratio = penalty_value(penalty.base, block), penalty.l1_ratio
        if isinstance(penalty, bc.ElasticNet):
            return ratio * base + (1 - ratio) * (sizes @ sizes) / 2
        return (1 - ratio) * base + ratio * sizes.sum()
    if isinstance(penalty, bc.Dirty):  # piecewise linear in the shared part's largest entry
        return min(m + penalty.l1_weight * (sizes - m).clip(0).sum() for m in [0, *sizes])
    if isinstance(penalty, bc.Nonnegative):
        return penalty_value(penalty.base, block) if (block >= 0).all() else np.inf
    return np.linalg.norm(sizes, {"linf": np.inf, "l2": 2, "l1": 1}[penalty.name])


def is_nonnegative(penalty):
    return isinstance(getattr(penalty, "base", None), bc.Nonnegative) or isinstance(
        penalty, bc.Nonnegative
    )


@dataclass(frozen=True)
class Instance:
    """Y always has a column for each response. With tasks, each row has one value among NaN."""

    X: np.ndarray
    Y: np.ndarray
    loss: bc.Loss
    penalty: bc.Penalty
    row_labels: np.ndarray
    col_labels: np.ndarray
    weights: np.ndarray
    fit_intercept: bool = False
    standardize: bool = False
    sample_weight: np.ndarray | None = None
    task: np.ndarray | None = None
    is_sparse: bool = False

    def problem(self, **changes):
        i = replace(self, **changes)
        return bc.Problem(
            sparse.csr_array(i.X) if i.is_sparse else i.X,
            i.Y if i.task is None else i.Y[np.arange(len(i.Y)), i.task],
            bc.Partition.from_labels(i.row_labels, i.col_labels),
            i.penalty,
            i.weights,
            i.fit_intercept,
            i.standardize,
            i.sample_weight,
            loss=i.loss,
            missing="skip",
            task=None if i.task is None else 10 * i.task - 7,
        )

    @cached_property
    def shares(self):
        """Of each observation in the loss."""
        s = np.ones(len(self.Y)) if self.sample_weight is None else self.sample_weight
        shares = s[:, None] * ~np.isnan(self.Y)
        return shares / shares.sum(axis=0).mean()

    @cached_property
    def scale(self):
        """A column by which Θ is multiplied before it is penalised."""
        rows = self.shares.mean(axis=1)
        deviations = np.sqrt(rows @ (self.X - rows @ self.X) ** 2)
        return np.where(self.standardize & (deviations > 1e-13), deviations, 1.0)[:, None]

    def blocks(self):
        for a, row in enumerate(pd.unique(self.row_labels)):
            for b, col in enumerate(pd.unique(self.col_labels)):
                rows, cols = (self.row_labels == row), (self.col_labels == col)
                yield np.flatnonzero(rows), np.flatnonzero(cols), self.weights[a, b]

    def objective(self, theta, intercept, lam):
        z = np.where(self.shares > 0, self.X @ theta + intercept, 0.0)
        total = (self.shares * loss_values(self.loss, np.nan_to_num(self.Y), z)).sum()
        for rows, cols, weight in self.blocks():
            block = (self.scale * theta)[rows][:, cols]
            if block.any() and weight:
                value = penalty_value(self.penalty, block)
                total += np.inf if np.isinf(weight) else lam * weight * value
        return total

    def reference(self, lam):
        """The objective at CVXPY's solution, which is at least the optimum; or None if it fails."""
        (d, p), r = self.X.shape, self.Y.shape[1]
        theta, intercept = cp.Variable((p, r)), cp.Variable((1, r))
        constraints = [] if self.fit_intercept else [intercept == 0]
        objective = self._cvxpy_loss(self.X / self.scale.T @ theta + np.ones((d, 1)) @ intercept)
        for rows, cols, weight in self.blocks():
            block = theta[rows][:, cols]
            if np.isinf(weight):
                constraints.append(block == 0)
            elif weight and lam:
                objective += lam * weight * self._cvxpy_penalty(block, constraints)
        with warnings.catch_warnings(), suppress(cp.SolverError):
            warnings.filterwarnings("ignore", "Solution may be inaccurate")
            cp.Problem(cp.Minimize(objective), constraints).solve(
                "CLARABEL", canon_backend="SCIPY", tol_gap_abs=1e-10, tol_gap_rel=1e-10
            )
        if theta.value is None:
            return None
        feasible = theta.value / self.scale
        for rows, cols, weight in self.blocks():
            place = np.ix_(rows, cols)
            if np.isinf(weight) or is_nonnegative(self.penalty):
                feasible[place] = feasible[place].clip(0) * np.isfinite(weight)
        return self.objective(feasible, intercept.value * self.fit_intercept, lam)

    def _cvxpy_loss(self, z):
        if self.loss.name == "multinomial":
            rows = np.flatnonzero(self.shares[:, 0])
            observed = cp.sum(cp.multiply(self.Y[rows], z[rows]), axis=1)
            return self.shares[rows, 0] @ (cp.log_sum_exp(z[rows], axis=1) - observed)
        counted = np.nonzero(self.shares)
        shares, y, z = self.shares[counted], self.Y[counted], z[counted]
        match self.loss.name:
            case "squared":
                return shares @ cp.square(y - z) / 2
            case "huber":
                return shares @ cp.huber(y - z, self.loss.delta) / 2
            case "logistic":
                return shares @ (cp.logistic(z) - cp.multiply(y, z))
        return shares @ (cp.exp(z) - cp.multiply(y, z))

    def _cvxpy_penalty(self, block, constraints):
        if not isinstance(self.penalty, bc.ElasticNet):
            return reference_norm(self.penalty, block, constraints)
        ratio = self.penalty.l1_ratio
        norm = reference_norm(self.penalty.base, block, constraints)
        return ratio * norm + (1 - ratio) * cp.sum_squares(block) / 2


def by_rows(X, Y, loss, penalty, **options):
    """Each row of Θ is a block."""
    p, r = X.shape[1], Y.shape[1]
    options.setdefault("weights", np.ones((p, 1)))
    return Instance(X, Y, loss, penalty, np.arange(p), np.zeros(r, int), **options)


def random_instance(seed):
    """Any 80 seeds in a row pair each loss with each penalty. Each option is on half the time."""
    rng = np.random.default_rng(seed)
    loss, penalty = LOSSES[seed % len(LOSSES)], PENALTIES[seed % len(PENALTIES)]
    is_coupled = loss.name == "multinomial"
    rows = rng.integers(1, 4, rng.integers(3, 9))
    cols = rng.integers(2, 5, 1) if is_coupled else rng.integers(1, 3, rng.integers(1, 3))
    p, r = rows.sum(), cols.sum()
    layout = rng.choice(["complete", "missing"] + ["tasks"] * (not is_coupled))
    d = rng.integers(12, 36) * (r if layout == "tasks" else 1)
    X = correlated_design(rng, d, p, rng.choice([0, 0.6, 0.95])) + rng.choice([0, 1])
    X *= rng.random((d, p)) < rng.choice([0.5, 1])
    Y = draw_responses(rng, loss, X @ (rng.normal(0, 0.6, (p, r)) * (rng.random((p, 1)) < 0.3)))
    task = rng.permutation(d) % r if layout == "tasks" else None
    if layout == "tasks":
        Y[task[:, None] != np.arange(r)] = np.nan
    if layout == "missing" or rng.random() < 0.1:
        Y[np.broadcast_to(rng.random((d, 1 if is_coupled else r)) < 0.2, (d, r))] = np.nan
    weights = rng.uniform(0.5, 2, (len(rows), len(cols)))
    if rng.integers(2):
        weights[0, 0], weights[1, -1] = is_nonnegative(penalty), np.inf
    labels = [rng.permutation(np.arange(len(sizes)).repeat(sizes)) for sizes in (rows, cols)]
    intercept, standardize, is_sparse, is_weighted = map(bool, rng.integers(2, size=4))
    s = rng.uniform(0.2, 2, d) * (rng.random(d) > 0.1) if is_weighted else None
    X = X * rng.uniform(0.3, 3, p)
    return Instance(
        X, Y, loss, penalty, *labels, weights, intercept, standardize, s, task, is_sparse
    )
