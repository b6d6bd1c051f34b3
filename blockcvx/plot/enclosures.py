"""The witness: each block's enclosure against 1."""

from typing import TYPE_CHECKING, Any

import numpy as np

from blockcvx.certificate.summary import describe_margin

from . import canvas

if TYPE_CHECKING:
    from blockcvx.certificate import Certificate

NAMED = 4


def witness(certificate: "Certificate", ax: Any = None) -> Any:
    """The enclosures of ‖S̃‖_*/w: the support first, then the other blocks, largest first.

    Most enclosures are thinner than their markers. The inactive blocks nearest the top are named.
    """
    cert, ax = certificate, canvas.axes(ax)
    weights = cert.problem.weights
    shown = np.flatnonzero((weights > 0) & (weights < np.inf))
    shown = shown[np.lexsort((-cert.upper.ravel()[shown], ~cert.support.ravel()[shown]))]
    lower, upper = cert.lower.ravel()[shown], cert.upper.ravel()[shown]
    top = 1.1 * np.max(np.where(np.isfinite(upper), upper, lower), initial=1.0)
    upper, rank = np.minimum(upper, top), np.arange(1, len(shown) + 1)
    kinds = {
        "in the support": (cert.support, canvas.BLUE),
        "below 1": (~cert.support & ~cert.violating & ~cert.undecided, canvas.GREEN),
        "undecided": (cert.undecided, canvas.ORANGE),
        "violating": (cert.violating, canvas.VERMILION),
    }
    ax.axhline(1, color="black", linewidth=0.8)
    for name, (blocks, colour) in kinds.items():
        if (mine := blocks.ravel()[shown]).any():
            ax.vlines(rank[mine], lower[mine], upper[mine], color=colour, linewidth=1)
            style = {"color": colour, "markersize": 4 if len(shown) < 300 else 2.5}
            ax.plot(rank[mine], upper[mine], "o", label=f"{name} ({mine.sum()})", **style)
    inactive = np.flatnonzero(~cert.support.ravel()[shown])[:NAMED]
    names = [cert.problem.block_name(*divmod(shown[k], weights.shape[1])) for k in inactive]
    lines = [f"{canvas.label(n)}  {upper[k]:.4f}" for n, k in zip(names, inactive, strict=True)]
    if lines:
        text = "\n".join(["Largest inactive:", *lines])
        ax.text(0.02, 0.03, text, transform=ax.transAxes, fontsize=8, parse_math=False)
    margin = "" if cert.margin is None else f", margin {describe_margin(cert)}"
    proof = "" if cert.rigorous else " (not proved)"
    ax.set(ylim=(0, top), xlabel="block, by rank", ylabel="dual norm of the subgradient / weight")
    ax.set_title(f"Witness at λ = {cert.lam:.4g}: {cert.verdict}{margin}{proof}")
    if len(shown):
        canvas.name_ticks(ax.xaxis, None)
        canvas.legend_below(ax)
    return ax
