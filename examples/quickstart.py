"""Solve one of the paper's Section IV instances, certify it, and check it against CVXPY."""

import numpy as np

import blockcvx as bc

data = bc.datasets.make_block_regression(
    n_samples=300, n_features=2000, n_responses=25, block_size=5, n_active=10, seed=0
)
problem = bc.Problem(data.X, data.Y, data.blocks)

solution = bc.solve(problem, data.lam)  # the first run after an install compiles the solver
print(solution, end="\n\n")

certificate = bc.certify(problem, data.lam, truth=data.theta)
print(certificate, end="\n\n")

# After a success, the restricted problem has the same solutions as the whole one.
model = bc.restricted_model(problem, data.lam, data.support).solve("clarabel")
difference = abs(problem.objective(model.theta, data.lam) / solution.objective - 1)
print(f"CVXPY's objective differs by {difference:.1e} (relative), and its theta by ", end="")
print(f"{np.abs(model.theta - solution.theta).max():.1e}.")

assert certificate.verdict is bc.Verdict.SUCCESS
assert certificate.exact_recovery
assert difference < 1e-8
