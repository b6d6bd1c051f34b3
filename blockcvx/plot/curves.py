"""Plots against λ: the path, the recovery window and the validation curve."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from blockcvx._utils.arrays import Floats
from blockcvx.errors import import_extra

from . import canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from blockcvx.certificate.window import Window
    from blockcvx.estimators import BlockLassoCV, CrossValidation
    from blockcvx.solvers.path import Path

NAMED = 8  # blocks of a path
MOST_INTERVALS = 4  # that are stated in words


def _lambda_axis(ax: "Axes", lams: Floats) -> None:
    """Make the x axis logarithmic, but linear near zero if λ = 0 is among `lams`."""
    positive = lams[lams > 0]
    if len(positive) == len(lams):
        ax.set_xscale("log")
        if lams.max() > 10 * lams.min():  # then minor labels would collide
            ax.tick_params(axis="x", which="minor", labelbottom=False)
    elif len(positive):
        ax.set_xscale("symlog", linthresh=positive.min())
    ax.set_xlabel("λ")


def path(solutions: "Path", ax: "Axes | None" = None) -> "Axes":
    """Draw the norm of every block that is ever non-zero. The largest are coloured and named.

    Args:
        solutions: from `solve_path`.
        ax: where to draw; by default in a new figure.

    Returns:
        The axes.

    Example:
        >>> import numpy as np
        >>> import blockcvx as bc
        >>> problem = bc.Problem(2 * np.eye(4), [6, 4, 1, 0])
        >>> bc.plot.path(bc.solve_path(problem, [4, 2.5, 1])).get_title()
        'Path: 2 of 4 blocks enter'
    """
    ax = canvas.axes(ax)
    order = np.argsort(solutions.lams)
    lams = solutions.lams[order]
    ever, norms = solutions.block_norms()
    norms = norms[order]
    blocks = np.argwhere(ever)
    ranked = np.argsort(-norms.sum(axis=0))
    rest = [np.column_stack([lams, norms[:, b]]) for b in ranked[NAMED:]]
    lines = import_extra("matplotlib.collections", "plot").LineCollection
    opacity = float(np.clip(30 / (len(rest) + 1), 0.1, 0.7))
    ax.add_collection(lines(rest, colors=canvas.GREY, linewidths=0.6, alpha=opacity))
    marker = "." if len(lams) < 10 else None
    named = [ax.plot(lams, norms[:, b], marker=marker)[0] for b in ranked[:NAMED]]
    if named:
        # The names are set afterwards, as a legend leaves out those that start with "_".
        legend = ax.legend(
            named, ["name"] * len(named), fontsize=8, frameon=False, loc="upper right"
        )
        for text, b in zip(legend.get_texts(), ranked, strict=False):
            text.set(text=canvas.label(solutions.problem.block_name(*blocks[b])), parse_math=False)
    _lambda_axis(ax, lams)
    ax.set(ylabel="block norm", title=f"Path: {ever.sum()} of {ever.size} blocks enter")
    return ax


def window(result: "Window", ax: "Axes | None" = None) -> "Axes":
    """Draw the intervals of λ in which the witness succeeds, and those of exact recovery.

    Args:
        result: from `recovery_window`.
        ax: where to draw; by default in a new figure.

    Returns:
        The axes.

    Example:
        >>> import numpy as np
        >>> import blockcvx as bc
        >>> problem = bc.Problem(2 * np.eye(4), [6, 4, 1, 0])
        >>> ax = bc.plot.window(bc.recovery_window(problem, support=[1, 1, 0, 0]))
        >>> [text.get_text() for text in ax.texts]
        ['0.5 to 2', 'above 0.5']
    """
    ax = canvas.axes(ax)
    kinds = {
        "exact recovery": (result.exact, canvas.GREEN),
        "success": (result.success, canvas.BLUE),
    }
    if result.undecided:
        kinds["undecided"] = (result.undecided, canvas.ORANGE)
    if result.exact_undecided and result.exact_undecided != result.undecided:
        kinds["recovery undecided"] = (result.exact_undecided, canvas.ORANGE)
    every_interval = [interval for intervals, _ in kinds.values() for interval in intervals]
    ends = np.append(result.lambda_max, every_interval)
    ends = ends[(ends > 0) & (ends < np.inf)]
    left, right = (ends.min() / 3, ends.max() * 2) if len(ends) else (0.01, 1.0)
    for height, (intervals, colour) in enumerate(kinds.values()):
        spans = [(max(low, left), min(high, right) - max(low, left)) for low, high in intervals]
        # The outline keeps an interval visible however narrow it is.
        ax.broken_barh(spans, (height - 0.2, 0.4), color=colour, linewidth=1.2)
        words = _in_words(intervals)
        ax.text(0.01, height + 0.25, words, transform=ax.get_yaxis_transform(), fontsize=9)
    if 0 < result.lambda_max < np.inf:
        ax.axvline(result.lambda_max, color="black", linewidth=0.8, linestyle=":", label="λ_max")
        canvas.legend_below(ax)
    ax.set_yticks(range(len(kinds)), list(kinds))
    ax.set(xscale="log", xlim=(left, right), ylim=(-0.5, len(kinds) - 0.4))
    ax.set(xlabel="λ", title="Recovery window")
    return ax


def _in_words(intervals: Sequence[tuple[float, float]]) -> str:
    """The first few intervals as text."""
    words = ",  ".join(
        f"{low:.4g} to {high:.4g}" if high < np.inf else f"above {low:.4g}"
        for low, high in intervals[:MOST_INTERVALS]
    )
    if len(intervals) > MOST_INTERVALS:
        words += f" and {len(intervals) - MOST_INTERVALS} more"
    return words or "none"


def validation(result: "CrossValidation | BlockLassoCV", ax: "Axes | None" = None) -> "Axes":
    """Draw the held-out error against λ, with the λ of each rule.

    Args:
        result: from `cross_validate`, or a fitted `BlockLassoCV`.
        ax: where to draw; by default in a new figure.

    Returns:
        The axes.

    Example:
        >>> import numpy as np
        >>> import blockcvx as bc
        >>> problem = bc.Problem(np.ones((10, 1)), np.full(10, 3.0))
        >>> ax = bc.plot.validation(bc.cross_validate(problem, lams=[4, 2, 1]))
        >>> ax.lines[0].get_xydata().round(6).tolist()
        [[1.0, 1.0], [2.0, 4.0], [4.0, 9.0]]
    """
    result = getattr(result, "cv_result_", result)
    ax = canvas.axes(ax)
    order = np.argsort(result.lams)
    lams = result.lams[order]
    mean = result.mean[order]
    error = result.standard_error[order]
    ax.fill_between(lams, mean - error, mean + error, color=canvas.BLUE, alpha=0.2, linewidth=0)
    ax.plot(lams, mean, ".-", color=canvas.BLUE, label="mean ± standard error")
    for name, lam, style in (("least", result.lam_min, "--"), ("one SE", result.lam_1se, ":")):
        chosen = ", chosen" if lam == result.lam else ""
        ax.axvline(
            lam, color="black", linestyle=style, linewidth=1, label=f"{name}: {lam:.3g}{chosen}"
        )
    _lambda_axis(ax, lams)
    ax.set(ylabel=f"held-out {result.measure}", title="Cross-validation")
    canvas.legend_below(ax)
    return ax
