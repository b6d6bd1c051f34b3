"""The compiled loops: block coordinate descent with Anderson extrapolation, for any prox.

The descent keeps a `state` in step with Θ, in one of three forms:

- GRAM: state is (XᵀR)ᵀ, and `rows` is the Gram matrix;
- DENSE: state is Rᵀ, and `rows` holds the columns of X;
- SPARSE: state is R, followed by rows that hold QᵀR for the span Q that is projected out of X.
  Each sparse column x likewise ends in Qᵀx.
"""

import math
from typing import Any

import numpy as np
from numba import types

from .compiling import INDICES, MATRIX, PROX, VECTOR, helper, kernel

GRAM, DENSE, SPARSE = 0, 1, 2
MEMORY = 6  # differences that the extrapolation remembers
BATCH = 4  # rows that update the state together, to save loads and stores
# A prox output this small beside its input is a tie at the threshold, seen through rounding.
NEGLIGIBLE = 1e-15


@helper
def _dot(left: Any, right: Any, length: int) -> float:
    total = 0.0
    for e in range(length):
        total += left[e] * right[e]
    return total


@helper
def _subtract(target: Any, factor: float, source: Any, length: int) -> None:
    for e in range(length):
        target[e] -= factor * source[e]


@helper
def _copy(target: Any, source: Any, length: int) -> None:
    for e in range(length):
        target[e] = source[e]


@helper
def _flush(rows: Any, state: Any, queue: Any, changes: Any, queued: int) -> None:
    length = state.shape[1]
    if queued == BATCH:
        r0, r1, r2, r3 = rows[queue[0]], rows[queue[1]], rows[queue[2]], rows[queue[3]]
        for c in range(state.shape[0]):
            f0, f1, f2, f3 = changes[0, c], changes[1, c], changes[2, c], changes[3, c]
            line = state[c]
            for e in range(length):
                line[e] = line[e] - f0 * r0[e] - f1 * r1[e] - f2 * r2[e] - f3 * r3[e]
    else:
        for q in range(queued):
            for c in range(state.shape[0]):
                _subtract(state[c], changes[q, c], rows[queue[q]], length)


@helper
def _shrink(prox: Any, parameters: Any, point: Any, out: Any, size: int, r: int, t: float) -> None:
    _copy(out, point, size)
    prox(out, size, r, t, parameters)
    if _dot(out, out, size) <= NEGLIGIBLE**2 * _dot(point, point, size):
        for e in range(size):
            out[e] = 0.0


