"""The compiled kernels: block coordinate descent with Anderson extrapolation, for any prox.

`kernel_arguments` describes what `descend` takes, and the three forms of its state.
"""

import math

from numba import types

from blockcvx._utils.arrays import Floats, Indices
from blockcvx.penalties.base import Prox

from . import costs
from .compiling import INDICES, MATRIX, PROX, VECTOR, kernel, shared, subroutine, tuple_type
from .kernel_arguments import (
    BATCH,
    DENSE,
    GRAM,
    MEMORY,
    SHORTEST_LOOP,
    SPARSE,
    Blocks,
    Iterate,
    Quadratic,
    Stopping,
    Workspace,
    lay_out,
)
from .loops import at, copy, dot, dots, subtract, subtract_products, subtract_rows

# A prox output this small beside its input is a tie at the threshold, seen through rounding.
NEGLIGIBLE = 1e-15
MAX_BLOCK_STEPS = 8  # on one block in one epoch
SMALL_BLOCK_STEP = 0.02  # a step whose squared length is this share of the first's is the last
LIPSCHITZ_SLACK = 1.3  # a step stands unless its curvature is this many times the estimate
ANDERSON_RIDGE = 1e-9  # relative, on the diagonal of the normal equations
OBJECTIVE_ROUNDING = 1e-14  # the relative rise that does not count against an extrapolation
GATHER_TILE = 32  # rows


