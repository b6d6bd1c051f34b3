"""The cost model, by which the prox solver chooses between ways to the same answer.

Work is counted and never timed, so that a run repeats exactly. "ns" is a counted nanosecond: about
a real one on one core. No constant here can make a solve look converged when it is not.
"""

import math
from typing import TYPE_CHECKING

import numpy as np

from blockcvx._utils.arrays import Floats, is_sparse
from blockcvx.core.block_column import PenalisedColumn
from blockcvx.core.generalised import Generalised
from blockcvx.core.preprocessing import Design
from blockcvx.losses import Squared

if TYPE_CHECKING:
    from .quadratic import PenalisedQuadratic

# The full gradient
READ_COST = 0.1  # ns per stored entry of X
PRODUCT_COST = 0.025  # ns per stored entry of X and response
RESPONSES_PER_PASS = 64  # responses; enough for a matrix product to run at full speed
MIN_SINGLE_ENTRIES = 200_000  # entries of X; below this, single precision saves too little
MAX_SECOND_COPY_ENTRIES = 2_000_000  # entries of X; above this, a copy is not copied again

# A round
ROUND_OVERHEAD = 1e5  # ns that the interpreter adds
MIN_THREAD_COST = 5e4  # ns per block column; for less, threads only queue for the interpreter
MIN_EXPECTED_EPOCHS = 10  # epochs in a round

# An epoch. Changing one coefficient updates a vector, whose entries are counted below.
BLOCK_COST = 60  # ns per block
COEFFICIENT_COST = 8  # ns per coefficient
UPDATE_COST = 0.08  # ns per entry of a row of the Gram matrix
DENSE_ENTRY = 3.0  # entries of the Gram matrix that cost as much as one of a dense column
SPARSE_ENTRY = 12.0  # the same for a stored entry of a sparse column
BLOCK_STEP_PER_COEFFICIENT = 8  # entries of the state that cost as much as a step on a block
BLOCK_STEP_PER_RESPONSE = 64  # entries of the state, likewise
MIN_BATCHED_RESPONSES = 4  # responses that repay batching a dense update across blocks

# The working set and its Gram matrix
MIN_DROP_COST = 1e4  # ns per epoch; below this, dropping blocks saves too little
GRAM_COLUMNS_PER_SAMPLE = 2.5  # columns per row of a dense X; beyond, the residual is cheaper
GRAM_EXTRA_COLUMNS = 32  # columns allowed on top of that, dense or sparse
MAX_SPARSE_GRAM_COLUMNS = 4096  # columns
GRAM_REBUILD_SHARE = 0.8  # share of the limit below which a Gram matrix is built again
CHEAP_GRAM_SCALE = 0.3  # columns per √(p·(r + READ_RESPONSES)); see `cheap_gram_columns`
MIN_CHEAP_GRAM_COLUMNS = 72  # columns
READ_RESPONSES = 4  # responses whose products cost as much as reading X
SPARSE_PRODUCT_COLUMNS = 256  # columns; enough to hide the fixed cost of a sparse product

# Calls of the kernel
MAX_CALL_COST = 2e8  # ns before Python may see Ctrl-C
FIRST_CALL_COST = 3e5  # ns, on top of the first call's epochs
FIRST_CALL_EPOCHS = 40  # epochs before the rate of descent is first measured
FIRST_CALL_EPOCHS_AFTER_NEWTON = 15  # epochs, once Newton has been needed
MAX_CALL_GROWTH = 2  # factor: a later call costs from 1/2 to 2 times all the calls before it
MAX_FLAT_EPOCHS = 1000  # epochs after which a call without progress ends the round

# Newton
NEWTON_OVERHEAD = 2e5  # ns per iteration
FACTORISATION_OVERHEAD = 3e4  # ns per Cholesky factorisation
MAX_BATCHED_ROWS = 48  # rows; up to here, one call for all tasks is quicker than one for each
BATCHED_ENTRY_COST = 30  # ns per entry of a small matrix that is inverted with many others
FLOP_COST = 0.04  # ns per floating-point operation
GATHER_FLOPS = 60.0  # operations that cost as much as gathering an entry of the Gram matrix
NEWTON_GRAM_COST = 5  # ns per entry of the Gram matrix of the non-zero rows
NEWTON_EPOCHS = 3  # epochs that cost as much as an iteration's products and line search
NEWTON_FINISH_ITERATIONS = 16  # iterations of a typical Newton finish
CALLS_PER_NEWTON_FINISH = 10  # calls of the kernel that should cost as much as a Newton finish
NEWTON_TRIAL_SHARE = 1 / 8  # share of a Newton finish's cost that descent always gets first
EPOCHS_PER_NEWTON_STEP = 2  # epochs after each proximal point step
MAX_NEWTON_ROWS = 4000  # rows; one factorisation, which Ctrl-C must wait for, stays under a second

# Proximal Newton, for a generalised problem
LOSS_COST = 30  # ns per observation, for the loss, its derivatives and its gap
STEP_PRODUCTS = 4  # with the working set's columns, in a step
STEP_OVERHEAD = 2e5  # ns that the interpreter adds to a step
SPARE_STEP_SHARE = 0.3  # of a step's cost, for epochs that may spare the next step
HESSIAN_COST = 0.05  # ns per product in a Hessian
CHEAP_HESSIAN_STEPS = 3.0  # a Hessian that costs fewer steps than this is never kept
FACTOR_EPOCHS = {True: 10, False: 40}  # that cost as much as a dense factor, and a sparse one
# The most columns of a stored Hessian, for each entry of an update by a dense and a sparse factor.
GRAM_COLUMNS_PER_ENTRY = {True: 0.3, False: 0.3}
MAX_COUPLED_UNKNOWNS = 3000  # of a Hessian that is stored whole

