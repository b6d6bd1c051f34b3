"""Block-regularised multivariate regression with primal-dual-witness certificates."""

import lazy_loader

__version__ = "0.2.0"
__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
# A star import must work without the extras, and leave a user's `certificate` alone.
_NOT_STARRED = ("BlockLasso", "plot", "certificate", "errors")
__all__ = [name for name in _names if not name.startswith(_NOT_STARRED)]
