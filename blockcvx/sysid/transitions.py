"""Trajectories, in the forms that users hold them, as pairs of consecutive samples."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import InputError, SizeLimitError
from ..labels import match
from ..validation import (
    Floats,
    as_matrix,
    as_real_array,
    column_names,
    require_finite,
    require_same_row_order,
)

MAX_VARIABLES = 20_000  # A and B are dense
Names = tuple[str, ...] | None


@dataclass(frozen=True, eq=False)
class Transitions:
    """A row for each step of each run: `before` holds x and then u, and `after` holds x⁺."""

    before: Floats
    after: Floats
    n_runs: int
    state_names: Names
    input_names: Names

    @property
    def n_states(self) -> int:
        return self.after.shape[1]

    @property
    def n_inputs(self) -> int:
        return self.before.shape[1] - self.n_states


def as_transitions(states: Any, inputs: Any) -> Transitions:
    runs = _as_runs("states", states)
    xs, state_names = _as_matrices(runs)
    for name, x in zip(runs, xs, strict=True):
        require_finite(name, x)
    us, input_names = [np.empty((len(x) - 1, 0)) for x in xs], None
    if inputs is not None:
        us, input_names = _inputs_of(runs, inputs)
    if (width := xs[0].shape[1] + us[0].shape[1]) > MAX_VARIABLES:
        raise SizeLimitError(
            f"{width:,} states and inputs are past the limit of {MAX_VARIABLES:,}: "
            "check that each row is one time step"
        )
    before = np.hstack([np.vstack([x[:-1] for x in xs]), np.vstack(us)])
    if not len(before):
        raise InputError("states has no two consecutive samples: pass a row for each time step")
    return Transitions(before, np.vstack([x[1:] for x in xs]), len(xs), state_names, input_names)


def _inputs_of(runs: dict[str, Any], inputs: Any) -> tuple[list[Floats], Names]:
    given = _as_runs("inputs", inputs, len(runs))
    if len(given) != len(runs):
        raise InputError(
            f"states holds {len(runs)} trajectories and inputs {len(given)}: pass one for each"
        )
    if hasattr(inputs, "iloc") and len(runs) > 1 and not _same_labels(runs, given):
        raise InputError("the runs of states and inputs differ in name or order: use one index")
    us, names = _as_matrices(given)
    for k, ((name, u), x) in enumerate(zip(given.items(), runs.values(), strict=True)):
        if len(u) not in (len(x), len(x) - 1):
            raise InputError(
                f"{name} has {len(u)} rows for {len(x)} rows of states: pass {len(x) - 1}, "
                f"or {len(x)} of which the last is not used"
            )
        require_same_row_order(name, u, x)
        us[k] = us[k][: len(x) - 1]
        require_finite(name, us[k])
    return us, names


def _same_labels(states: dict[str, Any], inputs: dict[str, Any]) -> bool:
    labels = [[name.partition(".loc")[2] for name in runs] for runs in (states, inputs)]
    return not all(map(any, labels)) or labels[0] == labels[1]


def _as_runs(name: str, value: Any, expected: int = 1) -> dict[str, Any]:
    """Each trajectory, under the name that a message calls it by."""
    if hasattr(value, "iloc"):
        if (levels := value.index.nlevels) == 1:
            return {name: value}
        outer = list(range(levels - 1))
        groups = value.groupby(level=outer if levels > 2 else 0, sort=False, dropna=False)
        return {f"{name}.loc[{label!r}]": run.droplevel(outer) for label, run in groups}
    if isinstance(value, list | tuple) and len(value):
        first = value[0]
        depth = 1 + (first.ndim if hasattr(first, "ndim") else as_real_array(name, first).ndim)
    else:
        value = as_real_array(name, value)
        depth = value.ndim
    if not 1 <= depth <= 3 or not len(value):
        raise InputError(
            f"{name} is empty or has {depth} dimensions: pass steps × {name}, or a list of those"
        )
    # Several runs of a single input may come as vectors.
    if depth == 3 or (depth == 2 and len(value) == expected > 1):
        return {f"{name}[{k}]": run for k, run in enumerate(value)}
    return {name: value}


def _as_matrices(runs: dict[str, Any]) -> tuple[list[Floats], Names]:
    """The runs with their columns in one order, and the names of those."""
    matrices: list[Floats] = []
    first, names = next(iter(runs)), None
    for name, run in runs.items():
        _require_time_order(name, run)
        array = as_real_array(name, run)
        matrix = array[:, None] if array.ndim == 1 else array
        if matrix.ndim != 2 or name.startswith("states"):
            matrix = as_matrix(name, matrix)
        if matrices and matrix.shape[1] != matrices[0].shape[1]:
            raise InputError(
                f"{name} has {matrix.shape[1]} columns and {first} has {matrices[0].shape[1]}: "
                "pass a row for each time step, with the same columns in every run"
            )
        if (own := column_names(run)) and names:
            what = f"the columns of {name} differ from those before"
            remedy = "give every run the same columns"
            matrix = matrix[:, match(own, names, what=what, remedy=remedy)]
        names = names or own
        matrices.append(matrix)
    return matrices, names


def _require_time_order(name: str, run: Any) -> None:
    if not hasattr(run, "iloc"):
        return
    index = run.index
    if not index.is_unique or (index.dtype.kind in "iufMm" and not index.is_monotonic_increasing):
        raise InputError(
            f"the index of {name} repeats or goes back, as when runs are stacked: pass a list "
            "of runs, each in the order of time, or index the rows by (run, time)"
        )
