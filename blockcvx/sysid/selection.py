"""Choose the blocks that drive a subsystem: the path proposes, and the extended BIC decides."""

import math

import numpy as np

from ..solving.backends import Settings, solve_sequence
from ..validation import Indices, Mask
from .refit import Refit
from .regression import Regression

# λ/λ_max. At λ_max itself a block is tied, so the path starts above it.
RATIOS = np.geomspace(1.2, 0.01, 12)
PATH_TOL = 1e-4  # the path only puts the blocks in order
TRIALS = 3  # additions tried before the search stops


class Criterion:
    """The extended BIC of a refit, corrected for few samples."""

    def __init__(self, regression: Regression, gamma: float) -> None:
        samples, self._responses = regression.samples, regression.Y.shape[1]
        self._widths = regression.widths
        self.samples = regression.free_samples - self._responses / 2
        # A false edge anywhere spoils the graph, so all subsystems' candidates are counted.
        candidates = samples.layout.n_subsystems * len(regression.axis)
        self.costs = self._widths * self._responses * math.log(samples.n_samples)
        self.costs += 2 * gamma * math.log(candidates)

    def fill(self, blocks: Indices) -> float:
        """The share of the samples that these blocks use up."""
        return self._widths[blocks].sum() / self.samples

    def price(self, blocks: Indices) -> float:
        if not len(blocks):
            return 0.0
        fill = self.fill(blocks)
        if fill > 1 - self._responses / self.samples:
            return math.inf
        # Chance explains 1/(1 − fill) times more with each further column; this is its mean.
        return self.costs[blocks].sum() * -math.log1p(-fill) / fill

    def __call__(self, refit: Refit) -> float:
        return self.samples * refit.log_volume + self.price(refit.blocks)


def select(regression: Regression, gamma: float) -> tuple[Mask, float]:
    """The chosen blocks, and the λ of the path whose support is nearest to them."""
    criterion = Criterion(regression, gamma)
    best, supports = _best_on_path(regression, criterion)
    best = _pruned(best, criterion)
    while (better := _exchanged(best, criterion)) is not None:
        best = better
    chosen = np.zeros(len(regression.axis), dtype=bool)
    chosen[best.blocks] = True
    return chosen, min(supports, key=lambda lam: len(supports[lam] ^ set(best.blocks)))


def _best_on_path(regression: Regression, criterion: Criterion) -> tuple[Refit, dict[float, set]]:
    """Refit on all blocks that have entered so far, after each λ that brings in more."""
    problem = regression.reduced_problem()
    lams = ((problem.lambda_max or 1.0) * RATIOS).tolist()
    path = solve_sequence(problem, lams, Settings.checked(problem, "auto", PATH_TOL))
    best = refit = Refit.empty(regression)
    supports = {}
    for lam, (outcome,) in zip(lams, path, strict=True):
        blocks = outcome.fit.blocks
        supports[lam] = set(blocks)
        if len(entering := np.setdiff1d(blocks, refit.blocks)):
            refit = refit.adding(entering)
            best = min(best, refit, key=criterion)
        # Below the correlation that noise has with a column, blocks enter by chance.
        noise = math.sqrt(np.square(best.residual).mean(axis=0).min() / criterion.samples)
        if lam < noise or criterion.fill(refit.blocks) > 0.5:
            break
    return best, supports


def _pruned(refit: Refit, criterion: Criterion) -> Refit:
    """Drop blocks, the least useful first, while the criterion falls."""
    while len(blocks := refit.blocks):
        prices = [criterion.price(np.delete(blocks, k)) for k in range(len(blocks))]
        changes = criterion.samples * refit.losses() + prices
        if changes.min() >= criterion.price(blocks):
            break
        refit = refit.dropping(int(changes.argmin()))
    return refit


def _exchanged(refit: Refit, criterion: Criterion) -> Refit | None:
    """A better refit, from adding one block and pruning again.

    This finds a weak edge that the shrinkage of strong ones hid from the path, and replaces a
    block that stood in for a similar one.
    """
    merits = criterion.samples * refit.gains() - criterion.costs
    merits[refit.blocks] = merits[refit.regression.widths == 0] = -np.inf
    for block in np.argsort(-merits, kind="stable")[:TRIALS]:
        if merits[block] > -np.inf:
            trial = _pruned(refit.adding(np.array([block])), criterion)
            if (
                set(trial.blocks) != set(refit.blocks)
                and criterion(trial) < criterion(refit) - 1e-6
            ):
                return trial
    return None
