"""Every use of a private or experimental interface of CVXPY, Clarabel or SCS.

Look here first when a new release of one of them breaks something. Each interface has a test that
names it, in tests/modeling/test_compat.py.
"""

from collections.abc import Callable
from typing import Any, NotRequired, TypeAlias, TypedDict

import clarabel
import cvxpy as cp
import numpy as np
from cvxpy.atoms import Pnorm, QuadForm
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.atoms.affine.binary_operators import DivExpression, MulExpression
from cvxpy.atoms.affine.hstack import Hstack
from cvxpy.atoms.affine.vstack import Vstack
from cvxpy.atoms.atom import Atom
from cvxpy.atoms.elementwise.huber import HuberAtom
from cvxpy.atoms.elementwise.power import PowerApprox
from cvxpy.constraints import Equality, Inequality
from cvxpy.reductions.solvers.conic_solvers.clarabel_conif import CLARABEL, dims_to_solver_cones
from cvxpy.reductions.solvers.conic_solvers.scs_conif import SCS
from cvxpy.transforms import indicator
from scipy import sparse

from blockcvx._utils.arrays import Floats

# From a CVXPY problem to a solver, and back

SolverOptions = dict[str, float]


class ConicData(TypedDict):
    """Minimise xᵀPx/2 + cᵀx subject to Ax + s = b, with s in the cones that `dims` lists."""

    P: NotRequired[sparse.csc_array]
    c: Floats
    A: sparse.csc_array
    b: Floats
    dims: object


class ScsInfo(TypedDict):
    status: str
    status_val: int
    pobj: float


class ScsSolution(TypedDict):
    x: Floats
    s: Floats
    y: Floats
    info: ScsInfo


class Canonicalised:
    """A CVXPY problem as `data` for one solver, and the way back to its variables."""

    def __init__(self, problem: cp.Problem, solver: str, options: SolverOptions) -> None:
        self._problem = problem
        self.data: ConicData
        self.data, self._chain, self._inverse_data = problem.get_problem_data(
            solver.upper(), canon_backend=cp.SCIPY_CANON_BACKEND, solver_opts=dict(options)
        )

    def unpack(self, raw: object) -> tuple[bool, int]:
        """Give the problem the solver's result. Returns whether it is solved, and the iterations.

        The public `unpack_results` would warn of an inaccuracy that the duality gap is there to
        measure, and a filter for that warning would hold for every thread.
        """
        solution = self._chain.invert(raw, self._inverse_data)
        iterations = solution.attr.get(cp.settings.NUM_ITERS) or 0
        if solution.status not in cp.settings.ERROR:
            self._problem.unpack(solution)
        return solution.status in cp.settings.SOLUTION_PRESENT, iterations


def solve_with_scs(data: ConicData, options: SolverOptions) -> ScsSolution:
    return SCS().solve_via_data(data, warm_start=False, verbose=False, solver_opts=options)


def solve_with_clarabel(
    data: ConicData, options: SolverOptions, is_cancelled: Callable[[], bool]
) -> clarabel.DefaultSolution:
    """Clarabel asks `is_cancelled` in each iteration. CVXPY's own call offers no such hook."""
    n = data["A"].shape[1]
    P = sparse.triu(data["P"], format="csc") if "P" in data else sparse.csc_array((n, n))
    cones = dims_to_solver_cones(data["dims"])
    settings = CLARABEL.parse_solver_opts(verbose=False, opts=options)
    solver = clarabel.DefaultSolver(P, data["c"], data["A"], data["b"], cones, settings)
    solver.set_termination_callback(lambda _: is_cancelled())
    return solver.solve()


class ReshapeWithoutDiffengine(cp.reshape):
    """A reshape that keeps CVXPY from choosing its DIFFENGINE back end for the model.

    There a maximum along an axis takes memory quadratic in the model's size: 7 GB for 4,000 blocks.
    """

    def _supports_diffengine(self) -> bool:
        return False


# The nodes of an expression tree. Most of their classes, and all of their fields, are private.

Node: TypeAlias = cp.Expression | cp.Constraint

_DEGREE_ONE = (
    AddExpression,
    Hstack,
    Vstack,
    Equality,
    Inequality,
    cp.abs,
    cp.maximum,
    cp.minimum,
    cp.max,
    cp.min,
    cp.sum_largest,
    Pnorm,
    cp.norm1,
    cp.norm_inf,
    cp.normNuc,
    cp.sigma_max,
)
_DEGREES = {
    MulExpression: (1, 1),
    DivExpression: (1, -1),
    cp.quad_over_lin: (2, -1),
    QuadForm: (2, 1),
}


def arguments_of(node: Any) -> list[Node]:
    return node.args


def is_rebuildable(node: Node) -> bool:
    """Whether `with_arguments` can rebuild it. What `partial_optimize` makes holds a problem."""
    return isinstance(node, Atom | indicator | cp.Constraint)


def with_arguments(node: Node, arguments: list[Any]) -> Node:
    """The same atom, constraint or indicator, on other arguments."""
    if isinstance(node, indicator):
        return indicator(arguments, node.err_tol)
    return node.copy(arguments)


def numeric_function(node: Node) -> Callable[[list[Floats]], Floats] | None:
    """An atom's value as a function of its arguments' values. None for any other node."""
    return getattr(node, "numeric", None) if isinstance(node, Atom) else None


def settings_of(node: Node) -> list[object] | None:
    """What an atom holds besides its arguments, such as an axis or an exponent."""
    if not isinstance(node, Atom):
        return None
    get_data: Callable[[], list[object] | None] = node.get_data
    return [s.value if isinstance(s, cp.Expression) else s for s in get_data() or ()]


def has_degree_one(node: Node) -> bool:
    """Whether f(c·x, c·y, …) = c·f(x, y, …) for every c > 0."""
    return isinstance(node, _DEGREE_ONE) or (isinstance(node, AffAtom) and len(node.args) == 1)


def degrees_of(node: Node) -> tuple[float, ...] | None:
    """The (k, l, …) with f(a·x, b·y, …) = aᵏ·bˡ·…·f(x, y, …), if the atom has them."""
    if isinstance(node, PowerApprox):
        return (float(node.p_used),)
    return next((degrees for kind, degrees in _DEGREES.items() if isinstance(node, kind)), None)


def huber_threshold(node: Node) -> float | None:
    """The M of `cp.huber(x, M)`. None for any other node."""
    return np.asarray(node.M.value).item() if isinstance(node, HuberAtom) else None


def is_induced_norm(node: Node) -> bool:
    """Whether it is what `cp.norm` makes of a matrix for p = 1 or "inf"."""
    if not (isinstance(node, cp.max) and isinstance(inner := node.args[0], cp.norm1)):
        return False
    matrix = inner.args[0]
    return matrix.ndim == 2 and matrix.shape[1] > 1 and inner.axis is not None
