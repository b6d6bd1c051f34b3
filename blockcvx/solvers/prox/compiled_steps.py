"""The `Steps` of a round in compiled code, for light work that the interpreter would dominate.

They take least squares on a dense X under an ℓ1, ℓ2 or ℓ∞ norm, for as long as the working set is
small and descent is quick. Residuals and X's columns are stored transposed, as the loops want them.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import from_dtype, types

from blockcvx._utils.arrays import Floats, Indices, Mask
from blockcvx.core.duality_gap import DualityGap, gap_formula
from blockcvx.penalties.base import Prox

from . import costs
from .columns import DENSE_IN_SPAN
from .compiling import (
    PROX,
    READ_ONLY_MATRIX,
    Float,
    FloatMatrix,
    FloatVector,
    Index,
    IndexVector,
    inlined,
    kernel,
    tuple_type,
    with_methods,
)
from .descent import Goal
from .extrapolation import extrapolate
from .kernel_arguments import GRAM, Blocks, Quadratic, Stopping, split_off
from .kernels import descend, gather_columns
from .loops import at, copy, dot, dots, subtract, subtract_rows
from .rounds import STATE, Request, State, run_rounds
from .screening import Bounds
from .working_set_rule import Choice

N_BLOCKS, N_ROWS, IS_MEASURED, IS_SLOW = range(4)  # in `Storage.counts`
LOSS, UNIT_PENALTY, INNER_PRODUCT = range(3)  # in `Storage.terms`

inlined(costs.epoch_cost)
inlined(costs.descent_allowance)


class Data(NamedTuple):
    """A `BlockColumn`.

    Attributes:
        is_transposed: whether the X that comes with it is given as Xᵀ, to be in row-major order.
        takes_passes: whether it passes over X by itself.
        basis, target: transposed.
        starts, members: each block's rows of Θ are members[starts[i] : starts[i + 1]].
        numbers: 0, 1, 2 and so on, as many as X has rows or columns.
        samples, factors: as in `gather_columns`.
        order: the penalty's `vector_order`.
        largest: the rows of the largest block.
    """

    is_transposed: Index
    takes_passes: Index
    basis: FloatMatrix
    target: FloatMatrix
    starts: IndexVector
    members: IndexVector
    numbers: IndexVector
    samples: IndexVector
    factors: FloatVector
    weights: FloatVector
    order: Float
    largest: Index
    n_samples: Float
    null_objective: Float
    round_cost: Float


class Storage(NamedTuple):
    """A working set as in `WorkingSet`, in arrays with room for more blocks.

    Attributes:
        earlier: Θ a step back along the path.
        memory, queue: for `descend`, and for any product while that does not run.
    """

    counts: IndexVector
    blocks: IndexVector
    starts: IndexVector
    rows: IndexVector
    queue: IndexVector
    terms: FloatVector
    lipschitz: FloatVector
    thresholds: FloatVector
    block_norms: FloatVector
    dual_norms: FloatVector
    memory: FloatVector
    theta: FloatMatrix
    earlier: FloatMatrix
    correlation: FloatMatrix
    columns: FloatMatrix
    gram: FloatMatrix
    residual: FloatMatrix
    residual_at_full_gradient: FloatMatrix


@inlined
def _norm(order: float, entries: Floats, size: int) -> float:
    total = 0.0
    if order == 2:
        return math.sqrt(dot(entries, entries, size))
    if order == 1:
        for e in range(size):
            total += abs(entries[e])
        return total
    for e in range(size):
        total = max(total, abs(entries[e]))
    return total


@inlined
def _dual_norm(data: Data, i: int, entries: Floats, size: int) -> float:
    """As in `BlockColumn.dual_norms`."""
    order = 2.0 if data.order == 2 else np.inf if data.order == 1 else 1.0
    weight = data.weights[at(i)]
    return _norm(order, entries, size) / (weight * data.n_samples) if weight else 0.0


@inlined
def _remove_span(basis: Floats, vector: Floats) -> None:
    for q in range(len(basis)):
        subtract(vector, dot(basis[q], vector, len(vector)), basis[q], len(vector))


@inlined
def _move_rows(matrix: Floats, places: Indices, length: int) -> None:
    """matrix[:len(places)] = matrix[places], for increasing `places` and `length` columns."""
    for j in range(len(places)):
        if places[j] != j:
            copy(matrix[j], matrix[places[j]], length)


@with_methods
class CompiledSteps(NamedTuple):
    """See `Steps`."""

    prox: Prox
    X: Floats
    data: Data
    storage: Storage

    def contents(self) -> tuple[Indices, float]:
        n, k = self.storage.counts[N_BLOCKS], self.storage.counts[N_ROWS]
        return self.storage.blocks[:n], costs.epoch_cost(k * len(self.data.target), n, k)

    def is_outgrown(self) -> bool:
        return self.storage.counts[IS_SLOW] > 0

    def take_pass(self, bounds: Bounds) -> bool:
        data, X, residual = self.data, self.X, self.storage.residual
        if not data.takes_passes:
            return False
        (r, d), p = residual.shape, len(data.members)
        block = self.storage.memory
        product, rest = split_off(block[data.largest * r :], r, p)
        if not data.is_transposed:
            factors, _ = split_off(rest, d, r)
            for c in range(r):
                for j in range(p):
                    product[c, j] = 0.0
                for a in range(d):
                    factors[a, c] = residual[c, a]
            subtract_rows(product, factors, X, data.numbers, d)
        for i in range(len(data.weights)):
            size = 0
            for j in data.members[data.starts[i] : data.starts[i + 1]]:
                if data.is_transposed:
                    dots(block[size:], residual, X[j], r)
                else:
                    for c in range(r):
                        block[at(size + c)] = product[at(c), at(j)]
                size += r
            bounds.upper[i] = bounds.at_full_gradient[i] = _dual_norm(data, i, block, size)
        copy(self.storage.residual_at_full_gradient.reshape(-1), residual.reshape(-1), r * d)
        return True

    def measure(self, upper: Floats, lam: float) -> tuple[DualityGap, float, float, Floats]:
        data, storage = self.data, self.storage
        blocks = storage.blocks[: storage.counts[N_BLOCKS]]
        starts, terms, residual = storage.starts, storage.terms, storage.residual
        if not storage.counts[IS_MEASURED]:
            storage.counts[IS_MEASURED] = 1
            r, correlation, flat = len(residual), storage.memory, residual.reshape(-1)
            terms[LOSS] = 0.5 * dot(flat, flat, len(flat))
            terms[UNIT_PENALTY] = terms[INNER_PRODUCT] = 0.0
            for b in range(len(blocks)):
                for j in range(starts[b], starts[b + 1]):
                    dots(correlation[(j - starts[b]) * r :], residual, storage.columns[j], r)
                theta = storage.theta.reshape(-1)[starts[b] * r :]
                size = (starts[b + 1] - starts[b]) * r
                storage.block_norms[b] = norm = _norm(data.order, theta, size)
                storage.dual_norms[b] = _dual_norm(data, blocks[b], correlation, size)
                terms[UNIT_PENALTY] += data.n_samples * data.weights[blocks[b]] * norm
                terms[INNER_PRODUCT] += dot(theta, correlation, size)
        for b in range(len(blocks)):
            upper[blocks[b]] = storage.dual_norms[b]
        largest, penalty = _norm(np.inf, upper, len(upper)), lam * terms[UNIT_PENALTY]
        loss, inner_product = terms[LOSS], terms[INNER_PRODUCT]
        n, null = data.n_samples, data.null_objective
        gap = gap_formula(n, null, lam, loss, penalty, inner_product, largest, 0.0, 0.0, None)
        return gap, largest, penalty, storage.block_norms[: len(blocks)]

    def has_room(self, staying: Mask, drops: bool, entering: Indices) -> bool:
        k, starts = 0, self.storage.starts
        for b in range(len(staying)):
            k += starts[b + 1] - starts[b] if staying[b] or not drops else 0
        for i in entering:
            k += self.data.starts[i + 1] - self.data.starts[i]
        return k <= len(self.storage.theta)

    def move_on(self, length: float, lam: float) -> None:
        theta = self.storage.theta[: self.storage.counts[N_ROWS]].reshape(-1)
        extrapolate(theta, self.storage.earlier.reshape(-1), length, theta)

    def keep(self, staying: Mask) -> None:
        storage = self.storage
        starts, n, k = storage.starts, 0, 0
        for b in range(len(staying)):
            if staying[b]:
                first, stop = starts[b], starts[b + 1]
                storage.blocks[n], storage.lipschitz[n] = storage.blocks[b], storage.lipschitz[b]
                starts[n] = k
                n += 1
                for j in range(first, stop):
                    storage.rows[k] = j
                    k += 1
        starts[n], storage.counts[N_BLOCKS], storage.counts[N_ROWS] = k, n, k
        places = storage.rows[:k]
        for matrix in (storage.theta, storage.earlier, storage.correlation, storage.columns):
            _move_rows(matrix, places, matrix.shape[1])
        for j in range(k):
            line, old = storage.gram[j], storage.gram[places[j]]
            for e in range(k):
                line[at(e)] = old[at(places[at(e)])]

    def add(self, entering: Indices) -> None:
        data, storage = self.data, self.storage
        columns, gram, starts = storage.columns, storage.gram, storage.starts
        first_block, first = storage.counts[N_BLOCKS], storage.counts[N_ROWS]
        n, k = first_block, first
        for i in entering:
            for j in data.members[data.starts[i] : data.starts[i + 1]]:
                storage.rows[k] = j
                k += 1
            storage.blocks[n], starts[n + 1] = i, k
            n += 1
        storage.counts[N_BLOCKS], storage.counts[N_ROWS] = n, k
        rows, new = storage.rows[first:k], columns[first:k]
        if data.is_transposed:
            gather_columns(self.X.T, data.samples, data.factors, rows, new)
        else:
            gather_columns(self.X, data.samples, data.factors, rows, new)
        r, d = data.target.shape
        for b in range(first_block, n):
            largest = 0.0
            for j in range(starts[b], starts[b + 1]):
                before = dot(columns[j], columns[j], d)
                _remove_span(data.basis, columns[j])
                if dot(columns[j], columns[j], d) < DENSE_IN_SPAN * before:
                    subtract(columns[j], 1.0, columns[j], d)
                dots(storage.correlation[j], data.target, columns[j], r)
                dots(gram[j], columns, columns[j], j + 1)
                for e in range(j):
                    gram[e, j] = gram[j, e]
                for c in range(r):
                    storage.theta[j, c] = storage.earlier[j, c] = 0.0
                largest = max(largest, gram[j, j])
            storage.lipschitz[b] = largest or 1.0  # a first guess, as in `WorkingSet`

    def minimise(self, lam: float, goal: Goal, state: State, max_iter: int) -> float:
        data, storage = self.data, self.storage
        n, k, r = storage.counts[N_BLOCKS], storage.counts[N_ROWS], len(data.target)
        if not n:
            state["iterations"] += 1
            return 0.0
        for b in range(n):
            storage.thresholds[b] = data.n_samples * lam * data.weights[storage.blocks[b]]
        theta, correlation = storage.theta[:k], storage.correlation[:k]
        negative_gradient, memory = split_off(storage.memory, r, k)
        for c in range(r):
            for j in range(k):
                negative_gradient[c, j] = correlation[j, c]
        subtract_rows(negative_gradient, theta, storage.gram, data.numbers, k)

        none, nothing = storage.rows[:0], memory[:0]
        quadratic = Quadratic(
            GRAM, correlation, storage.gram, nothing, none, none, none, nothing, 0, 0
        )
        thresholds, size = storage.thresholds[:n], data.largest * r
        blocks = Blocks(storage.starts, thresholds, storage.lipschitz, nothing, 0.0, r, size)
        cost = costs.epoch_cost(k * r, n, k)
        most = min(int(costs.descent_allowance(cost) / cost), max_iter - state["iterations"])
        stopping = Stopping(goal.strict, goal.loose, int(data.round_cost / cost), most)
        epochs, estimate = descend(
            self.prox, quadratic, blocks, theta, negative_gradient, memory, storage.queue, stopping
        )
        state["iterations"] += epochs
        storage.counts[IS_MEASURED], storage.counts[IS_SLOW] = 0, estimate > goal.loose
        return estimate

    def distance_moved(self) -> float:
        data, storage = self.data, self.storage
        residual, squares = storage.residual, 0.0
        copy(residual.reshape(-1), data.target.reshape(-1), residual.size)
        subtract_rows(
            residual, storage.theta, storage.columns, data.numbers, storage.counts[N_ROWS]
        )
        for c in range(len(residual)):
            _remove_span(data.basis, residual[c])
            for a in range(residual.shape[1]):
                shift = residual[c, a] - storage.residual_at_full_gradient[c, a]
                squares += shift * shift
        return math.sqrt(squares)


@kernel(
    types.Tuple((types.intp, types.NamedUniTuple(types.float64, 6, DualityGap)))(
        *(PROX, READ_ONLY_MATRIX, tuple_type(Data), tuple_type(Storage)),
        *(tuple_type(Request), tuple_type(Bounds), tuple_type(Choice)),
        *(from_dtype(STATE)[::1], types.float64),
    )
)
def run_compiled_rounds(
    prox: Prox,
    X: Floats,
    data: Data,
    storage: Storage,
    request: Request,
    bounds: Bounds,
    choice: Choice,
    state: State,
    lam: float,
) -> tuple[int, DualityGap]:
    """`run_rounds`, whose state is the one entry of `state`."""
    return run_rounds(CompiledSteps(prox, X, data, storage), request, bounds, choice, state[0], lam)
