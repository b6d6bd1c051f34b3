"""`check_penalty`: a penalty's parts, checked against each other and against its CVXPY form."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np

from blockcvx._utils.arrays import Floats
from blockcvx._utils.progress import track
from blockcvx._utils.validation import as_count
from blockcvx.errors import InputError
from blockcvx.modeling.agreement import disagreement, show, trial_blocks
from blockcvx.modeling.block_form import BlockForm, form_of
from blockcvx.penalties import Penalty

Shape = tuple[int, int]

SHAPES = ((1, 1), (1, 2), (2, 1), (2, 2), (2, 3), (3, 2), (5, 4))
MAX_SIMPLIFICATIONS = 200


def check_penalty(
    penalty: Penalty,
    shapes: Iterable[Shape] | None = None,
    *,
    n_cases: int = 12,
    seed: int = 0,
) -> None:
    """Assert that a norm's value, dual norm, prox and CVXPY form agree to about seven digits.

    It also checks the prox's Jacobian and the bounds that certificates use.

    Args:
        penalty: a `Custom` norm, or any other `Penalty` that is a norm. Of an `ElasticNet`,
            pass the base.
        shapes: of the blocks to try. By default, those from 1×1 to 5×4 that the penalty accepts.
        n_cases: random blocks of each shape, besides a few simple ones.
        seed: of those random blocks.

    Raises:
        AssertionError: naming the function at fault and the smallest failing input found.

    Example:
        >>> import blockcvx as bc
        >>> bc.testing.check_penalty(bc.L1(), shapes=[(2, 1)], n_cases=1)
        >>> class Wrong(bc.L1):
        ...     def dual_norm(self, stack):
        ...         return 2 * super().dual_norm(stack)
        >>> bc.testing.check_penalty(Wrong(), shapes=[(2, 1)])
        Traceback (most recent call last):
        AssertionError: Wrong() fails on a 2×1 block: dual_norm...
    """
    __tracebackhide__ = True
    if not isinstance(penalty, Penalty):
        raise InputError(f"penalty is {penalty!r}: pass a penalty object such as Custom(...)")
    n_cases = as_count("n_cases", n_cases, least=0)
    seed = as_count("seed", seed, least=0)
    forms = _forms(penalty, shapes)
    for form in track(forms, "Checking the penalty", len(forms)):
        fault_at = partial(_fault, penalty, form)
        for block in trial_blocks(form.shape, n_cases, seed):
            if fault := fault_at(block):
                fault = _simplest(block, fault, fault_at)
                n_rows, n_cols = form.shape
                raise AssertionError(f"{penalty!r} fails on a {n_rows}×{n_cols} block: {fault}")


def _forms(penalty: Penalty, shapes: Iterable[Shape] | None) -> list[BlockForm]:
    """The CVXPY form for each shape, smallest first. A default shape may be refused."""
    forms = []
    refusals = []
    for shape in SHAPES if shapes is None else _as_shapes(shapes):
        try:
            penalty.require_norm("check_penalty", [shape])
            forms.append(form_of(penalty, shape))
        except InputError as error:
            refusals.append(error)
    if refusals and (shapes is not None or not forms):
        raise refusals[-1]
    return forms


def _as_shapes(shapes: Iterable[Shape]) -> list[Shape]:
    pairs = list(shapes) if isinstance(shapes, Iterable) else []
    if not pairs or any(np.shape(pair) != (2,) for pair in pairs):
        raise InputError(f"shapes is {shapes!r}: pass a list of pairs, such as [(3, 2)]")
    counts = [(as_count("shapes", rows), as_count("shapes", cols)) for rows, cols in pairs]
    return sorted(counts, key=np.prod)


def _fault(penalty: Penalty, form: BlockForm, block: Floats) -> str | None:
    """The first check that fails at `block`, in words; None if all pass."""
    try:
        return (
            disagreement(penalty, form, block)
            or _bounds_fault(penalty, block)
            or _layout_fault(penalty, block)
            or _jacobian_fault(penalty, block, form.probes[0])
        )
    except InputError as error:  # a prox of the wrong shape, say
        return f"at {show(block)}, {error}"


def _bounds_fault(penalty: Penalty, block: Floats) -> str | None:
    """Check the bounds that certificates use: `dual_norm_bounds`, `value_above` and `gain`."""
    stack = block[None]
    feasible = penalty.nearest_feasible(block)[None]
    (dual,) = penalty.dual_norm(stack)
    (lower,), (upper,) = penalty.dual_norm_bounds(stack)
    if not lower * (1 - 1e-7) <= dual <= upper * (1 + 1e-7):
        return f"dual_norm_bounds({show(block)}) is [{lower:.9g}, {upper:.9g}], without {dual:.9g}"
    if not penalty.value_above(feasible)[0] >= penalty.value(feasible)[0]:
        return f"value_above({show(feasible[0])}) is below the value"
    # Every entry of the block is at most column_norms[a]·v[c], where ‖v‖₂ = 1.
    v = np.abs(block).max(axis=0)
    v /= np.linalg.norm(v)
    column_norms = (np.abs(block) / np.where(v > 0, v, 1)).max(axis=1)
    (gain,) = penalty.gain(column_norms[None, :, None], block.shape[1])
    if not gain >= dual * (1 - 1e-12):
        return (
            f"gain({show(column_norms)}) is {gain:.9g}, but {show(block)} has dual norm {dual:.9g}"
        )
    return None


def _layout_fault(penalty: Penalty, block: Floats) -> str | None:
    """Check `is_entrywise`: reorder and reshape the entries, flip signs and add a zero."""
    if not penalty.is_entrywise:
        return None
    block = penalty.nearest_feasible(block)
    signs = 1 if penalty.constrains else (-1) ** np.arange(block.size + 1)
    other = (np.append(block.ravel()[::-1], 0.0) * signs)[:, None]
    (value,) = penalty.value(block[None])
    (other_value,) = penalty.value(other[None])
    if abs(value - other_value) <= 1e-9 * value:
        return None
    return (
        f"is_entrywise is true, but value({show(block)}) is {value:.9g} and "
        f"value({show(other)}) is {other_value:.9g}"
    )


def _jacobian_fault(penalty: Penalty, block: Floats, direction: Floats) -> str | None:
    """Check `jacobian` against one-sided differences of the prox along `direction`."""
    if penalty.scalar_prox is None:
        return None
    # Ties and zeros are kinks of the prox, so step off them.
    peak = np.abs(block).max()
    point = block + 0.01 * peak * direction[::-1, ::-1]
    step = 1e-7 * peak * direction
    t = 0.37 * penalty.dual_norm(point[None])[0]
    if not t > 0 or not (x := penalty.prox(point, t)).any():
        return None
    parts = penalty.jacobian(x[None], (point - x)[None] / t, np.full((1, 1, 1), t))
    if parts is None:
        return None
    (diagonal,), (rank_one,) = parts
    stated = diagonal * step + rank_one * np.vdot(rank_one, step)
    sides = (penalty.prox(point + step, t) - x, x - penalty.prox(point - step, t))
    if min(np.linalg.norm(side - stated) for side in sides) <= 1e-4 * np.linalg.norm(step):
        return None
    return f"jacobian is not the derivative of prox({show(point)}, t={t:.6g})"


def _simplest(block: Floats, fault: str, fault_at: Callable[[Floats], str | None]) -> str:
    """Round and zero the entries for as long as the same function still fails."""
    function = re.split(r"\W", fault)[0]
    untried = _simplifications(block)
    for _ in range(MAX_SIMPLIFICATIONS):
        if (simpler := next(untried, None)) is None:
            break
        if simpler.any() and (found := fault_at(simpler)) and found.startswith(function):
            fault = found
            untried = _simplifications(simpler)
    return fault


def _simplifications(block: Floats) -> Iterator[Floats]:
    """The block's signs, the block to one digit, and the block without each entry in turn."""
    rounded = np.vectorize(lambda value: float(f"{value:.1g}"))(block)
    yield from (simpler for simpler in (np.sign(block), rounded) if (simpler != block).any())
    for place in np.argwhere(block):
        simpler = block.copy()
        simpler[tuple(place)] = 0
        yield simpler
