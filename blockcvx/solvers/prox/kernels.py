"""The compiled kernels: block coordinate descent with Anderson extrapolation, for any prox.

The descent keeps a `state` in step with Θ, in one of three forms:

- GRAM: state is (XᵀR)ᵀ, and `rows` is the Gram matrix;
- DENSE: state is Rᵀ, and `rows` holds the columns of X;
- SPARSE: state is R, followed by rows that hold QᵀR for the span Q that is projected out of X.
  Each sparse column x likewise ends in Qᵀx.
"""

import math
from typing import Any

from numba import types

from . import loops
from .compiling import INDICES, MATRIX, PROX, VECTOR, kernel, part
from .loops import copy, dot, subtract

GRAM, DENSE, SPARSE = 0, 1, 2
MEMORY = 4  # differences that the extrapolation remembers
BATCH = 4  # rows that update the state together
# A prox output this small beside its input is a tie at the threshold, seen through rounding.
NEGLIGIBLE = 1e-15


@part
def _sweep(
    dots: Any,
    subtract_rows: Any,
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
) -> tuple[float, float]:
    """Visit every block once. Returns the penalty and the largest relative KKT residual."""
    pointers, indices, data, n_samples = sparse
    changes, pull, point = scratch, scratch[BATCH], scratch[BATCH + 1]
    trial, total, bent = scratch[BATCH + 2], scratch[BATCH + 3], scratch[BATCH + 4]
    # In the dense form, waiting rows cost a dot product each, which few responses do not repay.
    waits = form == GRAM or r >= 4
    penalty, worst, queued = 0.0, 0.0, 0
    for i in range(len(thresholds)):
        first, height = starts[i], starts[i + 1] - starts[i]
        size, block = height * r, theta[first * r :]
        for a in range(height):
            j, line = first + a, pull[a * r :]
            if form == GRAM:
                for c in range(r):
                    line[c] = state[c, j]
            elif form == DENSE:
                dots(line, state, rows[j], r)
            else:
                for c in range(r):
                    line[c] = 0.0
                for e in range(pointers[j], pointers[j + 1]):
                    entry = -data[e] if indices[e] < n_samples else data[e]
                    subtract(line, entry, state[indices[e]], r)
            for q in range(queued):
                waiting = rows[queue[q]]
                overlap = waiting[j] if form == GRAM else dot(waiting, rows[j], len(waiting))
                subtract(line, overlap, changes[q], r)

        # More steps on a block are worth taking while they cost less than updating the state.
        steps_left = min(1 + state.size // (8 * size + 64 * r), 8) if height > 1 else 1
        opening, value = -1.0, 0.0
        while steps_left > 0:
            curvature = curvatures[i]
            step = 1.0 / curvature
            for e in range(size):
                point[e] = trial[e] = block[e] + step * pull[e]
            prox(trial, size, r, step * thresholds[i], parameters)
            moved, removed, kept, value = 0.0, 0.0, 0.0, 0.0
            for e in range(size):
                x = trial[e]
                excess, change = point[e] - x, x - block[e]
                point[e] = change
                moved += change * change
                removed += excess * excess
                kept += x * x
                value += excess * x  # t‖x‖ = ⟨v − x, x⟩ for x = prox(v)
            if 0.0 < kept <= NEGLIGIBLE**2 * removed:
                for e in range(size):
                    point[e], trial[e] = -block[e], 0.0
            if moved > 0.0 and height > 1:
                for e in range(size):
                    bent[e] = 0.0
                for a in range(height):
                    line = local[first + a][first if form == GRAM else 0 :]
                    if r == 1:
                        bent[a] = -dot(line, point, height)
                    else:
                        for b in range(height):
                            subtract(bent[a * r :], line[b], point[b * r :], r)
                observed = -dot(bent, point, size) / moved
                if observed > 1.3 * curvature:
                    curvatures[i] = observed
                    continue
                subtract(pull, -1.0, bent, size)
            copy(block, trial, size)
            steps_left -= 1
            if opening < 0.0:
                opening = moved
                copy(total, point, size)
                if moved > worst * removed:
                    worst = min(moved / removed, 1.0)
            else:
                subtract(total, -1.0, point, size)
            if moved <= 0.02 * opening:
                break
        penalty += curvatures[i] * value

        scale, record = math.sqrt(curvatures[i]), moves[first * r :]
        for e in range(size):
            record[e] = scale * total[e]
        for a in range(height):
            if opening > 0.0 and form == SPARSE:
                for e in range(pointers[first + a], pointers[first + a + 1]):
                    subtract(state[indices[e]], data[e], total[a * r :], r)
            elif opening > 0.0:
                copy(changes[queued], total[a * r :], r)
                queue[queued] = first + a
                queued += 1
            due = a == height - 1 and (not waits or i == len(thresholds) - 1)
            if queued == BATCH or (due and queued > 0):
                subtract_rows(state, changes, rows, queue, queued)
                queued = 0
    return penalty, math.sqrt(worst)


@part
def _loss(form: int, state: Any, theta: Any, correlation: Any, n_samples: int) -> float:
    """½‖R‖², up to a constant."""
    total, r = 0.0, correlation.shape[1]
    if form == GRAM:
        for j in range(correlation.shape[0]):
            line = theta[j * r :]
            for c in range(r):
                total -= line[c] * (correlation[j, c] + state[c, j])
    else:
        for k in range(state.shape[0]):
            squares = dot(state[k], state[k], state.shape[1])
            total += -squares if form == SPARSE and k >= n_samples else squares
    return 0.5 * total


@part
def _record(log: Any, slot: int, latest: Any) -> None:
    difference, previous = log[slot], log[MEMORY]
    for e in range(len(latest)):
        difference[e] = latest[e] - previous[e]
        previous[e] = latest[e]


@part
def _mixing_weights(products: Any, system: Any, count: int) -> bool:
    """Solve the normal equations; right side and solution are the last column of `system`."""
    for a in range(count):
        for b in range(MEMORY):
            system[a, b] = products[a, b] if b < count else 0.0
        system[a, a] *= 1.0 + 1e-9
    for a in range(count):
        pivot = system[a, a]
        if not pivot > 0.0:
            return False
        for e in range(MEMORY + 1):
            system[a, e] /= pivot
        for b in range(count):
            factor = system[b, a] if b != a else 0.0
            for e in range(MEMORY + 1):
                system[b, e] -= factor * system[a, e]
    return True


@kernel(
    types.Tuple((types.intp, types.float64))(
        types.FunctionType(loops.DOTS_SIGNATURE),
        types.FunctionType(loops.SUBTRACT_ROWS_SIGNATURE),
        *(PROX, VECTOR, types.intp, MATRIX, INDICES, INDICES, VECTOR, types.intp, MATRIX),
        *(INDICES, VECTOR, VECTOR, MATRIX, MATRIX, MATRIX, MATRIX, MATRIX, MATRIX, MATRIX, INDICES),
        *(types.float64, types.float64, types.intp, types.intp),
    )
)
def descend(
    dots: Any,
    subtract_rows: Any,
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
    iterate: Any,
    iterate_log: Any,
    move_log: Any,
    scratch: Any,
    small: Any,
    queue: Any,
    goal: float,
    rough_goal: float,
    cheap_sweeps: int,
    max_sweeps: int,
) -> tuple[int, float]:
    """Sweep until a forecast of the gap meets `goal`, or `rough_goal` after `cheap_sweeps`.

    The one row of `iterate` holds Θ and then the memory of `state`. Each log holds differences
    between successive sweeps, and then the latest sweep itself. Returns the number of sweeps and
    the forecast, which only schedules work.
    """
    r, both, moves = correlation.shape[1], iterate[0], move_log[MEMORY + 1]
    products, system, weights = small[:MEMORY], small[MEMORY : 2 * MEMORY], small[2 * MEMORY :]
    sparse = (pointers, indices, data, n_samples)
    sweeps, recorded, rest, extrapolated = 0, -1, 0, False
    best, forecast = math.inf, math.inf
    while True:
        penalty, residual = _sweep(
            dots, subtract_rows, prox, parameters, form, rows, sparse, local, starts, thresholds,
            curvatures, state, both, r, moves, scratch, queue,
        )  # fmt: skip
        sweeps += 1
        loss = _loss(form, state, both, correlation, n_samples)
        if extrapolated and not loss + penalty <= best + 1e-14 * (abs(loss) + penalty):
            copy(both, iterate_log[MEMORY], len(both))
            recorded, rest, extrapolated = 0, 1, False
            if sweeps >= max_sweeps:
                return sweeps, forecast
            continue
        best, forecast = loss + penalty, residual * penalty
        good_enough = goal if sweeps < cheap_sweeps else max(goal, rough_goal)
        if not forecast > good_enough or sweeps >= max_sweeps:
            return sweeps, forecast

        slot = max(recorded, 0) % MEMORY
        _record(move_log, slot, moves)
        _record(iterate_log, slot, both)
        recorded += 1
        rest -= 1
        count = min(recorded, MEMORY)
        dots(products[slot], move_log, move_log[slot], count)
        dots(weights[0], move_log, moves, count)
        for m in range(count):
            products[m, slot], system[m, MEMORY] = products[slot, m], weights[0, m]
        extrapolated = rest < 0 and count > 0 and _mixing_weights(products, system, count)
        if extrapolated:
            for m in range(count):
                weights[m, 0], queue[m] = system[m, MEMORY], m
            subtract_rows(iterate, weights, iterate_log, queue, count)


@kernel(types.void(PROX, VECTOR, INDICES, VECTOR, types.intp, VECTOR, VECTOR))
def shrink_blocks(
    prox: Any, parameters: Any, starts: Any, thresholds: Any, r: int, points: Any, out: Any
) -> None:
    for i in range(len(thresholds)):
        size = (starts[i + 1] - starts[i]) * r
        point, block = points[starts[i] * r :], out[starts[i] * r :]
        copy(block, point, size)
        prox(block, size, r, thresholds[i], parameters)
        if dot(block, block, size) <= NEGLIGIBLE**2 * dot(point, point, size):
            for e in range(size):
                block[e] = 0.0


@kernel(types.void(types.Array(types.float64, 2, "A", readonly=True), INDICES, MATRIX))
def gather_columns(matrix: Any, columns: Any, out: Any) -> None:
    """out = matrix[:, columns]ᵀ, in tiles that suit either memory order."""
    for top in range(0, matrix.shape[0], 32):
        tile = matrix[top : top + 32]
        for j in range(len(columns)):
            source, target = tile[:, columns[j]], out[j][top:]
            for k in range(len(source)):
                target[k] = source[k]
