"""Small lassos in which a variable's correlation with Y misleads about its part in the solution."""

import numpy as np

from blockcvx.testing.planted.paths import SmallLasso

CHAIN = 12

# The second variable is uncorrelated with Y, and enters at λ = 4/9 to cancel a part of the first.
SUPPRESSOR = SmallLasso(np.array([[1, -0.8], [-0.8, 1]]), np.array([1.0, 0.0]), {0.2: (1, 1)})

# The strong rule assumes that no correlation with the residual moves faster than λ. The third
# variable's is 2.925 − 3λ, so the rule discards it from λ_max to 0.6, and from 0.8 to 0.7.
STRONG_RULE = SmallLasso(
    np.array([[1, -0.8, -0.3], [-0.8, 1, -0.3], [-0.3, -0.3, 1]]),
    np.array([1, 0.95, 0]),
    {1.1: (0, 0, 0), 0.9: (1, 1, 0), 0.8: (1, 1, 0), 0.7: (1, 1, 1), 0.6: (1, 1, 1)},
)

# Each variable is uncorrelated with the residual until the one before it has entered. All have
# entered below λ = 2/(n(n + 1)).
LATE_ENTRY = SmallLasso(
    np.eye(CHAIN) - (np.eye(CHAIN, k=1) + np.eye(CHAIN, k=-1)) / 2,
    np.eye(CHAIN)[0],
    {0.008: (1,) * CHAIN},
)

# The third variable stands in for the other two. It enters first, leaves at λ = 0.3, and comes
# back with the other sign at λ = 3/110.
LEAVING = SmallLasso(
    np.array([[1, 0, 0.6], [0, 1, 0.6], [0.6, 0.6, 1]]),
    np.array([1, 0.95, 1.11]),
    {
        1.2: (0, 0, 0),
        1.0: (0, 0, 1),
        0.8: (1, 0, 1),
        0.5: (1, 1, 1),
        0.15: (1, 1, 0),
        0.01: (1, 1, -1),
    },
)

# Each case's lasso, and its λ or, for a path, all of them.
COUPLED: dict[str, tuple[SmallLasso, list[float]]] = {
    "suppressor": (SUPPRESSOR, [0.2]),
    "strong_rule": (STRONG_RULE, [0.6]),
    "late_entry": (LATE_ENTRY, [0.008]),
    "leaving": (LEAVING, [0.15]),
    "path_strong_rule": (STRONG_RULE, list(STRONG_RULE.signs)),
    "path_leaving": (LEAVING, list(LEAVING.signs)),
}
