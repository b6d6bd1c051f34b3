"""Low-rank blocks: the nuclear norm, from its CVXPY expression alone."""

import cvxpy as cp
import numpy as np

import blockcvx as bc

rng = np.random.default_rng(0)
X, truth = rng.standard_normal((80, 32)), np.zeros((32, 4))
for first in (4, 20):
    truth[first : first + 4] = np.outer(rng.standard_normal(4), rng.standard_normal(4))
Y = X @ truth + 0.3 * rng.standard_normal((80, 4))

problem = bc.Problem(X, Y, bc.Partition([4] * 8), bc.Custom(cp.normNuc))
certificate = bc.certify(problem, 0.15 * problem.lambda_max, truth=truth)
print(certificate)
print("Ranks:", np.linalg.matrix_rank(certificate.theta.reshape(8, 4, 4), tol=1e-6))
