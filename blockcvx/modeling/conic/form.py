"""A cone program as matrices, and the ways to make one out of others without compiling again."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import compress
from operator import add
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import coo_array, sparray

from blockcvx._utils.arrays import Floats, Indices, Mask

DROPPED = -1  # the new number of a variable that is held at zero
FIXED_ERROR = 1e-11  # relative, in values that a solver has found


class Cones(NamedTuple):
    """The cones of a program, kind by kind in the order of its rows.

    Attributes:
        zero, nonneg, exp: the numbers of equations, inequalities and exponential cones.
        soc, psd: the size of each second-order cone, and the side of each semidefinite matrix.
            A matrix takes the rows of its upper triangle, column by column.
        p3d, pnd: the exponent of each power cone, and the exponents of each generalised one.
    """

    zero: int = 0
    nonneg: int = 0
    soc: tuple[int, ...] = ()
    psd: tuple[int, ...] = ()
    exp: int = 0
    p3d: tuple[float, ...] = ()
    pnd: tuple[tuple[float, ...], ...] = ()

    @property
    def n_rows(self) -> dict[str, int]:
        """How many rows each kind takes."""
        return {
            "zero": self.zero,
            "nonneg": self.nonneg,
            "soc": sum(self.soc),
            "psd": sum(side * (side + 1) // 2 for side in self.psd),
            "exp": 3 * self.exp,
            "p3d": 3 * len(self.p3d),
            "pnd": sum(len(exponents) + 1 for exponents in self.pnd),
        }

    def first_row(self, kind: str) -> int:
        return sum(list(self.n_rows.values())[: self._fields.index(kind)])

    @property
    def kinds(self) -> Indices:
        """For each row, the position of its kind among the fields."""
        return np.arange(len(self)).repeat(list(self.n_rows.values()))

    @property
    def first_rows(self) -> Indices:
        """For each row, the first row of its cone. An equation or an inequality is a cone."""
        sides = np.array(self.psd, dtype=np.intp)
        sizes = np.concatenate(
            [
                np.ones(self.zero + self.nonneg),
                self.soc,
                sides * (sides + 1) // 2,
                np.full(self.exp + len(self.p3d), 3),
                [len(exponents) + 1 for exponents in self.pnd],
            ]
        ).astype(np.intp)
        return (sizes.cumsum() - sizes).repeat(sizes)

    def on_rows(self, rows: Mask) -> "Cones":
        """The cones of these rows, which must take each cone whole or not at all."""
        starts = np.unique(self.first_rows)
        kinds = self.kinds[starts]
        kept = (rows[starts[kinds == kind]] for kind in range(len(self)))
        return Cones._make(
            tuple(compress(field, mask)) if isinstance(field, tuple) else int(mask.sum())
            for field, mask in zip(self, kept, strict=True)
        )


@dataclass(frozen=True)
class ConicForm:
    """Minimise xᵀPx/2 + cᵀx + offset, subject to b − Ax in the cones.

    Convert P or A before multiplying a vector: with one row, a COO matrix returns a number.
    """

    P: coo_array
    c: Floats
    A: coo_array
    b: Floats
    cones: Cones
    offset: float = 0.0

    @classmethod
    def of_cost(cls, c: Floats) -> Self:
        """A linear cost without constraints."""
        return cls(coo_array((len(c), len(c))), c, coo_array((0, len(c))), np.empty(0), Cones())

    @classmethod
    def of_inequalities(cls, A: Floats | sparray, b: Floats) -> Self:
        """Ax ≤ b, at no cost."""
        free = cls.of_cost(np.zeros(A.shape[1]))
        return replace(free, A=coo_array(A), b=b, cones=Cones(nonneg=len(b)))

    @property
    def n_variables(self) -> int:
        return len(self.c)

    @property
    def n_coefficients(self) -> int:
        return self.A.nnz + self.P.nnz

    @property
    def has_variables(self) -> Mask:
        """For each row, whether it is more than a constant."""
        return np.bincount(self.A.row, minlength=len(self.b)) > 0

    def costs(self, points: Floats) -> Floats:
        """The objective at each line of `points`."""
        slopes = self.c + points @ self.P.tocsr() / 2
        return np.einsum("ij,ij->i", slopes, points) + self.offset

    def without_cost(self) -> Self:
        return replace(self, P=coo_array(self.P.shape), c=np.zeros(len(self.c)), offset=0.0)

    def in_units(self, units: Floats) -> Self:
        """The same program in the variables x/units."""
        P = self.P.copy()
        A = self.A.copy()
        P.data *= units[P.row] * units[P.col]
        A.data *= units[A.col]
        return replace(self, P=P, c=self.c * units, A=A)

    def with_void_rows(self, rows: Mask) -> Self:
        """The program in which these inequalities read 0 ≤ 0."""
        kept = np.where(rows, DROPPED, np.arange(len(rows)))
        A = _moved(self.A, kept, np.arange(self.n_variables), self.A.shape)
        return replace(self, A=A, b=np.where(rows, 0.0, self.b))

    def with_first(self, variables: Indices) -> tuple[Self, Indices]:
        """The same program with these variables first, and the new number of each variable."""
        ranks = np.full(self.n_variables, len(variables))
        ranks[variables] = np.arange(len(variables))
        numbers = _sorted_places(ranks)
        return self.renumbered(numbers, self.n_variables), numbers

    def with_fixed(self, values: Floats) -> Self:
        """The program in the other variables, with the first ones held at `values`."""
        n_free = self.n_variables - len(values)
        numbers = np.concatenate([np.full(len(values), DROPPED), np.arange(n_free)])
        fixed = self.shifted(values).renumbered(numbers, n_free)
        # A constraint on those alone may be off by their own error.
        errors = FIXED_ERROR * (abs(self.A).tocsr() @ np.pad(np.abs(values), (0, n_free)))
        is_met = ~fixed.has_variables & (np.abs(fixed.b) <= errors)
        return replace(fixed, b=np.where(is_met, 0.0, fixed.b)).without_constant_rows()[0]

    def renumbered(self, numbers: Indices, n_variables: int) -> Self:
        """The same program in which variable k is number `numbers[k]`, or is `DROPPED`."""
        kept = numbers != DROPPED
        c = np.zeros(n_variables)
        c[numbers[kept]] = self.c[kept]
        every_row = np.arange(len(self.b))
        return replace(
            self,
            P=_moved(self.P, numbers, numbers, (n_variables, n_variables)),
            c=c,
            A=_moved(self.A, every_row, numbers, (len(self.b), n_variables)),
        )

    def shifted(self, values: Floats) -> Self:
        """The same program, with the first variables measured from `values`."""
        origin = np.pad(values, (0, self.n_variables - len(values)))
        slope = self.P.tocsr() @ origin
        offset = self.offset + float((self.c + slope / 2) @ origin)
        return replace(self, c=self.c + slope, b=self.b - self.A.tocsr() @ origin, offset=offset)

    def without_constant_rows(self) -> tuple[Self, Mask]:
        """Leave out the equations and inequalities that hold no variable, and are true.

        A solver would give them arbitrary multipliers. The mask marks the rows that are kept.
        """
        kinds = self.cones.kinds
        is_true = ((kinds == 0) & (self.b == 0)) | ((kinds == 1) & (self.b >= 0))
        kept = ~is_true | self.has_variables
        return self.on_rows(kept), kept

    def on_rows(self, rows: Mask) -> Self:
        """The program with only these rows, which must take each cone whole or not at all."""
        if rows.all():
            return self
        places = np.where(rows, rows.cumsum() - 1, DROPPED)
        A = _moved(self.A, places, np.arange(self.n_variables), (int(rows.sum()), self.n_variables))
        return replace(self, A=A, b=self.b[rows], cones=self.cones.on_rows(rows))

    def on_variables(self, variables: Mask) -> Self:
        """The program with the other variables held at zero."""
        numbers = np.where(variables, variables.cumsum() - 1, DROPPED)
        return self.renumbered(numbers, int(variables.sum()))

    def tiled(self, factors: Floats) -> tuple[Self, Indices]:
        """Independent copies, each with its cost times one of `factors`.

        Returns:
            The program, whose variables are those of one copy after another; and its rows, one
            line a copy.
        """
        count = len(factors)
        n = self.n_variables
        rows = _sorted_places(np.tile(self.cones.kinds, count)).reshape(count, -1)
        columns = np.arange(count * n).reshape(count, n)
        b = np.empty(rows.size)
        b[rows] = self.b
        tiled = replace(
            self,
            P=_copies(self.P, factors, columns, columns),
            c=np.outer(factors, self.c).ravel(),
            A=_copies(self.A, np.ones(count), rows, columns),
            b=b,
            cones=Cones._make(field * count for field in self.cones),
            offset=self.offset * float(factors.sum()),
        )
        return tiled, rows


def joined(forms: Sequence[ConicForm]) -> tuple[ConicForm, Indices]:
    """The sum of the costs under all the constraints, for programs in the same variables.

    Returns:
        The program, and the rows in it of the first of `forms`.
    """
    n = forms[0].n_variables
    rows = _sorted_places(np.concatenate([form.cones.kinds for form in forms]))
    by_form = np.split(rows, np.cumsum([len(form.b) for form in forms[:-1]]))
    b = np.empty(len(rows))
    b[rows] = np.concatenate([form.b for form in forms])
    A = [
        (form.A.data, places[form.A.row], form.A.col)
        for form, places in zip(forms, by_form, strict=True)
    ]
    whole = ConicForm(
        P=_of_parts([(form.P.data, form.P.row, form.P.col) for form in forms], (n, n)),
        c=np.sum([form.c for form in forms], axis=0),
        A=_of_parts(A, (len(b), n)),
        b=b,
        cones=Cones._make(
            reduce(add, kind) for kind in zip(*(f.cones for f in forms), strict=True)
        ),
        offset=sum(form.offset for form in forms),
    )
    return whole, by_form[0]


def _sorted_places(kinds: Indices) -> Indices:
    """Where each item goes in a stable sort by `kinds`."""
    places = np.empty(len(kinds), dtype=np.intp)
    places[kinds.argsort(kind="stable")] = np.arange(len(kinds))
    return places


def _moved(matrix: coo_array, rows: Indices, columns: Indices, shape: tuple[int, int]) -> coo_array:
    """The matrix with its rows and columns numbered anew, less those that are `DROPPED`."""
    i = rows[matrix.row]
    j = columns[matrix.col]
    kept = (i != DROPPED) & (j != DROPPED)
    return coo_array((matrix.data[kept], (i[kept], j[kept])), shape=shape)


def _copies(matrix: coo_array, factors: Floats, rows: Indices, columns: Indices) -> coo_array:
    """Multiples of the matrix, each on one line of `rows` and of `columns`."""
    places = rows[:, matrix.row].ravel(), columns[:, matrix.col].ravel()
    values = np.outer(factors, matrix.data).ravel()
    return coo_array((values, places), shape=(rows.size, columns.size))


def _of_parts(parts: list[tuple[Floats, Indices, Indices]], shape: tuple[int, int]) -> coo_array:
    values, rows, columns = map(np.concatenate, zip(*parts, strict=True))
    return coo_array((values, (rows, columns)), shape=shape)
