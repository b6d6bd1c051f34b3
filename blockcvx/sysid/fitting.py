"""SubsystemFit every subsystem, each with the number of lags that suits it."""

from dataclasses import dataclass

import numpy as np

from blockcvx._utils.arrays import Floats, Mask
from blockcvx._utils.progress import Progress
from blockcvx.solvers import solve

from .lags import LagSearch, Terms
from .regression import Regression, Regressions
from .selection import select


@dataclass(frozen=True, eq=False)
class SubsystemFit:
    """The fit of one subsystem.

    Attributes:
        lags: how many past steps it uses.
        coefficients: a row for each of its states; the columns are those of `Transitions.lagged`.
        offset: one for each of its states.
        residual: a column for each of its states, and a row for each of `Transitions.values`.
            The rows whose past is too short are zero.
        support, undetermined: the blocks that are not zero, and those that the data cannot test.
        lam: the λ that was given, or the one whose support is nearest to the selected one.
        converged: whether the solver met its tolerance.
    """

    lags: int
    coefficients: Floats
    offset: Floats
    residual: Floats
    support: Mask
    undetermined: Mask
    lam: float
    converged: bool

    @property
    def terms(self) -> Terms:
        return Terms(self.lags, self.support)


def fit_with_lags(
    regressions: Regressions, lags: list[int], lam: float | None, gamma: float
) -> list[SubsystemFit]:
    """Each subsystem's fit, with the number of lags that is given for it."""
    fits = {}
    with Progress("Identifying", len(lags)) as progress:
        for subsystem in sorted(range(len(lags)), key=lags.__getitem__):
            fits[subsystem] = _fit(regressions.of(subsystem, lags[subsystem]), lam, gamma)
            progress.advance()
    return [fits[subsystem] for subsystem in range(len(lags))]


def fit_choosing_lags(regressions: Regressions, gamma: float) -> list[SubsystemFit]:
    """Each subsystem's selected fit: from one lag, move to other numbers while they are better."""
    search = LagSearch(regressions.data, regressions.layout, gamma)
    count = regressions.layout.n_subsystems
    best: dict[int, SubsystemFit] = {}
    tried: list[set[int]] = [set() for _ in range(count)]
    pending = dict.fromkeys(range(count), 1)
    with Progress("Identifying", count) as progress:
        while pending:
            # Subsystems with the same lags share their samples, so they are taken together.
            subsystem = min(pending, key=pending.__getitem__)
            fit = _fit(regressions.of(subsystem, pending.pop(subsystem)), None, gamma)
            tried[subsystem].add(fit.lags)
            if subsystem in best and not search.is_better(
                subsystem, best[subsystem].terms, fit.terms
            ):
                fit = best[subsystem]
            best[subsystem] = fit
            if lags := search.suggestion(subsystem, fit.terms, fit.residual, tried[subsystem]):
                pending[subsystem] = lags
            else:
                progress.advance()
    return [best[subsystem] for subsystem in range(count)]


def _fit(regression: Regression, lam: float | None, gamma: float) -> SubsystemFit:
    coefficients, lam, converged = _coefficients(regression, lam, gamma)
    samples = regression.samples
    support = regression.axis.nonzero(coefficients.T)
    return SubsystemFit(
        lags=samples.lags,
        coefficients=coefficients,
        offset=samples.offset(regression.states, coefficients),
        residual=samples.residual(regression.states, coefficients),
        support=support,
        undetermined=regression.undetermined(support),
        lam=lam,
        converged=converged,
    )


def _coefficients(
    regression: Regression, lam: float | None, gamma: float
) -> tuple[Floats, float, bool]:
    """One subsystem's coefficients, its λ, and whether the solver converged."""
    blocks: Mask = np.zeros(len(regression.axis), dtype=bool)
    if regression.is_trivial:
        return regression.refitted(blocks), 1.0 if lam is None else lam, True
    if lam is None:
        blocks, lam = select(regression, gamma)
        return regression.refitted(blocks), lam, True
    if lam == 0:
        return regression.refitted(~blocks), lam, True
    solution = solve(regression.projected_problem(), lam)
    return regression.completed(solution.theta), lam, solution.converged
