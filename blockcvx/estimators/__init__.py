"""From a problem to a fitted model: cross-validation, the refit and scikit-learn's interface."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
