"""Networks with a known graph, to simulate and to score an estimate against."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from blockcvx._utils.arrays import Floats, Mask
from blockcvx._utils.validation import as_count, as_number, as_real_array, require_finite
from blockcvx.core.partition import Partition
from blockcvx.errors import InputError

Seed = int | np.random.SeedSequence | np.random.Generator | None


@dataclass(frozen=True, eq=False)
class System:
    """A linear system x⁺ = Ax + Bu + w that is made of subsystems.

    Attributes:
        A, B: n×n and n×m.
        state_sizes, input_sizes: the numbers of states and of inputs of each subsystem.

    Example:
        >>> import numpy as np
        >>> from blockcvx.sysid import System
        >>> system = System(np.array([[0.5, 0], [1, 0.5]]), np.eye(2, 1), (1, 1), (1, 0))
        >>> system.graph.tolist()
        [[True, False], [True, True]]
        >>> states, inputs = system.simulate(runs=3, steps=10, seed=0)
        >>> states.shape, inputs.shape
        ((3, 11, 2), (3, 10, 1))
    """

    A: Floats
    B: Floats
    state_sizes: tuple[int, ...]
    input_sizes: tuple[int, ...]

    @property
    def graph(self) -> Mask:
        """`graph[i, j]` says that subsystem j drives i."""
        return Partition(self.state_sizes, self.state_sizes).support_of(self.A)

    def simulate(
        self, runs: int, steps: int, *, noise: float = 0.001, seed: Seed = None
    ) -> tuple[Floats, Floats]:
        """Trajectories whose first states and whose inputs are standard normal.

        Args:
            runs, steps: how many trajectories, and how many steps each takes.
            noise: the standard deviation of w, which is normal.
            seed: for `numpy.random.default_rng`.

        Returns:
            The states, runs × (steps + 1) × n, and the inputs, runs × steps × m.
        """
        rng = np.random.default_rng(seed)
        n, m = self.B.shape
        states = rng.standard_normal((as_count("runs", runs), as_count("steps", steps) + 1, n))
        inputs = rng.standard_normal((runs, steps, m))
        states[:, 1:] = as_number("noise", noise) * states[:, 1:] + inputs @ self.B.T
        for t in range(steps):
            states[:, t + 1] += states[:, t] @ self.A.T
        return states, inputs


def swing_network(
    lines: ArrayLike, susceptances: ArrayLike = 1.0, *, damping: float = 2.0, step: float = 0.02
) -> System:
    """Linearised swing dynamics with unit inertia: an angle, a frequency and an input per bus.

    Args:
        lines: pairs of buses, numbered from 0. Parallel lines add up.
        susceptances: one per line, the reciprocal of its reactance.
        damping: the force against a unit of frequency.
        step: the time from one sample to the next.

    Returns:
        A system with a subsystem for each bus.

    Example:
        >>> from blockcvx.sysid import swing_network
        >>> swing_network([(0, 1), (1, 2)], susceptances=[10, 5]).graph.astype(int).tolist()
        [[1, 1, 0], [1, 1, 1], [0, 1, 1]]
    """
    return _second_order(_laplacian("lines", lines, susceptances), damping, step)


def mass_spring_chain(
    n_masses: int, *, stiffness: float = 1.0, damping: float = 0.5, step: float = 0.2
) -> System:
    """Unit masses in a row between two walls: a position, a velocity and a force for each.

    Args:
        n_masses: how many masses.
        stiffness: of each spring.
        damping: the force against a unit of velocity.
        step: the time from one sample to the next.

    Returns:
        A system with a subsystem for each mass.

    Example:
        >>> from blockcvx.sysid import mass_spring_chain
        >>> mass_spring_chain(1, stiffness=1, damping=0, step=0.5).A.tolist()
        [[0.5, 0.5], [-1.0, 1.0]]
    """
    n = as_count("n_masses", n_masses)
    springs = 2 * np.eye(n) - np.eye(n, k=1) - np.eye(n, k=-1)
    return _second_order(as_number("stiffness", stiffness) * springs, damping, step)


def consensus_network(edges: ArrayLike, weights: ArrayLike = 1.0) -> System:
    """Agents with one state and no input, each moving towards its neighbours.

    A = I − L/(1 + the largest degree), for the Laplacian L of the undirected `edges`.

    Args:
        edges: pairs of agents, numbered from 0.
        weights: one for each edge, or one for all.

    Returns:
        A system with a subsystem for each agent.

    Example:
        >>> from blockcvx.sysid import consensus_network
        >>> consensus_network([(0, 1)], weights=3).A.tolist()
        [[0.25, 0.75], [0.75, 0.25]]
    """
    laplacian = _laplacian("edges", edges, weights)
    n = len(laplacian)
    return System(
        np.eye(n) - laplacian / (1 + laplacian.max()), np.empty((n, 0)), (1,) * n, (0,) * n
    )


def uneven_ring(
    state_sizes: Sequence[int], input_sizes: Sequence[int] | None = None, *, seed: Seed = None
) -> System:
    """A ring with random blocks, in which each subsystem drives the next; spectral radius 0.9.

    Args:
        state_sizes: the number of states of each subsystem.
        input_sizes: the number of inputs of each, by default one.
        seed: for `numpy.random.default_rng`.

    Returns:
        A system in which each input acts on its own subsystem alone.

    Example:
        >>> from blockcvx.sysid import uneven_ring
        >>> ring = uneven_ring([1, 3, 2], seed=0)
        >>> ring.A.shape, ring.graph.astype(int).tolist()
        ((6, 6), [[1, 0, 1], [1, 1, 0], [0, 1, 1]])
    """
    rng = np.random.default_rng(seed)
    axis = Partition(state_sizes).row_axis
    given = [1] * len(axis) if input_sizes is None else input_sizes
    counts = tuple(as_count("input_sizes", size, least=0) for size in given)
    if len(counts) != len(axis):
        raise InputError(f"input_sizes has {len(counts)} sizes: pass {len(axis)}")

    def entries(pattern: Mask) -> Floats:
        return pattern * rng.uniform(0.5, 1, pattern.shape) * rng.choice([-1, 1], pattern.shape)

    owner = axis.owner[:, None]
    A = entries((owner - axis.owner) % len(axis) <= 1) / np.sqrt(axis.sizes[axis.owner])
    B = entries(owner == np.arange(len(axis)).repeat(counts))
    A *= 0.9 / np.abs(np.linalg.eigvals(A)).max()
    return System(A, B, tuple(axis.sizes.tolist()), counts)


def precision_recall(graph: ArrayLike, truth: ArrayLike) -> tuple[float, float]:
    """Score an estimated graph against the true one. The diagonal does not count.

    Args:
        graph, truth: square matrices of one size, in which what is not zero is an edge.

    Returns:
        The share of `graph`'s edges that are true, and the share of the true ones that it has. A
        share of no edges is 1.

    Example:
        >>> from blockcvx.sysid import precision_recall
        >>> precision_recall([[1, 1], [1, 1]], truth=[[1, 0], [1, 1]])
        (0.5, 1.0)
    """
    found = as_real_array("graph", graph) != 0
    true = as_real_array("truth", truth) != 0
    if found.ndim != 2 or not found.shape == found.shape[::-1] == true.shape:
        raise InputError(
            f"graph has shape {found.shape} and truth {true.shape}: pass two equal square matrices"
        )
    between = ~np.eye(len(true), dtype=bool)
    found = found[between]
    true = true[between]
    return (
        float(true[found].mean()) if found.any() else 1.0,
        float(found[true].mean()) if true.any() else 1.0,
    )


def _laplacian(name: str, edges: ArrayLike, weights: ArrayLike) -> Floats:
    pairs = as_real_array(name, edges)
    weights = as_real_array("the weights", weights)
    require_finite(name, pairs)
    if pairs.shape[1:] != (2,) or not len(pairs) or (pairs != np.abs(pairs.round())).any():
        raise InputError(f"{name} has shape {pairs.shape}: pass pairs of whole numbers from 0")
    if weights.shape not in ((), (len(pairs),)) or not np.isfinite(weights).all():
        raise InputError(f"{name} has {len(pairs)} pairs: pass one finite weight, or one for each")
    adjacency = np.zeros((int(pairs.max()) + 1,) * 2)
    np.add.at(adjacency, tuple(pairs.astype(np.intp).T), weights)
    adjacency += adjacency.T
    return np.diag(adjacency.sum(axis=1)) - adjacency


def _second_order(stiffness: Floats, damping: float, step: float) -> System:
    """Positions and velocities under these forces, discretised by semi-implicit Euler.

    Forward Euler diverges, and the exact discretisation is dense.
    """
    n = len(stiffness)
    h = as_number("step", step, positive=True)
    kept = 1 - h * as_number("damping", damping)
    A = np.kron(np.eye(n), [[1, h * kept], [0, kept]]) - np.kron(stiffness, [[h * h, 0], [h, 0]])
    B = np.kron(np.eye(n), [[h * h], [h]]).astype(float)
    return System(A, B, (2,) * n, (1,) * n)
