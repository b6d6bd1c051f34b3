"""A certificate in words. Each sentence holds however poor the candidate is."""

from collections.abc import Iterator
from decimal import ROUND_CEILING, ROUND_FLOOR, Context

import numpy as np

from blockcvx._utils.arrays import Mask
from blockcvx._utils.text import listing
from blockcvx.core.problem import Problem

from .result import Certificate, Verdict, Verification

SHOWN = 5
_CLAIM = {True: "proved", False: "disproved", None: "undecided"}


def summarise(cert: Certificate) -> str:
    headline = f"Verdict: {cert.verdict} at λ = {cert.lam!r}"
    if cert.margin is not None:
        headline += f", margin {describe_margin(cert)}"
    if not cert.rigorous:
        headline += " (numerical, not proved)"
    elif cert.rational:
        headline += " (with exact arithmetic)"
    lines = [headline, repr(cert.problem), *_weights(cert.problem)]
    lines += [*_support(cert), *_outside(cert), *_claims(cert)]
    lines.append(_meaning(cert))
    if cert.verification is not None:
        lines += _verification(cert.verification)
    return "\n".join(lines)


def describe_margin(cert: Certificate) -> str:
    """The margin, as a bound unless its enclosure fixes it."""
    assert cert.margin is not None
    return _between(cert.margin, 1 - cert.lower[~cert.support].max(), digits=2)


def _between(low: float, high: float, digits: int) -> str:
    """A number that lies between two bounds."""
    if 0 < abs(low) < np.inf and abs(high - low) <= 10.0 ** -(digits + 1) * abs(low):
        return f"{low:.{digits}g}"
    if low == high == 0:
        return "0"
    return f"at least {_rounded(low, digits, ROUND_FLOOR)}"


def _rounded(bound: float, digits: int, direction: str) -> str:
    return f"{float(Context(digits, direction).create_decimal_from_float(bound)):.{digits}g}"


def _ranked(cert: Certificate, blocks: Mask, most: int = SHOWN) -> Iterator[tuple[int, int]]:
    places = np.argwhere(blocks)
    return ((i, j) for i, j in places[np.argsort(-cert.upper[blocks], kind="stable")[:most]])


def _weights(problem: Problem) -> Iterator[str]:
    """Weights can hide a sample or a block from the proof, so a reader must see them."""
    if (shares := problem.sample_weight) is not None:
        kept = shares[shares > 0]
        yield (
            f"Sample weights from {kept.min():.3g} to {kept.max():.3g}; "
            f"{len(shares) - len(kept)} of {len(shares)} samples have weight 0"
        )
    if (problem.weights != 1).any():
        line = f"Block weights from {problem.weights.min():.3g} to {problem.weights.max():.3g}"
        if (forced := np.isinf(problem.weights)).any():
            line += f"; forced to zero ({forced.sum()}): {problem.list_blocks(forced)}"
        yield line


def _support(cert: Certificate) -> Iterator[str]:
    problem, support = cert.problem, cert.support

    def counted(blocks: Mask) -> str:
        return f"{blocks.sum()} of {blocks.size} block{'s' * (blocks.size != 1)}"

    has_succeeded = cert.verdict is Verdict.SUCCESS
    if not cert.own_support:
        yield f"Given support of {counted(support)}: {problem.list_blocks(support)}"
    elif not has_succeeded:
        yield f"Tested a support of {counted(support)}: {problem.list_blocks(support)}"
    if has_succeeded:
        is_repeated = not cert.own_support and support.any() and (cert.nonzero == support).all()
        names = "all of the given support" if is_repeated else problem.list_blocks(cert.nonzero)
        yield f"Selected {counted(cert.nonzero)}: {names}"
        if (rest := ~cert.nonzero & ~cert.excluded).any():
            yield f"Not excluded, but possibly zero ({rest.sum()}): {problem.list_blocks(rest)}"
    if (zero := support & (cert.excluded | ((cert.upper < 1) & (problem.weights > 0)))).any():
        yield f"In the support but zero in Θ̃ ({zero.sum()}): {problem.list_blocks(zero)}"
    if cert.duplicates:
        groups = (" = ".join(problem.block_name(*b) for b in group) for group in cert.duplicates)
        steps = ["sign", "order"]
        steps += ["centring"] * problem.fit_intercept + ["scaling"] * problem.standardize
        names = listing(groups, len(cert.duplicates))
        yield f"Duplicate columns, up to {', '.join(steps)}: {names}"