# Compressing a tall X. A product is X times one vector, and compression costs p/2 of them.
MIN_COMPRESSED_ASPECT = 3  # rows of X per column
MIN_COMPRESSED_ENTRIES = 200_000  # entries of X times values of λ
MIN_COMPRESSED_PRODUCTS = 40  # that repay the interpreter's time for each task
PASSES_PER_LAM = 4  # full gradients
GRAM_PRODUCTS_PER_COLUMN = 1 / 16  # products per column of X, for a block column's Gram matrix


def full_gradient_cost(column: PenalisedColumn) -> float:
    """The ns of XᵀR for one block column."""
    return product_cost(column.design.X.size, column)


def product_cost(n_entries: int, column: PenalisedColumn) -> float:
    """The same for so many entries of X."""
    return n_entries * (READ_COST + PRODUCT_COST * column.Y.shape[1])


def epoch_cost(n_coefficients: int, n_blocks: int, update_entries: float) -> float:
    """The ns of one epoch, in which each coefficient updates so many entries."""
    per_coefficient = UPDATE_COST * update_entries + COEFFICIENT_COST
    return n_coefficients * per_coefficient + BLOCK_COST * n_blocks


def expected_round_cost(full_gradient: float, epoch: float, epochs_so_far: int) -> float:
    """The ns that the next round will spend outside the interpreter."""
    return full_gradient + max(epochs_so_far, MIN_EXPECTED_EPOCHS) * epoch


def allows_newton(working: "PenalisedQuadratic", n_rows: int) -> bool:
    """Whether a Newton system on so many rows of Θ is small enough."""
    r = working.theta.shape[1]
    n_entries = n_rows**2 * (r * r if working.is_coupled else 1 if working.is_shared else r)
    return 0 < n_entries <= MAX_NEWTON_ROWS**2


def newton_cost(working: "PenalisedQuadratic") -> float:
    """The ns of one Newton iteration at the present pattern; infinite if none is possible."""
    blocks = working.axis.nonzero(working.theta).nonzero()[0]
    theta = working.theta[working.axis.members(blocks)]
    k = len(theta)
    n = len(blocks)
    if not allows_newton(working, k):
        return np.inf

    def jacobian(stack: Floats) -> tuple[Floats, ...]:
        return working.penalty.jacobian(stack, stack, np.ones((len(stack), 1, 1))) or ()

    parts = working.axis.select(blocks).per_entry(jacobian, theta)
    if not parts:
        return np.inf
    # One factorisation for each response's free entries, or one for all if they are the same.
    free = parts[0] > 0
    if working.is_coupled:
        free = free.reshape(-1, 1)
        k = len(free)
    is_alike = working.is_shared and (free == free[:, :1]).all()
    sizes = free.sum(axis=0)[:1] if is_alike else free.sum(axis=0)
    elimination_flops = sizes * (sizes**2 / 3 + sizes * n + n * n + GATHER_FLOPS * k)
    flops = float(elimination_flops.sum()) + n**3 / 3
    is_batched = not working.is_shared and not working.is_coupled and k <= MAX_BATCHED_ROWS
    overhead = BATCHED_ENTRY_COST * k * k if is_batched else FACTORISATION_OVERHEAD
    return (
        NEWTON_OVERHEAD
        + overhead * len(sizes)
        + FLOP_COST * flops
        + NEWTON_GRAM_COST * k * k
        + NEWTON_EPOCHS * working.epoch_cost
    )


def cheap_gram_columns(n_predictors: int, n_responses: int) -> float:
    """A number of columns whose Gram matrix costs only a fraction of a full gradient."""
    columns = CHEAP_GRAM_SCALE * math.sqrt(n_predictors * (n_responses + READ_RESPONSES))
    return max(columns, MIN_CHEAP_GRAM_COLUMNS)


def compression_pays(design: Design, n_block_columns: int, n_lams: int) -> bool:
    """Whether full gradients and Gram matrices on all rows would cost more than compressing."""
    d, p = design.X.shape
    gradient_products = PASSES_PER_LAM * n_lams * (design.Y.shape[1] + READ_RESPONSES)
    gram_products = GRAM_PRODUCTS_PER_COLUMN * p * n_block_columns
    return (
        d >= MIN_COMPRESSED_ASPECT * p
        and gradient_products + gram_products >= p / 2
        and d * p * n_lams > MIN_COMPRESSED_ENTRIES
        and not is_sparse(design.X)
    )


def compressing_tasks_pays(problem: Generalised, n_lams: int) -> bool:
    """`compression_pays` for a generalised problem, in which only the squared loss allows it."""
    design = problem.design
    p = design.X.shape[1]
    n_cohorts = sum(1 for _ in design.cohorts())
    return (
        type(problem.loss) is Squared
        and n_cohorts == design.n_responses
        and bool(problem.weights.all())
        and design.Y.size >= MIN_COMPRESSED_ASPECT * (p + 1) * n_cohorts
        and n_lams * STEP_PRODUCTS >= max(p, MIN_COMPRESSED_PRODUCTS)
        and not is_sparse(design.X)
    )
