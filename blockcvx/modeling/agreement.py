"""Whether a penalty's value, dual norm and prox describe the norm that its CVXPY form states."""

from collections.abc import Callable, Iterator

import numpy as np

from blockcvx._utils.arrays import Floats
from blockcvx.core.kkt import kkt_residuals
from blockcvx.penalties import Penalty

from .block_form import BlockForm

TOLERANCE = 1e-7
STEPS = (0.1, 0.6, 0.97, 1.001)  # as shares of the step from which the prox must be zero


def trial_blocks(shape: tuple[int, int], n_random: int, seed: int = 0) -> Iterator[Floats]:
    """Simple blocks first: ties, single entries, zeros and both signs; then scales far apart."""
    rng, size = np.random.default_rng(seed), shape[0] * shape[1]
    yield np.ones(shape)
    yield -2 * np.eye(1, size).reshape(shape)
    yield 3 * np.eye(1, size, size - 1).reshape(shape)
    yield (np.arange(1.0, size + 1) * (-1) ** np.arange(size)).reshape(shape)
    for k in range(n_random):
        block = rng.standard_normal(shape) * (1, 1e4, 1e-4)[k % 3]
        if k % 4 == 3:
            block = rng.integers(-3, 4, shape).astype(float)
        elif k % 4 == 2:
            block *= np.exp(2 * rng.standard_normal(shape))
        yield block if block.any() else np.ones(shape)


def show(block: Floats) -> str:
    text = np.array2string(block + 0.0, separator=", ", precision=6, threshold=60)
    return " ".join(text.split())


def disagreement(
    penalty: Penalty, form: BlockForm, block: Floats, conic: bool = True
) -> str | None:
    """What is wrong at `block`, if anything. Without `conic`, no dual norm is derived."""
    peak = np.abs(block).max()

    def reference(point: Floats) -> tuple[float, float]:
        """The dual norm, and how far another value may be from it."""
        norm, error = form.dual_norms(point[None]) if conic else (own(point[None]), [0.0])
        floor = np.abs(point).max() / form.unit if penalty.constrains else 0.0
        return float(norm[0]), TOLERANCE * max(norm[0], floor) + 10 * error[0]

    own = penalty.dual_norm
    point = penalty.nearest_feasible(block)
    value, stated = penalty.value(point[None])[0], peak * form.value(point / peak)
    if not abs(value - stated) <= TOLERANCE * stated:
        return f"value({show(point)}) is {value:.9g}, but the CVXPY form gives {stated:.9g}"
    dual, slack = reference(block)
    if penalty.scalar_prox is not None:
        for step in STEPS:
            t = step * dual if dual > slack else peak
            if fault := _prox_fault(penalty, form, reference, block, t, t > dual + slack):
                hint = "" if conic else " (or dual_norm is wrong)"
                return f"prox({show(block)}, t={t:.6g}) {fault}{hint}"
    if not abs((claimed := own(block[None])[0]) - dual) <= slack:
        return f"dual_norm({show(block)}) is {claimed:.9g}, but the CVXPY form gives {dual:.9g}"
    return None


def _prox_fault(
    penalty: Penalty,
    form: BlockForm,
    reference: Callable[[Floats], tuple[float, float]],
    block: Floats,
    t: float,
    must_vanish: bool,
) -> str | None:
    """x is the prox exactly when s = (block − x)/t has ‖s‖_* ≤ 1 and ⟨s, x⟩ = ‖x‖."""
    x, peak = penalty.prox(block, t), np.abs(block).max()
    if must_vanish:
        vanishes = np.abs(x).max() <= 1e-15 * peak
        return None if vanishes else f"is {show(x)}, but must be zero: t is above the dual norm"
    s, near = (block - x) / t, x / peak
    allowed = 10 * TOLERANCE * np.linalg.norm(s) * np.linalg.norm(block / peak)
    value, alignment = penalty.value(near[None])[0], np.vdot(s, near)
    dual, slack = reference(s)
    residuals = kkt_residuals(
        norms=value, dual_norms=np.array(dual), inner_products=alignment, weights=1.0
    )
    nearby = near + 0.01 * np.concatenate([form.probes, -form.probes])
    if not abs(residuals.slack) <= allowed:
        reason = f"⟨s, x⟩ is {alignment * peak:.9g} where the value of x is {value * peak:.9g}"
    elif not residuals.dual_excess <= 10 * slack:
        reason = f"s has dual norm {dual:.9g}, above 1"
    elif (np.einsum("jk,ijk->i", s, nearby) > penalty.value(nearby) + allowed).any():
        reason = "the penalty falls below ⟨s, ·⟩ near x"
    else:
        return None
    return f"is x = {show(x)}, but s = (block − x)/t is no subgradient at x: {reason}"
