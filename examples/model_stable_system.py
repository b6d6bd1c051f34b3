"""System identification under a stability constraint: the spectral norm of A is at most 0.98.

Of five oscillators, three form a ring. The other two are barely damped, so noise can make their
estimates unstable.
"""

import cvxpy as cp
import numpy as np

import blockcvx as bc

rng = np.random.default_rng(1)
rotation = np.array([[0.6, -0.8], [0.8, 0.6]])
coupling = np.diag([0.5, 0.5, 0.5, 0.98, 0.98])
coupling[[1, 2, 0], [0, 1, 2]] = 0.45
A = np.kron(coupling, rotation)
states = rng.standard_normal((100, 10))  # one step from each of 100 starting points
next_states = states @ A.T + 0.5 * rng.standard_normal((100, 10))

theta = cp.Variable((10, 10))  # Aᵀ
loss = cp.sum_squares(next_states - states @ theta) / 200
blocks = bc.Partition.uniform((10, 10), (2, 2))
weights = 1 - np.eye(5)  # a subsystem's own dynamics are not penalised
free = bc.Model(theta, loss, blocks, bc.L2(), weights)
stable = bc.Model(theta, loss, blocks, bc.L2(), weights, [cp.sigma_max(theta) <= 0.98])

for name, model in (("Without the constraint", free), ("With it", stable)):
    radius = np.abs(np.linalg.eigvals(bc.solve(model, 0.25).theta)).max()
    print(f"{name}: spectral radius {radius:.3f}")
print(bc.certify(stable, 0.25, truth=A.T))
