"""A penalty with a ridge term, taken apart."""

from blockcvx._utils.arrays import Floats
from blockcvx.penalties import Penalty
from blockcvx.penalties.base import block_dot


def norm_part(penalty: Penalty, stack: Floats) -> Floats:
    """Each block's penalty less any ridge term: the norm of which `dual_norm` is the dual."""
    values = penalty.value(stack)
    return values - penalty.ridge / 2 * block_dot(stack, stack) if penalty.ridge else values
