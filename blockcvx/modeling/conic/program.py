"""A CVXPY problem as a `ConicForm`, and the way back to its variables."""

import cvxpy as cp
import numpy as np

from blockcvx._utils.arrays import Floats, Indices
from blockcvx.modeling._compat import Canonicalised

from .form import Cones, ConicForm


class ConicProgram:
    """A problem compiled once, with its parameters at their present values.

    Attributes:
        form: its matrices and cones.
    """

    def __init__(self, problem: cp.Problem) -> None:
        self._canonicalised = found = Canonicalised(problem)
        cones = Cones._make(found.cone(kind) for kind in Cones._fields)
        self.form = ConicForm(found.P, found.c, found.A, found.b, cones, found.offset)
        # An infinite bound is no bound.
        if (is_void := (found.b == np.inf) & (cones.kinds == 1)).any():
            self.form = self.form.with_void_rows(is_void)

    def columns_of(self, variable: cp.Variable) -> Indices:
        """Where each entry of a variable without attributes is in x, shaped like the variable."""
        places = self._canonicalised.first_column(variable) + np.arange(variable.size)
        return places.reshape(variable.shape, order="F")

    def values(self, x: Floats, z: Floats) -> dict[cp.Variable, Floats]:
        """The value of each of the problem's variables. They are left as they are."""
        return self._canonicalised.values(x, z)

    def unpack(self, x: Floats, z: Floats, objective: float) -> None:
        """Give the problem its value, the variables theirs, and the constraints their duals."""
        self._canonicalised.unpack(x, z, objective - self.form.offset)
