"""The arguments of `kernels.descend`, in named groups.

The working set has k columns of X, and Θ is k×r. The kernel keeps a *state* in step with Θ, from
which it reads the negative gradient. That has one of three forms:

- GRAM: (XᵀR)ᵀ;
- DENSE: Rᵀ;
- SPARSE: R, followed by rows that hold QᵀR for the span Q that is projected out of X. Each sparse
  column x likewise ends in Qᵀx. Any rows past `n_samples` count negatively, in this way.

In a *stacked* quadratic each response has its own Gram matrix or its own sparse columns. A GRAM
state is then XᵀR, and a SPARSE state one column. Responses that the loss couples are given as one,
with Θ flattened.

The groups hold only arrays and numbers, whose types numba recognises without calling Python. So
functions, such as the prox, are arguments of their own.
"""

from typing import NamedTuple

import numpy as np

from blockcvx._utils.arrays import Floats, Indices

from .compiling import Float, FloatMatrix, FloatVector, Index, IndexVector, inlined

GRAM = 0
DENSE = 1
SPARSE = 2

MEMORY = 8  # differences between epochs that Anderson extrapolation remembers
BATCH = 4  # rows of Θ whose changes update the state together
SHORTEST_LOOP = 128  # entries; a shorter loop spends its time on starting and ending
QUEUE_LENGTH = max(MEMORY, BATCH)
BLOCK_VECTORS = 5  # that a step on one block needs

NO_INDICES = np.empty(0, np.intp)
NO_VALUES = np.empty(0)
NO_MATRIX = np.empty((0, 0))


class Quadratic(NamedTuple):
    """The loss ½‖target − XΘ‖² on the working set. What a form does not use is left empty.

    Attributes:
        form: GRAM, DENSE or SPARSE.
        correlation: Xᵀ·target.
        rows: the Gram matrix in the GRAM form, and Xᵀ in the DENSE one.
        block_grams: in the other forms, the blocks' own Gram matrices, flattened and joined.
        block_gram_starts: where each begins, and where the last ends. A block of one row has none.
            Nor has a large block, whose Lipschitz constant must then be known.
        indptr, indices, data: X as compressed sparse columns.
        n_samples: the rows of a SPARSE state that hold R.
        is_stacked: whether each entry of `block_grams` and `rows` is r entries, one for each
            response, and the sparse column of Θ[j, c] is number j·r + c.
    """

    form: Index
    correlation: FloatMatrix
    rows: FloatMatrix = NO_MATRIX
    block_grams: FloatVector = NO_VALUES
    block_gram_starts: IndexVector = NO_INDICES
    indptr: IndexVector = NO_INDICES
    indices: IndexVector = NO_INDICES
    data: FloatVector = NO_VALUES
    n_samples: Index = 0
    is_stacked: Index = 0


class Blocks(NamedTuple):
    """The blocks of Θ and their penalty Σ t_i‖Θ_i‖.

    Attributes:
        starts: the first row of each block, and then k.
        thresholds: t_i.
        lipschitz: an estimate of each block's Lipschitz constant, which the kernel may raise.
        prox_parameters, ridge: the penalty's.
        n_cols: the columns of a block, even if Θ is flattened.
        largest: the number of coefficients in the largest block, or more.
    """

    starts: IndexVector
    thresholds: FloatVector
    lipschitz: FloatVector
    prox_parameters: FloatVector
    ridge: Float
    n_cols: Index
    largest: Index


class Iterate(NamedTuple):
    """Θ and the state, as views of the one row of `joined`, so that one update moves both."""

    joined: FloatMatrix
    theta: FloatMatrix
    state: FloatMatrix


class Workspace(NamedTuple):
    """Memory for the kernel, which allocates none.

    Attributes:
        iterate_log: MEMORY differences between successive iterates, and then the latest iterate.
        move_log: the same for the epochs' scaled changes of Θ, and then a row for the next epoch.
        scratch: BATCH queued changes of rows of Θ, and then BLOCK_VECTORS vectors.
        anderson: MEMORY rows each of inner products, normal equations and weights.
        queue: the rows that the next call of `subtract_rows` combines.
    """

    iterate_log: FloatMatrix
    move_log: FloatMatrix
    scratch: FloatMatrix
    anderson: FloatMatrix
    queue: IndexVector


class Stopping(NamedTuple):
    """Stop at `strict_goal`, or at `loose_goal` after `strict_epochs`, or after `max_epochs`."""

    strict_goal: Float
    loose_goal: Float
    strict_epochs: Index
    max_epochs: Index


@inlined
def memory_size(n_coefficients: int, state_size: int, block_size: int) -> int:
    """How many numbers `lay_out` needs, if the largest block has `block_size` coefficients."""
    logs = (MEMORY + 2) * (2 * n_coefficients + state_size)
    return logs + (BATCH + BLOCK_VECTORS) * (block_size + SHORTEST_LOOP) + 3 * MEMORY * (MEMORY + 1)


@inlined
def split_off(memory: Floats, n_rows: int, n_columns: int) -> tuple[Floats, Floats]:
    """A matrix from the start of `memory`, and the rest."""
    size = n_rows * n_columns
    return memory[:size].reshape((n_rows, n_columns)), memory[size:]


@inlined
def lay_out(
    memory: Floats, queue: Indices, theta: Floats, state: Floats, block_size: int
) -> tuple[Iterate, Workspace]:
    """Room for a copy of Θ and the state, and a workspace."""
    own_theta, rest = split_off(memory, theta.shape[0], theta.shape[1])
    own_state, _ = split_off(rest, state.shape[0], state.shape[1])
    joined, rest = split_off(memory, 1, theta.size + state.size)
    iterate_log, rest = split_off(rest, MEMORY + 1, joined.size)
    move_log, rest = split_off(rest, MEMORY + 2, theta.size)
    scratch, rest = split_off(rest, BATCH + BLOCK_VECTORS, block_size + SHORTEST_LOOP)
    anderson, _ = split_off(rest, 3 * MEMORY, MEMORY + 1)
    workspace = Workspace(iterate_log, move_log, scratch, anderson, queue)
    return Iterate(joined, own_theta, own_state), workspace
