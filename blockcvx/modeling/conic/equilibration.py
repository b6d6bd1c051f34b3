"""Scale a cone program so that its numbers are of order one, whatever units it was stated in.

The solvers' own scaling is bounded, and ignores b: data times 1e8 come back "infeasible". Here the
logarithms of the factors are fitted by least squares, as by Curtis and Reid, which gives the same
program for any units. A few Sinkhorn steps then show which coefficients are negligible.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import cg

from blockcvx._utils.arrays import Floats, Indices, Mask

from .form import Cones, ConicForm, joined

# With the first, a cost sets the unit of a variable only if the constraints do not.
COST_WEIGHTS = (0.01, 1.0)
WHOLE_ENTRIES = 50_000  # a matrix with more is sampled
SAMPLE_PER_LINE = 30
FIT_TOLERANCE = 1e-9
MAX_FIT_ITERATIONS = 300
SINKHORN_STEPS = 13
MAX_FITS = 30
LARGEST_LOG = 300.0  # the square of such a number does not overflow
NEGLIGIBLE_LOG = -4.0  # a smaller scaled coefficient loses weight, as a power of its logarithm
SHARE_DECAY = 6
ROUNDING_LOG = -30.0  # a coefficient this far below its neighbours is probably rounding error
OUTLIER_LOG = 4.0
MANY = 0.25
SETTLED = 0.1  # the most that a logarithm moves in the last fit


class Scaling(NamedTuple):
    """A change of units in a cone program.

    Attributes:
        units, cost_unit: x and the objective are these times the scaled ones.
        row_maps: what the rows are multiplied by, in turn. One product would cancel digits.
        origin: what is taken off x first, if anything.
    """

    units: Floats
    cost_unit: float
    row_maps: tuple[sparse.csr_array, ...]
    origin: Floats | None = None

    def apply(self, form: ConicForm) -> ConicForm:
        form = form if self.origin is None else form.shifted(self.origin)
        A = form.A
        b = form.b
        for row_map in self.row_maps:
            A = (row_map @ A).tocoo()
            b = row_map @ b
        unit = self.cost_unit
        form = replace(form, P=form.P / unit, c=form.c / unit, A=A, b=b, offset=form.offset / unit)
        return form.in_units(self.units)

    def invert(self, x: Floats, z: Floats) -> tuple[Floats, Floats]:
        """The primal and the dual solution of the program that `apply` was given."""
        for row_map in reversed(self.row_maps):
            z = row_map.T @ z
        return self.units * x + (0.0 if self.origin is None else self.origin), self.cost_unit * z

    def times(self, x_factor: float, cost_factor: float) -> "Scaling":
        """The scaling with all units, and the unit of cost, multiplied by these."""
        shrink = _diagonal(np.full(self.row_maps[0].shape[0], 1 / x_factor))
        return self._replace(
            units=self.units * x_factor,
            cost_unit=self.cost_unit * cost_factor,
            row_maps=(*self.row_maps, shrink),
        )


def equilibrate(
    form: ConicForm, cost_weight: float = COST_WEIGHTS[0], outliers: Mask | None = None
) -> Scaling:
    """The scaling that brings the coefficients nearest to ±1, and maps each cone onto itself.

    In the rows of `outliers`, b is left to stand out.
    """
    m, n = form.A.shape
    rotated = _rotated_cones(form)
    rotation = _rotation(rotated, m)
    A = (rotation @ form.A).tocoo() if len(rotated) else form.A
    rotated_form = replace(form, A=A, b=rotation @ form.b)
    if outliers is not None:
        rotated_form.b[outliers] = 0
    incidence, logarithms, weights = _coefficients(rotated_form, cost_weight)
    ties = _ties(form.cones, rotated, m + n + 2)
    fallback = _beside_neighbours(incidence, logarithms)

    # A factor for each row, each column, the column b, and the cost.
    factors = ties @ _fit(incidence @ ties, logarithms, weights, fallback, m)
    of_rows = factors[:m] + factors[-2]
    # An inequality with a huge right side is unlikely to bind, and would upset the solver's start.
    is_bound = (form.cones.kinds == 1) & (form.b > 0)
    of_rows[is_bound] = np.minimum(of_rows[is_bound], OUTLIER_LOG - np.log(form.b[is_bound]))
    rows = _diagonal(np.exp(of_rows)) + _shear(form.cones, of_rows)
    return Scaling(
        units=np.exp(factors[m:-2] - factors[-2]),
        cost_unit=float(np.exp(-factors[-1] - 2 * factors[-2])),
        row_maps=(rotation, rows, rotation) if len(rotated) else (rows,),
    )


def outliers_of(form: ConicForm) -> Mask:
    """The few rows whose b is huge beside the others', once each is scaled by its row of A."""
    incidence, logarithms, weights = _coefficients(form, COST_WEIGHTS[0])
    rows, columns = incidence.indices.reshape(-1, 3)[:, :2].T
    is_b = (rows < len(form.b)) & (columns == sum(form.A.shape))
    outliers = np.zeros(len(form.b), dtype=bool)
    if is_b.any():
        fallback = _beside_neighbours(incidence, logarithms)
        weights = weights * _shares(np.where(fallback < ROUNDING_LOG, fallback, 0.0))
        weighted = incidence.T.multiply(weights).tocsr()
        scaled = (logarithms + incidence @ _least_squares_step(weighted, incidence, logarithms))[
            is_b
        ]
        usual = np.quantile(scaled, 1 - MANY, weights=weights[is_b], method="inverted_cdf")
        outliers[rows[is_b]] = scaled > usual + OUTLIER_LOG
    return outliers