@subroutine
def _epoch(
    prox: Prox,
    quadratic: Quadratic,
    blocks: Blocks,
    iterate: Iterate,
    workspace: Workspace,
) -> tuple[float, float]:
    """Visit every block once. Returns the penalty and the largest relative KKT residual."""
    form, _, rows, block_grams, gram_starts, indptr, indices, data, n_samples, is_stacked = (
        quadratic
    )
    starts, thresholds, lipschitz, prox_parameters, ridge, n_cols, _ = blocks
    theta = iterate.joined[0]
    state = iterate.state
    k, r = iterate.theta.shape
    flat_state = iterate.joined[0, k * r :]
    moves = workspace.move_log[MEMORY + 1]
    queue = workspace.queue
    queued_changes = workspace.scratch
    repeated = workspace.scratch[0]  # a stacked quadratic queues nothing
    negative_gradient = workspace.scratch[BATCH]
    change = workspace.scratch[BATCH + 1]
    trial = workspace.scratch[BATCH + 2]
    total_change = workspace.scratch[BATCH + 3]
    gradient_change = workspace.scratch[BATCH + 4]
    # In the dense form, queued rows cost a dot product each, which few responses do not repay.
    queues_across_blocks = form == GRAM or r >= costs.MIN_BATCHED_RESPONSES
    width = r if is_stacked else 1  # of an entry of a Gram matrix
    penalty = 0.0
    worst = 0.0
    queued = 0
    for i in range(len(thresholds)):
        first = starts[i]
        height = starts[i + 1] - starts[i]
        size = height * r
        block = theta[first * r :]

        # The block's negative gradient, from the state and the changes that are still queued.
        for a in range(height):
            j = first + a
            line = negative_gradient[a * r :]
            if form == GRAM and is_stacked:
                copy(line, flat_state[j * r :], r)
            elif form == GRAM:
                for c in range(r):
                    line[c] = state[c, j]
            elif form == DENSE:
                dots(line, state, rows[j], r)
            elif is_stacked:
                for c in range(r):
                    total = 0.0
                    for e in range(indptr[j * r + c], indptr[j * r + c + 1]):
                        entry = data[e] if indices[e] < n_samples else -data[e]
                        total += entry * flat_state[indices[e]]
                    line[c] = total
            else:
                for c in range(r):
                    line[c] = 0.0
                for e in range(indptr[j], indptr[j + 1]):
                    entry = -data[e] if indices[e] < n_samples else data[e]
                    subtract(line, entry, state[indices[e]], r)
            for q in range(queued):
                other = rows[queue[q]]
                gram_entry = other[j] if form == GRAM else dot(other, rows[j], len(other))
                subtract(line, gram_entry, queued_changes[q], r)

        # Prox-gradient steps on the block, as many as cost less than updating the state.
        step_cost = costs.BLOCK_STEP_PER_COEFFICIENT * size + costs.BLOCK_STEP_PER_RESPONSE * r
        has_gram = height > 1 and (form == GRAM or gram_starts[i + 1] > gram_starts[i])
        steps_left = min(1 + state.size // step_cost, MAX_BLOCK_STEPS) if has_gram else 1
        first_moved = -1.0
        value = 0.0
        while steps_left > 0:
            constant = lipschitz[i]
            step = 1.0 / constant
            for e in range(size):
                # `change` holds the input of the prox until the loop after it.
                change[e] = trial[e] = block[e] + step * negative_gradient[e]
            prox(trial, size, n_cols, step * thresholds[i], prox_parameters)
            moved = 0.0  # the squared norms of the step,
            removed = 0.0  # of what the prox took away,
            kept = 0.0  # and of what it left
            value = 0.0
            for e in range(size):
                x = trial[e]
                excess = change[e] - x
                difference = x - block[e]
                change[e] = difference
                moved += difference * difference
                removed += excess * excess
                kept += x * x
                value += excess * x  # t‖x‖ = ⟨v − x, x⟩ for x = prox(v)
            value -= 0.5 * ridge * step * thresholds[i] * kept  # which that counts twice
            if 0.0 < kept <= NEGLIGIBLE**2 * removed:
                for e in range(size):
                    change[e] = -block[e]
                    trial[e] = 0.0
            if moved > 0.0 and has_gram:
                for e in range(size):
                    gradient_change[e] = 0.0
                for a in range(height):
                    if form == GRAM:
                        line = rows[first + a][first * width :]
                    else:
                        line = block_grams[gram_starts[i] + a * height * width :]
                    if is_stacked:
                        for b in range(height):
                            part = gradient_change[a * r :]
                            subtract_products(part, line[b * r :], change[b * r :], r)
                    elif r == 1:
                        gradient_change[a] = -dot(line, change, height)
                    else:
                        for b in range(height):
                            subtract(gradient_change[a * r :], line[b], change[b * r :], r)
                curvature = -dot(gradient_change, change, size) / moved
                if curvature > LIPSCHITZ_SLACK * constant:  # backtrack
                    lipschitz[i] = curvature
                    continue
                subtract(negative_gradient, -1.0, gradient_change, size)
            copy(block, trial, size)
            steps_left -= 1
            if first_moved < 0.0:
                first_moved = moved
                copy(total_change, change, size)
                if moved > worst * removed:
                    worst = min(moved / removed, 1.0)
            else:
                subtract(total_change, -1.0, change, size)
            if moved <= SMALL_BLOCK_STEP * first_moved:
                break
        penalty += lipschitz[i] * value

        # Log the block's change for the extrapolation, and update the state or queue the update.
        scale = math.sqrt(lipschitz[i])
        move = moves[first * r :]
        for e in range(size):
            move[e] = scale * total_change[e]
        for a in range(height):
            if first_moved > 0.0 and is_stacked and form == GRAM:
                # The row's change is repeated, so that the loop is long even with few responses.
                length = min(r * (1 + SHORTEST_LOOP // r), k * r)
                for start in range(0, length, r):
                    copy(repeated[start:], total_change[a * r :], r)
                line = rows[first + a]
                for start in range(0, k * r, length):
                    count = min(length, k * r - start)
                    subtract_products(flat_state[start:], line[start:], repeated, count)
            elif first_moved > 0.0 and is_stacked:
                for c in range(r):
                    place = (first + a) * r + c
                    for e in range(indptr[place], indptr[place + 1]):
                        flat_state[indices[e]] -= total_change[a * r + c] * data[e]
            elif first_moved > 0.0 and form == SPARSE:
                for e in range(indptr[first + a], indptr[first + a + 1]):
                    subtract(state[indices[e]], data[e], total_change[a * r :], r)
            elif first_moved > 0.0:
                copy(queued_changes[queued], total_change[a * r :], r)
                queue[queued] = first + a
                queued += 1
            is_due = a == height - 1 and (not queues_across_blocks or i == len(thresholds) - 1)
            if queued == BATCH or (is_due and queued > 0):
                subtract_rows(state, queued_changes, rows, queue, queued)
                queued = 0
    return penalty, math.sqrt(worst)


@subroutine
def _loss(quadratic: Quadratic, iterate: Iterate) -> float:
    """½‖R‖², up to a constant."""
    correlation = quadratic.correlation
    state = iterate.state
    r = correlation.shape[1]
    total = 0.0
    if quadratic.form == GRAM and quadratic.is_stacked:
        for j in range(correlation.shape[0]):
            total -= dot(iterate.theta[j], correlation[j], r) + dot(iterate.theta[j], state[j], r)
    elif quadratic.form == GRAM:
        theta = iterate.joined[0]
        for j in range(correlation.shape[0]):
            line = theta[j * r :]
            for c in range(r):
                total -= line[c] * (correlation[j, c] + state[c, j])
    else:
        for k in range(state.shape[0]):
            squares = dot(state[k], state[k], state.shape[1])
            total += -squares if quadratic.form == SPARSE and k >= quadratic.n_samples else squares
    return 0.5 * total


@subroutine
def _record(log: Floats, slot: int, latest: Floats) -> None:
    """Put `latest` into a log, and its difference from the one before into row `slot`."""
    difference = log[slot]
    previous = log[MEMORY]
    for e in range(len(latest)):
        difference[e] = latest[e] - previous[e]
        previous[e] = latest[e]


@subroutine
def _solve_normal_equations(products: Floats, system: Floats, count: int) -> bool:
    """Find the Anderson weights, if possible. Right side and solution are `system[:, MEMORY]`."""
    for a in range(count):
        for b in range(MEMORY):
            system[a, b] = products[a, b] if b < count else 0.0
        system[a, a] *= 1.0 + ANDERSON_RIDGE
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


@shared
@kernel(
    types.Tuple((types.intp, types.float64))(
        PROX,
        tuple_type(Quadratic),
        tuple_type(Blocks),
        *(MATRIX, MATRIX, VECTOR, INDICES),
        tuple_type(Stopping),
    )
)
def descend(
    prox: Prox,
    quadratic: Quadratic,
    blocks: Blocks,
    theta: Floats,
    state: Floats,
    memory: Floats,
    queue: Indices,
    stopping: Stopping,
) -> tuple[int, float]:
    """Improve `theta` in place. Returns the number of epochs, and an estimate of n·gap.

    `memory` is of `memory_size`, and `queue` of QUEUE_LENGTH.
    """
    iterate, workspace = lay_out(memory, queue, theta, state, blocks.largest)
    iterate_log, move_log, _, anderson, _ = workspace
    copy(memory, theta.reshape(-1), theta.size)
    copy(memory[theta.size :], state.reshape(-1), state.size)
    current = iterate.joined[0]
    moves = move_log[MEMORY + 1]
    products = anderson[:MEMORY]
    system = anderson[MEMORY : 2 * MEMORY]
    weights = anderson[2 * MEMORY :]
    epochs = 0
    recorded = -1  # differences in the logs; the first epoch gives none
    plain_epochs = 0  # still to go before the next extrapolation
    extrapolated = False
    objective = math.inf
    estimate = math.inf
    while True:
        penalty, kkt_residual = _epoch(prox, quadratic, blocks, iterate, workspace)
        epochs += 1
        loss = _loss(quadratic, iterate)

        # Undo an extrapolation that has raised the objective.
        rounding = OBJECTIVE_ROUNDING * (abs(loss) + penalty)
        if extrapolated and not loss + penalty <= objective + rounding:
            copy(current, iterate_log[MEMORY], len(current))
            recorded = 0
            plain_epochs = 1
            extrapolated = False
            if epochs >= stopping.max_epochs:
                break
            continue

        objective = loss + penalty
        estimate = kkt_residual * penalty
        goal = stopping.strict_goal if epochs < stopping.strict_epochs else stopping.loose_goal
        if not estimate > goal or epochs >= stopping.max_epochs:
            break

        # Anderson extrapolation: the mix of the last epochs whose moves cancel best.
        slot = max(recorded, 0) % MEMORY
        _record(move_log, slot, moves)
        _record(iterate_log, slot, current)
        recorded += 1
        plain_epochs -= 1
        count = min(recorded, MEMORY)
        dots(products[slot], move_log, move_log[slot], count)
        dots(weights[0], move_log, moves, count)
        for m in range(count):
            products[m, slot] = products[slot, m]
            system[m, MEMORY] = weights[0, m]
        extrapolated = (
            plain_epochs < 0 and count > 0 and _solve_normal_equations(products, system, count)
        )
        if extrapolated:
            for m in range(count):
                weights[m, 0] = system[m, MEMORY]
                queue[m] = m
            subtract_rows(iterate.joined, weights, iterate_log, queue, count)
    copy(theta.reshape(-1), memory, theta.size)
    return epochs, estimate


@kernel(types.void(PROX, VECTOR, INDICES, VECTOR, types.intp, VECTOR, VECTOR))
def prox_blocks(
    prox: Prox,
    parameters: Floats,
    starts: Indices,
    thresholds: Floats,
    r: int,
    points: Floats,
    out: Floats,
) -> None:
    """out = the prox of each block of `points`. Both are flattened matrices of r columns."""
    for i in range(len(thresholds)):
        size = (starts[i + 1] - starts[i]) * r
        point = points[starts[i] * r :]
        block = out[starts[i] * r :]
        copy(block, point, size)
        prox(block, size, r, thresholds[i], parameters)
        if dot(block, block, size) <= NEGLIGIBLE**2 * dot(point, point, size):
            for e in range(size):
                block[e] = 0.0


@shared
@kernel(types.void(MATRIX.copy(layout="A", readonly=True), INDICES, VECTOR, INDICES, MATRIX))
def gather_columns(
    matrix: Floats, samples: Indices, factors: Floats, columns: Indices, out: Floats
) -> None:
    """out = matrix[:, columns]ᵀ, in tiles that suit either memory order.

    Unless they are empty, `samples` and `factors` are those of a `SubsetDesign`.
    """
    for top in range(0, out.shape[1], GATHER_TILE):
        stop = min(top + GATHER_TILE, out.shape[1])
        for j in range(len(columns)):
            source, target = matrix[:, columns[j]], out[j]
            if len(samples):
                for k in range(top, stop):
                    target[at(k)] = factors[columns[j]] * source[at(samples[at(k)])]
            else:
                for k in range(top, stop):
                    target[at(k)] = source[at(k)]
