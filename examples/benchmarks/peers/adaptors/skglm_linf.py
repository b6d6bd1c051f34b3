"""The ℓ1/ℓ∞ row penalty that skglm lacks, in scalar loops with no sorting."""

import numpy as np
from numba import float64, njit
from skglm.penalties.base import BasePenalty


@njit
def _clip_level(row, radius):
    """The τ ≥ 0 with Σ (|row| − τ)₊ = radius, or 0, by Michelot's iteration."""
    level, previous = 0.0, len(row) + 1
    while True:
        total, count = 0.0, 0
        for entry in row:
            if abs(entry) > level:
                total += abs(entry)
                count += 1
        if total <= radius or count >= previous:
            return level
        level, previous = (total - radius) / count, count


@njit
def _distance_to_face(row, gradient, largest, alpha, scratch):
    """From −gradient to the simplex of radius alpha on the row's largest entries, signs matched."""
    squared, tied, least = 0.0, 0, np.inf
    for k in range(len(row)):
        # Extrapolation leaves ties exact only up to rounding.
        if abs(row[k]) >= largest * (1 - 1e-12):
            scratch[tied] = -gradient[k] if row[k] > 0 else gradient[k]
            least = min(least, scratch[tied])
            tied += 1
        else:
            squared += gradient[k] ** 2
    # A shift changes no projection on a simplex, and this one makes it that on an ℓ1 ball.
    shift = 2 * alpha - least
    for k in range(tied):
        scratch[k] += shift
    level = _clip_level(scratch[:tied], alpha)
    for k in range(tied):
        squared += (min(scratch[k], level) - shift) ** 2
    return np.sqrt(squared)


class RowLInf(BasePenalty):
    """alpha · Σ_j max_k |W[j, k]|."""

    def __init__(self, alpha):
        self.alpha = alpha

    def get_spec(self):
        return (("alpha", float64),)

    def params_to_dict(self):
        return {"alpha": self.alpha}

    def value(self, W):
        total = 0.0
        for j in range(W.shape[0]):
            largest = 0.0
            for k in range(W.shape[1]):
                largest = max(largest, abs(W[j, k]))
            total += largest
        return self.alpha * total

    def prox_1feat(self, value, stepsize, j):
        level = _clip_level(value, self.alpha * stepsize)
        for k in range(len(value)):  # the solver passes a temporary
            value[k] = min(level, max(-level, value[k]))
        return value

    def subdiff_distance(self, W, grad, ws):
        distances, scratch = np.empty(len(ws)), np.empty(W.shape[1])
        for index, j in enumerate(ws):
            largest, dual_norm = 0.0, 0.0
            for k in range(W.shape[1]):
                largest = max(largest, abs(W[j, k]))
                dual_norm += abs(grad[index, k])
            if largest == 0:
                distances[index] = max(0.0, dual_norm - self.alpha)
            else:
                distances[index] = _distance_to_face(
                    W[j], grad[index], largest, self.alpha, scratch
                )
        return distances

    def is_penalized(self, n_features):
        return np.ones(n_features, dtype=np.bool_)
