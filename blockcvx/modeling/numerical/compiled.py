"""A user's CVXPY model without its penalty: compiled once, and cut into independent parts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from blockcvx._utils.arrays import Floats, Indices, Mask
from blockcvx.core.partition import Partition
from blockcvx.errors import InputError
from blockcvx.modeling import _compat
from blockcvx.modeling.conic import ConicForm, ConicProgram

from .loss_forms import ConicLoss, LossSolution


class Component(NamedTuple):
    """Block columns that share nothing with the others, and what they have of the cone program."""

    loss: ConicLoss
    block_columns: Indices
    variables: Mask
    rows: Mask


class CompiledModel:
    """Each component is solved in its own units, so a large response cannot hide a small one.

    Args:
        scale: what each row of `theta` is multiplied by, to give the Θ that is penalised.
        is_smooth: whether the loss is known to be differentiable.
    """

    def __init__(
        self,
        theta: cp.Variable,
        loss: cp.Expression,
        constraints: Sequence[cp.Constraint],
        blocks: Partition,
        scale: Floats | None,
        is_smooth: bool,
    ) -> None:
        entries = theta
        self._copy = None
        if _compat.has_attributes(theta):
            self._copy = entries = cp.Variable(theta.shape)
            constraints = [*constraints, entries == theta]
        self._program = ConicProgram(cp.Problem(cp.Minimize(loss), list(constraints)))
        columns = self._program.columns_of(entries).ravel(order="F")
        form, self._numbers = self._program.form.with_first(columns)
        if not all(np.isfinite(v).all() for v in (form.P.data, form.c, form.A.data, form.b)):
            raise InputError("the loss or a constraint holds NaN or infinity: correct its data")
        p = theta.shape[0]
        self._units = np.ones(form.n_variables)
        if scale is not None:
            self._units[: theta.size] = 1 / np.tile(scale, theta.size // p)
            form = form.in_units(self._units)

        of_variables, of_rows, of_block_columns = _components(form, blocks)
        self.components: list[Component] = []
        for label in np.unique(of_block_columns):
            variables = of_variables == label
            rows = of_rows == label
            part = form.on_rows(rows).on_variables(variables)
            if self.components:  # the first has the constant
                part = replace(part, offset=0.0)
            part_loss = ConicLoss(part, (p, int(variables[: theta.size].sum()) // p), is_smooth)
            block_columns = np.flatnonzero(of_block_columns == label)
            self.components.append(Component(part_loss, block_columns, variables, rows))

    def values(self, solutions: Sequence[LossSolution]) -> dict[cp.Variable, Floats]:
        """The user's variables, from a solution of each component."""
        x = np.empty(len(self._units))
        z = np.empty(len(self._program.form.b))
        for component, solution in zip(self.components, solutions, strict=True):
            x[component.variables] = solution.x
            z[component.rows] = solution.z
        values = self._program.values((x * self._units)[self._numbers], z)
        return {variable: value for variable, value in values.items() if variable is not self._copy}


def _components(form: ConicForm, blocks: Partition) -> tuple[Indices, Indices, Indices]:
    """For each variable, row and block column, a label that it shares with all linked to it."""
    m, n = form.A.shape
    owners = blocks.col_axis.owner.repeat(blocks.row_axis.length)
    links = [
        (form.A.col, n + form.A.row),
        (form.P.row, form.P.col),
        (n + np.arange(m), n + form.cones.first_rows),
        (np.arange(len(owners)), n + m + owners),
    ]
    ends = tuple(map(np.concatenate, zip(*links, strict=True)))
    size = n + m + blocks.shape[1]
    graph = coo_array((np.ones(len(ends[0]), dtype=bool), ends), shape=(size, size))
    _, labels = connected_components(graph, directed=False)
    of_block_columns = labels[n + m :]
    labels = np.where(np.isin(labels, of_block_columns), labels, of_block_columns[0])
    return labels[:n], labels[n : n + m], of_block_columns
