"""Every use of scikit-learn's private or experimental interface.

- Private: the name of the module that fits and scores the folds of a search.
- Experimental: metadata routing, and the class attribute that declares a method's requests.
"""

import sys
import traceback
from collections.abc import Mapping
from typing import ClassVar

from sklearn import get_config
from sklearn.utils import metadata_routing

FOLD_MODULE = "sklearn.model_selection._validation"


def is_fold_of_a_search() -> bool:
    """Whether the caller runs inside `GridSearchCV`, `cross_val_score` or the like."""
    frames = traceback.walk_stack(sys._getframe())
    return any(frame.f_globals.get("__name__") == FOLD_MODULE for frame, _ in frames)


def is_routing_enabled() -> bool:
    """Whether the user has turned metadata routing on."""
    return get_config()["enable_metadata_routing"]


class SplitterRoutingMixin:
    """Metadata routing for an estimator whose `fit` splits the rows with its `cv`."""

    cv: object

    # It is the splitter that asks for `groups`.
    __metadata_request__fit: ClassVar = {"groups": metadata_routing.UNUSED}

    def get_metadata_routing(self) -> metadata_routing.MetadataRouter:
        """`fit` takes `sample_weight` itself, and passes on what the splitter requests."""
        router = metadata_routing.MetadataRouter(owner=type(self).__name__).add_self_request(self)
        if hasattr(self.cv, "split"):
            mapping = metadata_routing.MethodMapping().add(caller="fit", callee="split")
            router.add(splitter=self.cv, method_mapping=mapping)
        return router

    def _route_to_splitter(self, metadata: Mapping[str, object]) -> Mapping[str, object]:
        """What the splitter requests of `fit`'s metadata. Metadata that nobody requests raises."""
        given = {name: value for name, value in metadata.items() if value is not None}
        routed = metadata_routing.process_routing(self, "fit", **given)
        return routed["splitter"]["split"] if hasattr(self.cv, "split") else {}