def _outside(cert: Certificate) -> Iterator[str]:
    name = cert.problem.block_name
    if count := int(cert.violating.sum()):
        excesses = (f"{name(*b)} {_excess(cert, b)}" for b in _ranked(cert, cert.violating, 10))
        yield f"Violating blocks ({count}): {listing(excesses, count, 10)}"
    if count := int(cert.undecided.sum()):
        ranges = (
            f"{name(*b)} 1{_rounded(cert.lower[b] - 1, 2, ROUND_FLOOR)} "
            f"to 1+{_rounded(cert.upper[b] - 1, 2, ROUND_CEILING)}"
            for b in _ranked(cert, cert.undecided)
        )
        yield f"Not told apart from 1 ({count}): {listing(ranges, count, SHOWN)}"
    clear = ~cert.support & ~cert.violating & ~cert.undecided & np.isfinite(cert.problem.weights)
    if clear.any():
        norms = (
            f"{name(*b)} {_below_one(cert.lower[b], cert.upper[b])}" for b in _ranked(cert, clear)
        )
        yield f"Closest to entering (at 1), by upper bound: {', '.join(norms)}"


def _below_one(lower: float, upper: float) -> str:
    if upper >= 0.9999:
        return f"≤ 1-{_rounded(1 - upper, 1, ROUND_FLOOR)}" if upper < 1 else "(just below)"
    return f"{upper:.4f}" if upper - lower < 1e-6 else f"≤ {_rounded(upper, 4, ROUND_CEILING)}"


def _excess(cert: Certificate, block: tuple[int, int]) -> str:
    if cert.upper[block] == 1:
        return "is an exact tie at 1"
    low, high = cert.lower[block] - 1, cert.upper[block] - 1
    return f"exceeds 1 by {_between(low, high, digits=3)}" if low else "reaches 1"


def _claims(cert: Certificate) -> Iterator[str]:
    words = _CLAIM if cert.rigorous else {True: "yes", False: "no", None: "undecided"}
    line = f"Unique solution: {words[cert.unique]}."
    if not cert.own_support:
        line += f" Exact recovery of the given support: {words[cert.exact_recovery]}."
    if cert.distance is not None and cert.distance < np.inf:
        distance = _rounded(cert.distance, 2, ROUND_CEILING)
        line += f" Θ is within {distance} of the exact restricted solution."
    yield line
    if cert.truth is None:
        return
    figures = []
    if cert.false_positives is not None:
        figures.append(f"{cert.false_positives} false positives")
        figures.append(f"{cert.false_negatives} false negatives")
    if cert.max_error is not None:
        figures.append(f"largest error {cert.max_error:.3g}")
    line = f"Against the truth: {', '.join(figures) or 'the stored estimate confirms no figure'}."
    if cert.noise_term is not None and cert.incoherence_term is not None:
        line += (
            f" Largest terms of (46): noise {cert.noise_term.max():.3g}, "
            f"incoherence {cert.incoherence_term.max():.3g}."
        )
    yield line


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
        others = "the excluded ones" if (~cert.nonzero & ~cert.excluded).any() else "all others"
        return (
            f"This {proves} that every solution at this λ is non-zero on the selected blocks, and "
            f"zero on {others}. It does not show that they are the true blocks: shuffled responses "
            "have a selection too."
        )
    return f"This {proves} that every solution at this λ is zero outside the given support."


def _verification(found: Verification) -> Iterator[str]:
    def outcome(verdict: Verdict | None) -> str:
        if verdict is None:
            return "was not run, as the file is too large"
        return "leaves it undecided" if verdict is Verdict.UNDECIDED else "proves the verdict"

    yield (
        f"The fast checker {outcome(found.checker)}. The standalone verifier "
        f"{outcome(found.verifier)}. All other claims are the fast checker's."
    )
    if found.compared:
        yield (
            "The file's data are those given, and so are the names above. Check its penalty, "
            "options and weights there."
        )
    else:
        yield "The data and the names are the file's own: they were not compared with any others."
    yield f"Digest (SHA-256): {found.digest}"
