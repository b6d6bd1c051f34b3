"""Quantile regression with groups: one group moves the mean, and another only the spread.

The median depends on the first alone, and the upper decile on both.
"""

import cvxpy as cp
import numpy as np

import blockcvx as bc

rng = np.random.default_rng(0)
blocks = bc.Partition.from_labels(np.repeat(["level", "spread", "a", "b", "c"], 2))
X = rng.uniform(-1, 1, (1000, 10))
y = X[:, :2].sum(axis=1) + (2.1 + X[:, 2:4].sum(axis=1)) * rng.standard_normal(1000)

for quantile, support in ((0.5, [1, 0, 0, 0, 0]), (0.9, [1, 1, 0, 0, 0])):
    theta, intercept = cp.Variable(10), cp.Variable()
    residual = y - X @ theta - intercept
    loss = cp.mean(cp.maximum(quantile * residual, (quantile - 1) * residual))
    model = bc.Model(theta, loss, blocks, bc.L2())
    lam = 0.35 * model.lambda_max
    bc.solve(model, lam)
    print(f"Quantile {quantile}: intercept {intercept.value:.2f}, slopes {theta.value.round(2)}")
    print(bc.certify(model, lam, support), end="\n\n")
