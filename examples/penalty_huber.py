"""The block norm in a model of your own: a Huber loss, with each column of Θ summing to 1."""

import cvxpy as cp
import numpy as np

import blockcvx as bc

rng = np.random.default_rng(0)
blocks = bc.Partition([2, 3, 4, 3, 2, 4])
X, truth = rng.standard_normal((80, 18)), np.zeros((18, 2))
truth[:5] = 0.2
Y = X @ truth + 0.05 * rng.standard_normal((80, 2))
Y[:6] += 20  # outliers

theta, lam = cp.Variable((18, 2)), cp.Parameter(nonneg=True)
losses = {"squares": cp.square(Y - X @ theta), "Huber": cp.huber(Y - X @ theta, 0.1)}
for name, loss in losses.items():
    objective = cp.sum(loss) / 160 + lam * bc.block_norm(theta, blocks)
    model = cp.Problem(cp.Minimize(objective), [cp.sum(theta, axis=0) == 1])
    for lam.value in (0.3, 0.1):  # compiled once, solved twice
        model.solve(solver=cp.CLARABEL)
        print(f"{name}, lam = {lam.value}: largest error {np.abs(theta.value - truth).max():.3f}")
