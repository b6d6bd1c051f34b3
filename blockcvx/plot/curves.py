"""Plots against λ: the path, the recovery window and the validation curve."""

from typing import TYPE_CHECKING, Any

import numpy as np

from blockcvx.errors import import_extra

from . import canvas

if TYPE_CHECKING:
    from blockcvx.solvers.path import Path

NAMED = 8


def _lambda_axis(ax: Any, lams: Any) -> None:
    positive = lams[lams > 0]
    if len(positive) == len(lams):
        ax.set_xscale("log")
        if lams.max() > 10 * lams.min():  # then minor labels would collide
            ax.tick_params(axis="x", which="minor", labelbottom=False)
    elif len(positive):
        ax.set_xscale("symlog", linthresh=positive.min())
    ax.set_xlabel("λ")


def path(solutions: "Path", ax: Any = None) -> Any:
    """The norm of every block that is ever non-zero. The largest are coloured and named."""
    ax, order = canvas.axes(ax), np.argsort(solutions.lams)
    ever, norms = solutions.block_norms()
    lams, norms, blocks = solutions.lams[order], norms[order], np.argwhere(ever)
    ranked = np.argsort(-norms.sum(axis=0))
    rest = [np.column_stack([lams, norms[:, b]]) for b in ranked[NAMED:]]
    lines = import_extra("matplotlib.collections", "plot").LineCollection
    faint = float(np.clip(30 / (len(rest) + 1), 0.1, 0.7))
    ax.add_collection(lines(rest, colors=canvas.GREY, linewidths=0.6, alpha=faint))
    marker = "." if len(lams) < 10 else None
    named = [ax.plot(lams, norms[:, b], marker=marker)[0] for b in ranked[:NAMED]]
    if named:
        legend = ax.legend(
            named, ["name"] * len(named), fontsize=8, frameon=False, loc="upper right"
        )
        for text, b in zip(legend.get_texts(), ranked, strict=False):
            text.set(text=canvas.label(solutions.problem.block_name(*blocks[b])), parse_math=False)
    _lambda_axis(ax, lams)
    ax.set(ylabel="block norm", title=f"Path: {ever.sum()} of {ever.size} blocks enter")
    return ax


def window(result: Any, ax: Any = None) -> Any:
    """The intervals of λ in which the witness succeeds, and those of exact recovery."""
    ax = canvas.axes(ax)
    kinds = {
        "exact recovery": (result.exact, canvas.GREEN),
        "success": (result.success, canvas.BLUE),
    }
    if result.undecided:
        kinds["undecided"] = (result.undecided, canvas.ORANGE)
    if result.exact_undecided and result.exact_undecided != result.undecided:
        kinds["recovery undecided"] = (result.exact_undecided, canvas.ORANGE)
    ends = np.array(
        [result.lambda_max, *(e for s, _ in kinds.values() for pair in s for e in pair)]
    )
    ends = ends[(ends > 0) & (ends < np.inf)]
    left, right = (ends.min() / 3, ends.max() * 2) if len(ends) else (0.01, 1.0)
    for height, (intervals, colour) in enumerate(kinds.values()):
        spans = [(max(low, left), min(high, right) - max(low, left)) for low, high in intervals]
        # The outline keeps an interval visible however narrow it is.
        ax.broken_barh(spans, (height - 0.2, 0.4), color=colour, linewidth=1.2)
        words = (
            ",  ".join(
                f"{low:.4g} to {high:.4g}" if high < np.inf else f"above {low:.4g}"
                for low, high in intervals[:4]
            )
            or "none"
        )
        words += f" and {len(intervals) - 4} more" if len(intervals) > 4 else ""
        ax.text(0.01, height + 0.25, words, transform=ax.get_yaxis_transform(), fontsize=9)
    if result.lambda_max > 0:
        ax.axvline(result.lambda_max, color="black", linewidth=0.8, linestyle=":", label="λ_max")
        canvas.legend_below(ax)
    ax.set_yticks(range(len(kinds)), list(kinds))
    ax.set(xscale="log", xlim=(left, right), ylim=(-0.5, len(kinds) - 0.4))
    ax.set(xlabel="λ", title="Recovery window")
    return ax


def validation(result: Any, ax: Any = None) -> Any:
    """The cross-validated error, from `cross_validate` or a fitted `BlockLassoCV`."""
    result, ax = getattr(result, "cv_result_", result), canvas.axes(ax)
    order = np.argsort(result.lams)
    lams, mean, error = result.lams[order], result.mean[order], result.standard_error[order]
    ax.fill_between(lams, mean - error, mean + error, color=canvas.BLUE, alpha=0.2, linewidth=0)
    ax.plot(lams, mean, ".-", color=canvas.BLUE, label="mean ± standard error")
    for name, lam, style in (("least", result.lam_min, "--"), ("one SE", result.lam_1se, ":")):
        chosen = ", chosen" if lam == result.lam else ""
        ax.axvline(
            lam, color="black", linestyle=style, linewidth=1, label=f"{name}: {lam:.3g}{chosen}"
        )
    _lambda_axis(ax, lams)
    ax.set(ylabel="held-out squared error", title="Cross-validation")
    canvas.legend_below(ax)
    return ax
