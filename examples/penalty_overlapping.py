"""Overlapping groups: the selected predictors are a union of groups."""

import numpy as np

import blockcvx as bc

groups = [range(first, first + 5) for first in range(0, 28, 3)]  # neighbours share two predictors
rng = np.random.default_rng(0)
X, truth = rng.standard_normal((150, 32)), np.zeros(32)
truth[6:14] = 1  # groups 2 and 3
y = X @ truth + 0.3 * rng.standard_normal(150)

problem = bc.LatentGroups(X, y, groups)
certificate = bc.certify(problem, 0.2 * problem.lambda_max)
print(certificate)
print("Selected predictors:", np.flatnonzero(certificate.theta))
