"""Which states and inputs make up each subsystem."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from blockcvx._utils.arrays import Indices, Mask
from blockcvx._utils.validation import as_count, as_real_array
from blockcvx.core.partition import Axis, Partition
from blockcvx.errors import InputError

from .transitions import Names, Transitions

Sizes = ArrayLike | None  # of consecutive groups, or one size for all
Groups = Iterable[Hashable] | None  # a label for each column, as a list or by name


@dataclass(frozen=True, eq=False)
class Layout:
    """The blocks of [x, u]: the subsystems, and then the groups of inputs that are not empty.

    `owners` gives the subsystem that each block belongs to, or -1. `filled` marks the groups of
    inputs that have a block.
    """

    axis: Axis
    owners: Indices
    filled: Mask
    names: Names
    input_names: Names

    @property
    def n_subsystems(self) -> int:
        return len(self.axis) - int(self.filled.sum())

    def lagged_axis(self, lags: int) -> Axis:
        """The blocks of the columns of `Transitions.lagged`: each holds all lags of its members."""
        return Axis.of_owners(np.tile(self.axis.owner, lags), self.axis.labels)

    def samples_needed(self, lags: int, *, selecting: bool = True) -> int:
        """The fewest samples that fit the offset and the own blocks, and test an edge too."""
        sizes = self.axis.sizes
        owned = self.owners >= 0
        needed = 1 + lags * np.bincount(self.owners[owned], sizes[owned])
        if selecting and len(sizes) > 1:
            needed += 2 * sizes[: self.n_subsystems] + lags * sizes.max()
        return int(needed.max())

    def input_graph(self, support: Mask) -> Mask:
        """The inputs' part of the subsystems' supports, with a column for empty groups too."""
        graph = np.zeros((len(support), len(self.filled)), dtype=bool)
        graph[:, self.filled] = support[:, self.n_subsystems :]
        return graph


def as_layout(
    data: Transitions,
    state_sizes: Sizes,
    input_sizes: Sizes,
    state_groups: Groups,
    input_groups: Groups,
) -> Layout:
    """The blocks that these arguments of `identify` describe."""
    states, _ = _as_axis("state", data.n_states, data.state_names, state_sizes, state_groups)
    names = states.names(data.state_names) if states.labels or data.state_names else None
    inputs, filled = _as_axis("input", data.n_inputs, data.input_names, input_sizes, input_groups)
    owners = np.full(len(inputs), -1)
    if inputs.labels is not None:
        numbers = {name: i for i, name in enumerate(names or states.names(None))}
        owners[:] = [numbers.get(str(label), -1) for label in inputs.labels]
    elif input_sizes is not None and len(filled) == len(states):
        owners = np.flatnonzero(filled)

    shown = inputs.names(data.input_names)
    input_names = None
    if inputs.labels or data.input_names:
        remaining = iter(shown)
        input_names = tuple(next(remaining) if used else "" for used in filled)
    else:
        shown = tuple(map(str, np.flatnonzero(filled)))
    labels = (*(names or states.names(None)), *(f"input {name}" for name in shown))
    axis = Axis.of_owners(np.concatenate([states.owner, len(states) + inputs.owner]), labels)
    return Layout(
        axis, np.concatenate([np.arange(len(states)), owners]), filled, names, input_names
    )


def _as_axis(
    kind: str, width: int, names: Names, sizes: Sizes, groups: Groups
) -> tuple[Axis, Mask]:
    """The groups that are not empty, and which those are. Only groups of inputs may be."""
    least = 1 if kind == "state" else 0
    if groups is not None:
        if sizes is not None:
            raise InputError(f"{kind}_sizes and {kind}_groups are both given: pass one")
        axis = Partition.from_labels(groups).row_axis.for_members(f"{kind}_groups", names)
        if axis.length != width:
            raise InputError(
                f"{kind}_groups has {axis.length} labels: pass one for each of {width} {kind}s"
            )
        return axis, np.ones(len(axis), dtype=bool)
    name = f"{kind}_sizes"
    if sizes is None or np.isscalar(sizes):
        size = 1 if sizes is None else as_count(name, sizes)
        counts = np.full(-(-width // size), float(size))
    else:
        counts = as_real_array(name, sizes)
    if counts.ndim != 1 or not ((counts >= least) & (counts == np.floor(counts))).all():
        raise InputError(f"{name} is {sizes!r}: pass whole numbers of at least {least}")
    if counts.sum() != width:
        raise InputError(
            f"{name} adds up to {counts.sum():g}, but {kind}s has {width} columns: make the sizes "
            "add up, and pass a row for each time step"
        )
    return Axis(counts[counts > 0].astype(np.intp)), counts > 0