def equilibrate_at(form: ConicForm, count: int, unit: float) -> Scaling:
    """A scaling of the constraints in which the first `count` variables have this unit."""
    # Equations for them tell the fit their size. They are the first rows.
    equations = ConicForm.of_inequalities(
        sparse.eye_array(count, len(form.c)), np.full(count, unit)
    )
    pinned, _ = joined([replace(equations, cones=Cones(zero=count)), form.without_cost()])
    scaling = equilibrate(pinned, COST_WEIGHTS[-1])
    units = np.concatenate([np.full(count, unit), scaling.units[count:]])
    return Scaling(units, 1.0, tuple(row_map[count:, count:] for row_map in scaling.row_maps))


def _coefficients(form: ConicForm, cost_weight: float) -> tuple[sparse.csr_array, Floats, Floats]:
    """For each non-zero coefficient: the factors that it takes, its logarithm and its weight."""
    m, n = form.A.shape
    A, a_weights = _sample(form.A)
    P, p_weights = _sample(form.P)
    rows = np.arange(m)
    columns = m + np.arange(n)
    values = np.concatenate([A.data, form.b, form.c, P.data])
    first = np.concatenate([A.row, rows, columns, m + P.row])
    second = np.concatenate([m + A.col, np.full(m + n, m + n), m + P.col])
    is_cost = np.arange(len(values)) >= A.nnz + m
    # A row of data says more about the size of x than a bound does, which may be far away.
    lengths = np.maximum(np.bincount(form.A.row, minlength=m), 1)
    of_b = (lengths / lengths.max(initial=1)) ** 2
    weights = np.concatenate([a_weights, of_b, np.full(n, cost_weight), cost_weight * p_weights])

    kept = np.flatnonzero(values)
    factors = np.column_stack([first[kept], second[kept], np.full(len(kept), m + n + 1)])
    powers = np.ones(factors.shape)
    powers[:, 2] = is_cost[kept]
    starts = 3 * np.arange(len(kept) + 1)
    shape = (len(kept), m + n + 2)
    incidence = sparse.csr_array((powers.ravel(), factors.ravel(), starts), shape=shape)
    return incidence, np.log(np.abs(values[kept])), weights[kept]


def _sample(matrix: sparse.coo_array) -> tuple[sparse.coo_array, Floats]:
    """Enough entries to judge each row and column by, and how many entries each stands for."""
    if matrix.nnz <= WHOLE_ENTRIES:
        return matrix, np.ones(matrix.nnz)
    rows, columns = matrix.row, matrix.col
    weights = np.minimum(np.bincount(rows)[rows], np.bincount(columns)[columns]) / SAMPLE_PER_LINE
    kept = np.random.default_rng(0).random(matrix.nnz) * weights < 1
    sample = sparse.coo_array((matrix.data[kept], (rows[kept], columns[kept])), shape=matrix.shape)
    return sample, np.maximum(weights[kept], 1.0)


def _beside_neighbours(incidence: sparse.csr_array, logarithms: Floats) -> Floats:
    """Each logarithm less the largest in its row, or the largest in its column if that is less."""
    lines = incidence.indices.reshape(-1, 3)[:, :2].T
    largest = np.full(incidence.shape[1], -np.inf)
    for line in lines:
        np.maximum.at(largest, line, logarithms)
    return logarithms - largest[lines].min(axis=0)


def _fit(
    incidence: sparse.csr_array, logarithms: Floats, weights: Floats, fallback: Floats, n_rows: int
) -> Floats:
    """The logarithms of the factors.

    If many coefficients are negligible, as in a kernel matrix, the first fit is too far off to tell
    which. `fallback` then does, though it depends on the units.
    """
    factors = np.zeros(incidence.shape[1])
    is_row = np.arange(len(factors)) < n_rows
    scaled = logarithms
    guess = np.where(fallback < ROUNDING_LOG, fallback, 0.0)  # at `scaled`
    for fit in range(MAX_FITS):
        weighted = incidence.T.multiply(weights * _shares(guess)).tocsr()
        factors += _least_squares_step(weighted, incidence, scaled)
        totals = weighted.sum(axis=1)
        for step in range(SINKHORN_STEPS):
            # Rows go first, to take in a huge bound. Of the others, several act on one coefficient.
            used = (totals > 0) & (is_row != step % 2)
            clipped = np.clip(logarithms + incidence @ factors, -LARGEST_LOG, LARGEST_LOG)
            mean_squares = (weighted @ np.exp(2 * clipped))[used] / totals[used]
            factors[used] -= np.log(mean_squares) / (3 if step % 2 else 2)
        scaled = logarithms + incidence @ factors
        is_negligible = scaled < 3 * NEGLIGIBLE_LOG
        if (
            not (fit or guess.any() or is_negligible.any())
            or np.abs(scaled - guess).max() < SETTLED
        ):
            break
        guess = fallback if not fit and is_negligible.mean() > MANY else scaled
    return factors


