"""Monte Carlo studies of recovery, and the experiments of the sources.

`runner` repeats any trial over a grid (`grids`), resumably (`checkpoint`), and `summaries` turns
trials into a table. On them `recovery` builds `monte_carlo`, with `generators` and `metrics`, and
`figures` builds the papers' experiments. `comparison` has `blockcvx.compare_penalties`.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
