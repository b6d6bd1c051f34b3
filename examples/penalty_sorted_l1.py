"""Sorted ℓ1 inside each block, on the fast solver through its own prox.

The k-th largest magnitude has the weight 1/k.
"""

import cvxpy as cp
import numpy as np

import blockcvx as bc


def expression(block):
    return cp.dotsort(cp.abs(block), 1 / np.arange(1, block.size + 1))


def prox(block, t):
    """Subtract the weights from the sorted magnitudes, then pool whatever is out of order."""
    flat = block.ravel()
    order = np.argsort(-np.abs(flat))
    sums, counts, pools = np.zeros(flat.size), np.zeros(flat.size, np.int64), 0
    for k in range(flat.size):
        total, count = abs(flat[order[k]]) - t / (k + 1), 1
        while pools and sums[pools - 1] * count <= total * counts[pools - 1]:
            pools -= 1
            total, count = total + sums[pools], count + counts[pools]
        sums[pools], counts[pools] = total, count
        pools += 1
    k = 0
    for pool in range(pools):
        for _ in range(counts[pool]):
            flat[order[k]] = np.sign(flat[order[k]]) * max(sums[pool] / counts[pool], 0.0)
            k += 1
    return flat.reshape(block.shape)


penalty = bc.Custom(expression, prox)  # the dual norm follows from the prox
bc.testing.check_penalty(penalty, shapes=[(1, 2), (3, 2)])

data = bc.datasets.make_block_regression(100, 60, 2, blocks=bc.Partition([3] * 20), seed=0)
problem = bc.Problem(data.X, data.Y, data.blocks, penalty)
print(bc.solve_path(problem, n_lams=10))
print("Compiled:", penalty.is_compiled)
print(bc.certify(problem, 0.4 * problem.lambda_max, truth=data.theta))