def _shares(scaled: Floats) -> Floats:
    """The part of its weight that a coefficient keeps, given its scaled logarithm."""
    return np.maximum(scaled / NEGLIGIBLE_LOG, 1.0) ** -SHARE_DECAY


def _least_squares_step(
    weighted: sparse.csr_array, incidence: sparse.csr_array, residual: Floats
) -> Floats:
    normal = weighted @ incidence
    diagonal = normal.diagonal()
    preconditioner = _diagonal(1 / np.where(diagonal, diagonal, 1.0))
    right_side = -(weighted @ residual)
    options = {"rtol": FIT_TOLERANCE, "atol": FIT_TOLERANCE, "maxiter": MAX_FIT_ITERATIONS}
    return cg(normal, right_side, M=preconditioner, **options)[0]


def _rotated_cones(form: ConicForm) -> Indices:
    """The first rows of the second-order cones that state u·v ≥ ‖w‖² by u + v and u − v.

    CVXPY writes a square in this way, with u = 1. So v needs a unit of its own.
    """
    sizes = np.array(form.cones.soc, dtype=np.intp)
    starts = (form.cones.first_row("soc") + sizes.cumsum() - sizes)[sizes > 2]
    if not len(starts):
        return starts
    magnitudes = abs(form.A.tocsr())
    differences = abs(magnitudes[starts] - magnitudes[starts + 1]).sum(axis=1)
    return starts[(differences == 0) & (np.abs(form.b[starts]) == np.abs(form.b[starts + 1]))]


def _rotation(starts: Indices, n_rows: int) -> sparse.csr_array:
    """The map between (u + v, u − v) and (u, v), in two rows at each start. It inverts itself."""
    diagonal = np.ones(n_rows)
    diagonal[starts] = np.sqrt(0.5)
    diagonal[starts + 1] = -np.sqrt(0.5)
    rows = np.concatenate([np.arange(n_rows), starts, starts + 1])
    columns = np.concatenate([np.arange(n_rows), starts + 1, starts])
    values = np.concatenate([diagonal, np.full(2 * len(starts), np.sqrt(0.5))])
    return sparse.csr_array((values, (rows, columns)), shape=(n_rows, n_rows))


def _ties(cones: Cones, rotated: Indices, size: int) -> sparse.csr_array:
    """Each factor's logarithm as a mean of two free ones, so that every cone keeps its shape."""
    first = np.arange(size)
    second = first.copy()
    share = np.full(size, 0.5)  # of the first

    sizes = np.array(cones.soc, dtype=np.intp)
    rows = cones.first_row("soc") + np.arange(sizes.sum())
    starts = (cones.first_row("soc") + sizes.cumsum() - sizes).repeat(sizes)
    first[rows] = starts
    second[rows] = starts + np.isin(starts, rotated)
    second[rotated] = rotated
    first[rotated + 1] = rotated + 1

    start = cones.first_row("psd")
    for side in cones.psd:  # entry (i, j) takes the geometric mean of (i, i) and (j, j)
        i, j = np.tril_indices(side)
        diagonal = start + np.flatnonzero(i == j)
        first[start : start + len(i)] = diagonal[i]
        second[start : start + len(i)] = diagonal[j]
        start += len(i)

    starts = cones.first_row("exp") + 3 * np.arange(cones.exp)
    first[starts + 1] = second[starts + 1] = starts

    starts = cones.first_row("p3d") + 3 * np.arange(len(cones.p3d))
    first[starts + 2] = starts
    second[starts + 2] = starts + 1
    share[starts + 2] = cones.p3d

    start = cones.first_row("pnd")
    for exponents in cones.pnd:
        stop = start + len(exponents) + 1
        first[start:stop] = second[start:stop] = start
        start = stop

    shares = np.column_stack([share, 1 - share]).ravel()
    free = np.column_stack([first, second]).ravel()
    return sparse.csr_array((shares, free, 2 * np.arange(size + 1)), shape=(size, size))


def _shear(cones: Cones, logarithms: Floats) -> sparse.csr_array:
    """y·exp(x/y) ≤ z allows z a further factor k, if y·log(k) is added to x."""
    x = cones.first_row("exp") + 3 * np.arange(cones.exp)
    values = np.exp(logarithms[x]) * (logarithms[x + 2] - logarithms[x])
    return sparse.csr_array((values, (x, x + 1)), shape=(len(logarithms), len(logarithms)))


def _diagonal(values: Floats) -> sparse.csr_array:
    places = np.arange(len(values) + 1)
    return sparse.csr_array((values, places[:-1], places), shape=(len(values), len(values)))
