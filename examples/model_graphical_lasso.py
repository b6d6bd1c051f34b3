"""The block graphical lasso: which pairs of sensors are conditionally dependent?

Each sensor has two or three channels, and only neighbours in a chain are coupled.
"""

import cvxpy as cp
import numpy as np

import blockcvx as bc

sizes = [2, 3, 2, 2, 3, 2]
sensor = np.arange(len(sizes)).repeat(sizes)
truth = np.eye(len(sensor)) + 0.18 * (np.abs(sensor[:, None] - sensor) == 1)
samples = np.random.default_rng(0).multivariate_normal(0 * sensor, np.linalg.inv(truth), 4000)
covariance = np.cov(samples.T)

precision = cp.Variable(truth.shape, symmetric=True)
loss = cp.trace(covariance @ precision) - cp.log_det(precision)
off_diagonal = 1 - np.eye(len(sizes))
model = bc.Model(precision, loss, bc.Partition(sizes, sizes), bc.L2(), weights=off_diagonal)

lam = 0.5 * model.lambda_max
print(bc.solve(model, lam).support.astype(int))
print(bc.certify(model, lam, truth=truth))