@helper
def _sweep(
    prox: Any,
    parameters: Any,
    form: int,
    rows: Any,
    sparse: Any,
    local: Any,
    starts: Any,
    thresholds: Any,
    curvatures: Any,
    state: Any,
    theta: Any,
    r: int,
    moves: Any,
    scratch: Any,
    queue: Any,
    changes: Any,
) -> tuple[float, float]:
    """Visit every block once. Returns the penalty and the largest relative KKT residual."""
    pointers, indices, data, n_samples = sparse
    pull, current, point, trial, bent = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    penalty, worst, queued = 0.0, 0.0, 0
    for i in range(len(thresholds)):
        first, height = starts[i], starts[i + 1] - starts[i]
        size, base = height * r, first * r
        corner = first if form == GRAM else 0
        for a in range(height):
            j, line = first + a, pull[a * r :]
            if form == GRAM:
                for c in range(r):
                    line[c] = state[c, j]
                for q in range(queued):
                    _subtract(line, rows[queue[q], j], changes[q], r)
            elif form == DENSE:
                for c in range(r):
                    line[c] = _dot(rows[j], state[c], state.shape[1])
            else:
                for c in range(r):
                    line[c] = 0.0
                for e in range(pointers[j], pointers[j + 1]):
                    entry = -data[e] if indices[e] < n_samples else data[e]
                    _subtract(line, entry, state[indices[e]], r)

        old = theta[base:]
        _copy(current, old, size)
        # More steps on a block are worth taking while they cost less than updating the state.
        steps_left = min(1 + state.size // (8 * size + 64 * r), 8) if height > 1 else 1
        opening, value = -1.0, 0.0
        while steps_left > 0:
            curvature = curvatures[i]
            step = 1.0 / curvature
            for e in range(size):
                point[e] = current[e] + step * pull[e]
            _shrink(prox, parameters, point, trial, size, r, step * thresholds[i])
            moved, removed, value = 0.0, 0.0, 0.0
            for e in range(size):
                excess = point[e] - trial[e]
                point[e] = trial[e] - current[e]
                moved += point[e] * point[e]
                removed += excess * excess
                value += curvature * excess * trial[e]  # t‖x‖ = ⟨v − x, x⟩ for x = prox(v)
            if moved > 0.0 and height > 1:
                for e in range(size):
                    bent[e] = 0.0
                for a in range(height):
                    line = local[first + a][corner:]
                    if r == 1:
                        bent[a] = -_dot(line, point, height)
                    else:
                        for b in range(height):
                            _subtract(bent[a * r :], line[b], point[b * r :], r)
                observed = -_dot(bent, point, size) / moved
                if observed > 1.3 * curvature:
                    curvatures[i] = observed
                    continue
                _subtract(pull, -1.0, bent, size)
            _copy(current, trial, size)
            steps_left -= 1
            if opening < 0.0:
                opening = moved
                if moved > worst * removed:
                    worst = min(moved / removed, 1.0)
            if moved <= 0.02 * opening:
                break
        penalty += value

        scale = math.sqrt(curvatures[i])
        for a in range(height):
            changed = False
            for c in range(r):
                change = current[a * r + c] - old[a * r + c]
                changes[queued, c] = change
                moves[base + a * r + c] = scale * change
                changed |= change != 0.0
            if changed and form == SPARSE:
                for e in range(pointers[first + a], pointers[first + a + 1]):
                    _subtract(state[indices[e]], data[e], changes[0], r)
            elif changed:
                queue[queued] = first + a
                queued += 1
            last = a == height - 1 and (form == DENSE or i == len(thresholds) - 1)
            if queued == BATCH or (last and queued > 0):
                _flush(rows, state, queue, changes, queued)
                queued = 0
        _copy(old, current, size)
    return penalty, math.sqrt(worst)


@helper
def _loss(form: int, state: Any, theta: Any, correlation: Any, n_samples: int) -> float:
    """½‖R‖², up to a constant."""
    total = 0.0
    if form == GRAM:
        for j in range(theta.shape[0]):
            for c in range(theta.shape[1]):
                total -= theta[j, c] * (correlation[j, c] + state[c, j])
    else:
        for k in range(state.shape[0]):
            squares = _dot(state[k], state[k], state.shape[1])
            total += -squares if form == SPARSE and k >= n_samples else squares
    return 0.5 * total


@helper
def _mixing_weights(products: Any, system: Any, count: int) -> bool:
    """Solve the normal equations, whose right side and solution are column `count` of `system`."""
    for a in range(count):
        _copy(system[a], products[a], count)
        system[a, a] *= 1.0 + 1e-9
    for a in range(count):
        pivot = system[a, a]
        if not pivot > 0.0:
            return False
        for b in range(count + 1):
            system[a, b] /= pivot
        for b in range(count):
            if b != a:
                _subtract(system[b], system[b, a], system[a], count + 1)
    return True


@kernel(
    types.Tuple((types.intp, types.float64))(
        *(PROX, VECTOR, types.intp, MATRIX, INDICES, INDICES, VECTOR, types.intp, MATRIX),
        *(INDICES, VECTOR, VECTOR, MATRIX, MATRIX, MATRIX, MATRIX),
        *(types.float64, types.float64, types.intp, types.intp),
    )
)
def descend(
    prox: Any,
    parameters: Any,
    form: int,
    rows: Any,
    pointers: Any,
    indices: Any,
    data: Any,
    n_samples: int,
    local: Any,
    starts: Any,
    thresholds: Any,
    curvatures: Any,
    correlation: Any,
    state: Any,
    theta: Any,
    scratch: Any,
    goal: float,
    rough_goal: float,
    cheap_sweeps: int,
    max_sweeps: int,
) -> tuple[int, float]:
    """Sweep until a forecast of the gap meets `goal`, or `rough_goal` after `cheap_sweeps`.

    Returns the number of sweeps and the forecast, which only schedules work.
    """
    r, n_theta, n_state = theta.shape[1], theta.size, state.size
    flat_theta, flat_state = theta.reshape(n_theta), state.reshape(n_state)
    queue, changes = np.empty(BATCH, np.intp), np.empty((BATCH, r))
    # Differences between successive sweeps; the last row of each holds the latest sweep.
    move_log, theta_log = np.empty((MEMORY + 2, n_theta)), np.empty((MEMORY + 1, n_theta))
    state_log = np.empty((MEMORY + 1, n_state))
    products, system = np.empty((MEMORY, MEMORY)), np.empty((MEMORY, MEMORY + 1))
    moves, sparse = move_log[MEMORY + 1], (pointers, indices, data, n_samples)

    sweeps, recorded, rest, extrapolated = 0, -1, 0, False
    best, forecast = math.inf, math.inf
    while True:
        penalty, residual = _sweep(
            prox, parameters, form, rows, sparse, local, starts, thresholds, curvatures,
            state, flat_theta, r, moves, scratch, queue, changes,
        )  # fmt: skip
        sweeps += 1
        loss = _loss(form, state, theta, correlation, n_samples)
        if extrapolated and not loss + penalty <= best + 1e-14 * (abs(loss) + penalty):
            _copy(flat_theta, theta_log[MEMORY], n_theta)
            _copy(flat_state, state_log[MEMORY], n_state)
            recorded, rest, extrapolated = 0, 2, False
            if sweeps >= max_sweeps:
                return sweeps, forecast
            continue
        best, forecast = loss + penalty, residual * penalty
        good_enough = goal if sweeps < cheap_sweeps else max(goal, rough_goal)
        if not forecast > good_enough or sweeps >= max_sweeps:
            return sweeps, forecast

        slot = max(recorded, 0) % MEMORY
        for log, latest in ((move_log, moves), (theta_log, flat_theta), (state_log, flat_state)):
            difference, previous = log[slot], log[MEMORY]
            for e in range(len(latest)):
                difference[e] = latest[e] - previous[e]
                previous[e] = latest[e]
        recorded += 1
        count = min(recorded, MEMORY)
        for m in range(count):
            products[m, slot] = products[slot, m] = _dot(move_log[m], move_log[slot], n_theta)
            system[m, count] = _dot(move_log[m], moves, n_theta)
        rest -= 1
        extrapolated = rest < 0 and count > 0 and _mixing_weights(products, system, count)
        if extrapolated:
            for m in range(count):
                _subtract(flat_theta, system[m, count], theta_log[m], n_theta)
                _subtract(flat_state, system[m, count], state_log[m], n_state)


@kernel(types.void(PROX, VECTOR, INDICES, VECTOR, types.intp, VECTOR, VECTOR))
def shrink_blocks(
    prox: Any, parameters: Any, starts: Any, thresholds: Any, r: int, points: Any, out: Any
) -> None:
    for i in range(len(thresholds)):
        base, size = starts[i] * r, (starts[i + 1] - starts[i]) * r
        _shrink(prox, parameters, points[base:], out[base:], size, r, thresholds[i])


@kernel(types.void(types.Array(types.float64, 2, "A", readonly=True), INDICES, MATRIX))
def gather_columns(matrix: Any, columns: Any, out: Any) -> None:
    """out = matrix[:, columns]ᵀ, in tiles that suit either memory order."""
    for top in range(0, matrix.shape[0], 16):
        bottom = min(top + 16, matrix.shape[0])
        for j in range(len(columns)):
            for k in range(top, bottom):
                out[j, k] = matrix[k, columns[j]]
