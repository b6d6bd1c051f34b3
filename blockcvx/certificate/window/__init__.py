"""The intervals of λ in which the witness succeeds for a support.

`search` fills in a `WindowState` by one of two searches, and makes a `Window` of it:

- `path_search`, for `LInf` and `L1`. `restricted` and `subproblems` reduce a block column to ℓ∞
  problems, and `homotopy` follows each from one `pattern` to the next. On every piece of the path,
  `subproblems` tests the inactive blocks and `zero_intervals` the active ones.
- `grid_search`, for any penalty, which calls `certify` on a grid of λ.

Both only compute. On request, `proving` narrows the intervals until knots prove them.
"""

from .result import Window
from .search import recovery_window

__all__ = ["Window", "recovery_window"]
