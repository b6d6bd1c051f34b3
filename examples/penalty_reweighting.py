"""Adaptive reweighting: large blocks pay less in the next round, which reduces their shrinkage.

Each round lowers the non-convex penalty Σ ε·log(1 + ‖Θ_i‖/ε), by solving a convex problem.
"""

import numpy as np

import blockcvx as bc

EPSILON = 0.1

data = bc.datasets.make_block_regression(100, 100, 5, sigma=0.5, seed=0)
lam, weights = 0.2 * bc.Problem(data.X, data.Y, data.blocks).lambda_max, None
for step in range(4):
    problem = bc.Problem(data.X, data.Y, data.blocks, weights=weights)
    solution = bc.solve(problem, lam)
    error = np.linalg.norm(solution.theta - data.theta) / np.linalg.norm(data.theta)
    print(f"Round {step}: {solution.support.sum()} blocks (3 are true), relative error {error:.3f}")
    weights = EPSILON / (EPSILON + data.blocks.per_block(problem.penalty.value, solution.theta))

# This is about the last weighted problem, whose weights came from the same data.
print(bc.certify(problem, lam, data.support))
