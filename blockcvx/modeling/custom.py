"""A penalty from one CVXPY expression, with everything else derived or checked against it."""

import warnings
from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np

from blockcvx._utils.arrays import Floats
from blockcvx._utils.rounding import above, power_of_two_above
from blockcvx._utils.text import plain, printable
from blockcvx.errors import InputError
from blockcvx.penalties import Penalty
from blockcvx.penalties.base import Prox, or_one_block
from blockcvx.penalties.supplied import Supplied

from .agreement import TOLERANCE, disagreement, show, trial_blocks
from .block_form import MAX_ELONGATION, BlockForm

Shape = tuple[int, int]

# In larger blocks a conic solve can take seconds, so a prox is checked without one.
MAX_CONIC_ENTRIES = 150
# Every bound is widened by this share, and by four times the error measured in it.
IMPRECISION = 1e-11
# Shares below a dual norm at which the prox is tried. Small ones lose digits to cancellation, and
# large ones take in directions that are not the best.
_SHORTFALLS = (1e-2, 1e-3, 1e-4, 1e-6, 1e-8)


class _Findings:
    """What has been worked out about the user's functions, shape by shape."""

    def __init__(self, prox: Any, dual_norm: Any) -> None:
        self.supplied = Supplied(prox, dual_norm)
        self.forms: dict[Shape, BlockForm] = {}
        self.fingerprints: dict[Shape, bytes] = {}
        self.defects: dict[Shape, str | None] = {}
        self.entry_norms: dict[Shape, Floats] = {}
        self.checked: set[Shape] = set()


