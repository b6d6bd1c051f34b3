"""`identify`."""

from typing import Any

import numpy as np

from ..errors import InputError
from ..penalties import LInf, Penalty
from ..progress import track
from ..solving import solve
from ..validation import Floats, Mask, as_number, read_only
from .layout import Layout, as_layout
from .regression import Regression, Samples
from .result import Identification
from .selection import select
from .transitions import as_transitions


def identify(
    states: Any,
    inputs: Any = None,
    state_sizes: Any = None,
    input_sizes: Any = None,
    lam: float | None = None,
    *,
    state_groups: Any = None,
    input_groups: Any = None,
    penalty: Penalty | None = None,
    gamma: float = 1.0,
) -> Identification:
    """Estimate A, B and the graph of x⁺ = Ax + Bu + offset + w from trajectories.

    A subsystem's own blocks are unpenalised, no pair of samples spans two trajectories, and the
    graph does not depend on the units or the offset of any state or input.

    Args:
        states: one trajectory, an array or DataFrame with a row for each of T time steps; or
            several, as a list, a 3-D array or a DataFrame indexed by (run, time).
        inputs: likewise, with T − 1 rows for a trajectory of T, or T of which the last is unused.
        state_sizes: the number of states of each subsystem, or one number for all. The default
            is 1.
        input_sizes: the sizes of the groups of inputs. With as many groups as subsystems, group i
            is subsystem i's own, and may be empty. Otherwise, and by default, no input is.
        lam: by default the blocks are selected by the extended BIC and refitted by least squares.
            Given λ, the result is the penalised fit itself. λ is on the scale of a correlation:
            0 is least squares, and from 1 on only the own blocks remain.
        state_groups: in place of `state_sizes`, the name of each state's subsystem.
        input_groups: in place of `input_sizes`, a label for each input. The name of a subsystem
            makes the input its own.
        penalty: the norm of a block, `LInf()` by default.
        gamma: the weight of the extended BIC's second term; 0 is the plain BIC, with more edges.
    """
    lam = None if lam is None else as_number("lam", lam)
    gamma = as_number("gamma", gamma)
    if not isinstance(penalty := LInf() if penalty is None else penalty, Penalty):
        raise InputError(f"penalty is {penalty!r}: pass a penalty object such as LInf()")
    penalty.require_norm("identify")
    data = as_transitions(states, inputs)
    layout = as_layout(data, state_sizes, input_sizes, state_groups, input_groups)
    _require_enough(len(data.before), layout, selecting=lam is None)
    samples = Samples(data, layout, penalty)

    count, n = layout.n_subsystems, data.n_states
    coefficients = np.zeros((n, samples.n_predictors))
    support, undetermined = np.zeros((2, count, len(layout.axis)), dtype=bool)
    lams, converged = np.zeros(count), True
    for i in track(range(count), "Identifying", count):
        regression = Regression(samples, i)
        rows, lams[i], solved = _fit(regression, lam, gamma)
        coefficients[regression.states] = rows
        support[i] = layout.axis.nonzero(rows.T)
        undetermined[i] = regression.undetermined(support[i])
        converged &= solved
    offset = samples.mean[-n:] - coefficients @ samples.mean[:-n]
    residual = data.after - data.before @ coefficients.T - offset
    return Identification(
        A=coefficients[:, :n].copy(),
        B=coefficients[:, n:].copy(),
        offset=offset,
        graph=support[:, :count].copy(),
        input_graph=layout.input_graph(support),
        undetermined=undetermined[:, :count].copy(),
        noise=np.sqrt(np.square(residual).mean(axis=0)),
        lams=lams,
        refitted=lam is None,
        converged=converged,
        names=layout.names,
        input_group_names=layout.input_names,
        state_names=data.state_names,
        input_names=data.input_names,
        n_samples=samples.n_samples,
        n_runs=data.n_runs,
        _samples=samples,
        _support=read_only(support),
    )


def _fit(regression: Regression, lam: float | None, gamma: float) -> tuple[Floats, float, bool]:
    """One subsystem's rows of [A B], its λ, and whether the solver converged."""
    blocks: Mask = np.zeros(len(regression.axis), dtype=bool)
    if regression.is_settled:
        return regression.refitted(blocks), 1.0 if lam is None else lam, True
    if lam is None:
        blocks, lam = select(regression, gamma)
        return regression.refitted(blocks), lam, True
    if lam == 0:
        return regression.refitted(~blocks), lam, True
    solution = solve(regression.reduced_problem(), lam)
    return regression.completed(solution.theta), lam, solution.converged


def _require_enough(n_samples: int, layout: Layout, selecting: bool) -> None:
    """The offset and the own blocks come first; testing an edge takes samples beyond those."""
    sizes, owned = layout.axis.sizes, layout.owners >= 0
    needed = 1 + np.bincount(layout.owners[owned], sizes[owned])
    if selecting and len(sizes) > 1:
        needed += 2 * sizes[: layout.n_subsystems] + sizes.max()
    if n_samples < needed.max():
        raise InputError(
            f"states has {n_samples} pairs of consecutive samples, and subsystems of these sizes "
            f"need at least {needed.max():.0f}: pass more, with a row for each time step"
        )
