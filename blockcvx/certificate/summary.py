"""A certificate in words."""

from collections.abc import Iterator

import numpy as np

from ..text import listing
from ..validation import Mask
from .result import Certificate, Verdict

SHOWN = 5
_CLAIM = {True: "proved", False: "disproved", None: "undecided"}


def summarise(cert: Certificate) -> str:
    headline = f"Verdict: {cert.verdict} at λ = {cert.lam:.6g}"
    if cert.margin is not None:
        headline += f", margin {cert.margin:.2g}"
    if not cert.rigorous:
        headline += " (numerical, not proved)"
    elif cert.rational:
        headline += " (with exact arithmetic)"
    lines = [headline, repr(cert.problem), *_blocks(cert), *_claims(cert), _meaning(cert)]
    return "\n".join(lines)


def _ranked(cert: Certificate, blocks: Mask, most: int = SHOWN) -> Iterator[tuple[int, int]]:
    places = np.argwhere(blocks)
    return ((i, j) for i, j in places[np.argsort(-cert.upper[blocks], kind="stable")[:most]])


def _blocks(cert: Certificate) -> Iterator[str]:
    problem, support, name = cert.problem, cert.support, cert.problem.block_name
    what = "Selected" if cert.own_support else "Given support of"
    count_of = f"{support.sum()} of {support.size} block{'s' * (support.size != 1)}"
    yield f"{what} {count_of}: {problem.list_blocks(support)}"
    if cert.own_support and cert.tied.any():
        yield f"Tied at 1, so possibly zero: {problem.list_blocks(cert.tied)}"
    elif not cert.own_support and cert.zero.any():
        yield f"In the support but zero in Θ̃ ({cert.zero.sum()}): {problem.list_blocks(cert.zero)}"
    if cert.duplicates:
        groups = (" = ".join(name(*block) for block in group) for group in cert.duplicates)
        yield f"Duplicate columns: {listing(groups, len(cert.duplicates))}"
    if count := int(cert.violating.sum()):
        excesses = (f"{name(*b)} {_excess(cert, b)}" for b in _ranked(cert, cert.violating, 10))
        yield f"Violating blocks ({count}): {listing(excesses, count, 10)}"
    if count := int(cert.undecided.sum()):
        ranges = (
            f"{name(*b)} 1{cert.lower[b] - 1:+.1e} to 1{cert.upper[b] - 1:+.1e}"
            for b in _ranked(cert, cert.undecided)
        )
        yield f"Not told apart from 1 ({count}): {listing(ranges, count, SHOWN)}"
    clear = ~support & ~cert.violating & ~cert.undecided & np.isfinite(problem.weights)
    if clear.any():
        norms = (f"{name(*b)} {_below_one(cert.upper[b])}" for b in _ranked(cert, clear))
        yield f"Closest to entering (at 1): {', '.join(norms)}"


def _below_one(upper: float) -> str:
    return f"{upper:.4f}" if upper < 0.9999 else f"1-{max(1 - upper, 1e-16):.0e}"


def _excess(cert: Certificate, block: tuple[int, int]) -> str:
    if cert.upper[block] == 1:
        return "is an exact tie at 1"
    excess = cert.lower[block] - 1
    return f"exceeds 1 by {excess:.3g}" if excess else "reaches 1"


def _claims(cert: Certificate) -> Iterator[str]:
    words = _CLAIM if cert.rigorous else {True: "yes", False: "no", None: "undecided"}
    line = f"Unique solution: {words[cert.unique]}. Exact recovery: {words[cert.exact_recovery]}."
    if cert.distance is not None and cert.distance < np.inf:
        line += f" Θ is within {cert.distance * 1.05:.1e} of the exact restricted solution."
    yield line
    if cert.noise_term is not None and cert.incoherence_term is not None:
        yield (
            f"Against the truth: {cert.false_positives} false positives, {cert.false_negatives} "
            f"false negatives, largest error {cert.max_error:.3g}. Largest terms of (46): "
            f"noise {cert.noise_term.max():.3g}, incoherence {cert.incoherence_term.max():.3g}."
        )


def _meaning(cert: Certificate) -> str:
    proves = "proves" if cert.rigorous else "indicates"
    if cert.verdict is Verdict.UNDECIDED:
        return (
            "Nothing is claimed either way: the error bound is larger than the distance from 1. "
            "Try a support that includes those blocks, or another λ."
        )
    if cert.verdict is Verdict.FAILURE:
        if (cert.upper[cert.violating] == 1).all():
            return "A tie fails the strict inequality, though a solution may lie on this support."
        return f"This {proves} that the witness fails for this support at this λ."
    if cert.own_support:
        return (
            f"This {proves} what the optimiser selects at this λ, not that these are the true "
            "blocks: shuffled responses succeed too."
        )
    return f"This {proves} that every solution at this λ is zero outside the given support."