class Custom(Penalty):
    """Any convex function of one block, written in CVXPY. Certificates are numerical, not proved.

    Args:
        expression: maps a 2-D CVXPY expression to a convex scalar. For a matrix `cp.norm` is an
            induced norm; the largest entry is `cp.max(cp.abs(block))`.
        prox: `prox(block, t)` returns the x that minimises ‖x − block‖²/2 + t·f(x), as a 2-D
            array. It puts a norm on the fast solver, and is compiled if numba can.
        dual_norm: `dual_norm(block)` returns a number. It is derived if left out.

    `Problem` checks `prox` and `dual_norm` against `expression`, for each shape of block.
    """

    name = "custom"

    def __init__(
        self,
        expression: Callable[[Any], Any],
        prox: Callable[[Floats, float], Floats] | None = None,
        dual_norm: Callable[[Floats], float] | None = None,
    ) -> None:
        self._functions = (expression, prox, dual_norm)
        for name, function in zip(_ARGUMENTS, self._functions, strict=True):
            if not callable(function) and (function is not None or name == "expression"):
                raise InputError(f"{name} is {function!r}: pass a function of one block")
        self._findings = _Findings(prox, dual_norm)
        self._shapes: tuple[Shape, ...] = ()

    @property
    def expression(self) -> Callable[[Any], Any]:
        """The function that defines the penalty."""
        return self._functions[0]

    @property
    def is_compiled(self) -> bool | None:
        """Whether numba compiled the prox and the dual norm. None before the first fast solve."""
        return self._findings.supplied.is_native

    def for_shapes(self, shapes: Iterable[Shape]) -> Self:
        shapes = tuple(shapes)
        known = self._findings.fingerprints
        if any(self.cached_form(shape).fingerprint() != known[shape] for shape in shapes):
            self._findings = _Findings(*self._functions[1:])
        bound = object.__new__(type(self))
        vars(bound).update(vars(self), _shapes=shapes)
        bound.is_homogeneous = all(self.cached_form(shape).is_homogeneous for shape in shapes)
        bound.constrains = not all(self.cached_form(shape).is_finite for shape in shapes)
        bound.is_norm = not any(map(self._defect, shapes))
        if bound.is_norm and any(function is not None for function in self._functions[1:]):
            for shape in shapes:
                bound._check_functions(shape)
        return bound

    def cached_form(self, shape: Shape) -> BlockForm:
        """The expression on blocks of one shape."""
        if shape not in self._findings.forms:
            form = BlockForm(self.expression, shape)
            if form.has_induced_norm():
                warnings.warn(_INDUCED, UserWarning, stacklevel=2)
            self._findings.fingerprints[shape] = form.fingerprint()
            self._findings.forms[shape] = form
        return self._findings.forms[shape]

    def _is_conic(self, shape: Shape) -> bool:
        return self._functions[1] is None or shape[0] * shape[1] <= MAX_CONIC_ENTRIES

    def _defect(self, shape: Shape) -> str | None:
        """Why the expression is no norm on blocks of `shape`."""
        if shape not in self._findings.defects:
            form, defect = self.cached_form(shape), None
            if not form.is_homogeneous:
                defect = "f(cB) is not |c|·f(B)"
            elif not (self._prox_reaches_zero(form) or form.is_definite):
                defect = "it is zero, or all but zero, on a block that is not"
            self._findings.defects[shape] = defect
        return self._findings.defects[shape]

    def _prox_reaches_zero(self, form: BlockForm) -> bool:
        if self._is_conic(form.shape):
            return False
        point = form.probes[0].flatten()
        self._findings.supplied(point, len(point), form.shape[1], MAX_ELONGATION / form.unit, point)
        return not point.any()

    def _check_functions(self, shape: Shape) -> None:
        if shape not in self._findings.checked:
            for block in trial_blocks(shape, n_random=6):
                if fault := disagreement(
                    self, self.cached_form(shape), block, self._is_conic(shape)
                ):
                    raise InputError(f"{self!r} contradicts its expression: {fault}. {_REMEDY}")
            self._findings.checked.add(shape)

    def require_norm(self, operation: str, shapes: Iterable[Shape] | None = None) -> None:
        for shape in self._shapes if shapes is None else shapes:
            if defect := self._defect(shape):
                raise InputError(
                    f"{operation} needs a norm, but {self!r} is not a norm on {shape[0]}×"
                    f"{shape[1]} blocks: {defect}. Use solve, or solve_path with your own lams"
                )

    @or_one_block
    def value(self, stack: Floats) -> Floats:
        form = self.cached_form(stack.shape[1:])
        if not form.is_homogeneous:
            return np.array([form.value(block) for block in stack])
        peaks, values = np.abs(stack).max(axis=(1, 2)), np.zeros(len(stack))
        units = power_of_two_above(peaks)
        for b in peaks.nonzero()[0]:
            values[b] = units[b] * form.value(stack[b] / units[b])
        return values

    @or_one_block
    def dual_norm(self, stack: Floats) -> Floats:
        shape = stack.shape[1:]
        if self._defect(shape) and not stack.any():  # as at λ = 0
            return np.zeros(len(stack))
        self.require_norm("a dual norm", [shape])
        if self._functions[1] is None and self._functions[2] is None:
            # Erring upwards can only enlarge a duality gap.
            return np.add(*self.cached_form(shape).dual_norms(stack))
        # The user's function gets a copy, at the scale where it was checked whatever the units.
        scale = power_of_two_above(max(stack.max(), -stack.min()))
        own = np.divide(stack, scale, order="C")
        norms = scale * self._findings.supplied.dual_norms(own, self.cached_form(shape).unit)
        if not norms.min() >= 0:
            block = stack[np.argmin(norms >= 0)]
            raise InputError(f"dual_norm({show(block)}) is negative or NaN. {_REMEDY}")
        return norms

    def cvxpy_form(self, cp: Any, flat: Any, shape: Shape) -> Any:
        self.cached_form(shape)
        blocks = (cp.reshape(flat[b], shape, order="C") for b in range(flat.shape[0]))
        return cp.hstack([cp.vec(self.expression(block), order="C") for block in blocks])

    @property
    def scalar_prox(self) -> Prox | None:
        return self._findings.supplied if self._functions[1] is not None and self.is_norm else None

    def value_above(self, stack: Floats) -> Floats:
        return above(self.value(stack), 1) * (1 + IMPRECISION)

    def dual_norm_bounds(self, stack: Floats) -> tuple[Floats, Floats]:
        """Checked against the expression even if there is a `dual_norm`, which must then agree."""
        shape = stack.shape[1:]
        self.require_norm("a dual norm", [shape])
        norms, errors = np.zeros(len(stack)), np.full(len(stack), np.inf)
        if not self._is_conic(shape):
            norms = self.dual_norm(stack)
            errors = np.array(
                [self._error_by_prox(*pair) for pair in zip(stack, norms, strict=True)]
            )
        if (unsettled := ~(errors <= IMPRECISION * norms)).any():
            norms[unsettled], errors[unsettled] = self._derived_dual_norms(stack[unsettled])
        width = IMPRECISION * norms + 4 * errors
        return np.maximum(norms - width, 0.0), above(norms + width, 1)

    def _error_by_prox(self, block: Floats, dual_norm: float) -> float:
        """How far `dual_norm` is from ⟨block, B⟩/f(B), for the best B that the prox offers.

        That ratio bounds the dual norm from below for any B. It comes close to it for
        B = prox(block, t), with t just below the dual norm.
        """
        if not block.any():
            return 0.0
        scale = power_of_two_above(np.abs(block).max())
        block, dual_norm = block / scale, dual_norm / scale
        lower = 0.0
        for shortfall in _SHORTFALLS:
            direction = self.prox(block, (1 - shortfall) * dual_norm)
            if direction.any():
                lower = max(lower, np.vdot(block, direction) / self.value(direction))
        return scale * abs(dual_norm - lower)

    def _derived_dual_norms(self, stack: Floats) -> tuple[Floats, Floats]:
        """The dual norms and their errors, by a conic solve for each block."""
        norms, errors = self.cached_form(stack.shape[1:]).dual_norms(stack)
        if any(function is not None for function in self._functions[1:]):
            claimed = self.dual_norm(stack)
            for b in np.flatnonzero(np.abs(claimed - norms) > TOLERANCE * norms + 10 * errors):
                raise InputError(
                    f"{self!r} contradicts its expression: dual_norm({show(stack[b])}) is "
                    f"{claimed[b]:.9g}, but the CVXPY form gives {norms[b]:.9g}. {_REMEDY}"
                )
        return norms, errors

    def entry_dual_norms(self, shape: Shape) -> Floats:
        """Kept, as each takes a conic solve."""
        known = self._findings.entry_norms
        if shape not in known:
            entries = (np.eye(1, shape[0] * shape[1], e) for e in range(shape[0] * shape[1]))
            norms = [self.dual_norm(entry.reshape(1, *shape)) for entry in entries]
            known[shape] = np.reshape(norms, shape) * (1 + 10 * TOLERANCE)
        return known[shape]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Custom) and self._functions == other._functions

    def __hash__(self) -> int:
        return hash(self._functions)

    def __deepcopy__(self, memo: Any) -> Self:
        """Copies share their findings, so that a grid search compiles once."""
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuilt, (self._functions, self._shapes)

    @printable
    def __repr__(self) -> str:
        labels = ("", "prox=", "dual_norm=")
        given = (
            label + plain(getattr(function, "__name__", type(function).__name__))
            for label, function in zip(labels, self._functions, strict=True)
            if function is not None
        )
        return f"Custom({', '.join(given)})"


def _rebuilt(functions: tuple[Any, ...], shapes: tuple[Shape, ...]) -> Custom:
    return Custom(*functions).for_shapes(shapes)


_ARGUMENTS = ("expression", "prox", "dual_norm")
_REMEDY = "Correct it or leave it out; testing.check_penalty finds the smallest failing input"
_INDUCED = (
    'a block is a matrix, so cp.norm(block, "inf") and cp.norm(block, 1) are induced norms: the '
    "largest row or column sum. For the entries write cp.max(cp.abs(block)) or "
    "cp.sum(cp.abs(block)); to keep the induced norm, cp.max(cp.sum(cp.abs(block), axis=...))"
)
