"""Whether an expression ignores the order of a block's rows and that of its columns.

The tree must show it, as trials at sample blocks would miss a term like max(‖B‖, 2·|B₁₁|). A node
passes if reordering the block only reorders the node's own entries, and its layout says how: it is
the last node that arranged them. Nodes of one layout can be combined entry by entry.
"""

from typing import Any

import cvxpy as cp
import numpy as np

from blockcvx._utils.arrays import as_dense

from . import _compat


class _UnknownError(Exception):
    """The rules here do not show that the order is ignored."""


def ignores_order(expression: cp.Expression, block: cp.Variable) -> bool:
    """For a scalar function of `block`. False may be only for want of a rule."""
    try:
        return _layout(expression, block) is None
    except _UnknownError:
        return False


def _layout(node: Any, block: cp.Variable) -> object:
    """None if the node's entries are all equal, and the same for any order of the block."""
    if node is block:
        return block
    if not node.variables() and isinstance(node, cp.Expression):
        if np.unique(as_dense(node.value)).size == 1:
            return None
        raise _UnknownError
    arguments = _compat.arguments_of(node)
    varying = [(layout, a) for a in arguments if (layout := _layout(a, block)) is not None]
    if isinstance(node, cp.transforms.indicator):
        return None
    is_entrywise = _compat.is_entrywise(node)
    if not varying:
        if is_entrywise or (_compat.numeric_function(node) and node.size == 1):
            return None
        raise _UnknownError
    layout = varying[0][0]
    if is_entrywise and all(other is layout and a.shape == node.shape for other, a in varying):
        return layout
    if len(varying) == 1:
        if _compat.only_rearranges(node):
            return node
        if _compat.is_symmetric_reduction(node) and (node.size == 1 or layout is block):
            return None if node.size == 1 else node
        if isinstance(node, cp.normNuc | cp.sigma_max) and layout is block:
            return None
    raise _UnknownError
