"""Choose the blocks that drive a subsystem: the path proposes, and the extended BIC decides."""

import math

import numpy as np

from blockcvx._utils.arrays import Indices, Mask
from blockcvx.solvers.backends import Settings, solve_sequence

from .layout import Layout
from .refit import Refit
from .regression import Regression

# λ/λ_max. At λ_max itself a block is tied, so the path starts above it.
RATIOS = np.geomspace(1.2, 0.01, 12)
PATH_TOL = 1e-4  # the path only puts the blocks in order
TRIALS = 3  # single additions tried before the search stops
ROUNDING, CAUTION = 1e-4, 5  # a residual this small, and what it multiplies the costs by
WIDEST = 150  # columns, beyond which no more blocks are added on trial

Supports = dict[float, set[int]]


def block_cost(layout: Layout, gamma: float) -> float:
    """The extended BIC's second term, for one block."""
    # A false edge anywhere spoils the graph, so all subsystems' candidates are counted.
    return 2 * gamma * math.log(layout.n_subsystems * len(layout.axis))


def few_samples_factor(fill: float) -> float:
    """What multiplies the costs of a fit that uses up this share of the samples."""
    # Chance explains 1/(1 − fill) times more with each further column; this is its mean.
    return -math.log1p(-fill) / fill


class Criterion:
    """The extended BIC of a refit, corrected for few samples."""

    def __init__(self, regression: Regression, gamma: float) -> None:
        samples, self._responses = regression.samples, regression.Y.shape[1]
        self._widths = regression.widths
        self.samples = regression.free_samples - self._responses / 2
        self.costs = self._widths * self._responses * math.log(samples.n_samples)
        self.costs += block_cost(samples.layout, gamma)

    def fill(self, blocks: Indices) -> float:
        """The share of the samples that these blocks use up."""
        return self._widths[blocks].sum() / self.samples

    def price(self, blocks: Indices) -> float:
        if not len(blocks):
            return 0.0
        fill = self.fill(blocks)
        if fill > 1 - self._responses / self.samples:
            return math.inf
        return self.costs[blocks].sum() * few_samples_factor(fill)

    def __call__(self, refit: Refit) -> float:
        return self.samples * refit.log_volume + self.price(refit.blocks)


def select(regression: Regression, gamma: float) -> tuple[Mask, float]:
    """The chosen blocks, and the λ of the path whose support is nearest to them."""
    criterion = Criterion(regression, gamma)
    best, supports = _best_on_path(regression, criterion)
    best = _pruned(best, criterion)
    while better := _exchanged(best, criterion) or _widened(best, criterion):
        best = better
    if np.square(best.residual).mean(axis=0).max() < ROUNDING**2:
        # Such a residual is the rounding of saved data. It grows with the values, unlike the noise
        # that the criterion assumes, and real edges stand far above it.
        criterion.costs *= CAUTION
        best = _pruned(best, criterion)
    chosen = np.zeros(len(regression.axis), dtype=bool)
    chosen[best.blocks] = True
    return chosen, min(supports, key=lambda lam: len(supports[lam] ^ set(best.blocks)))


def _best_on_path(regression: Regression, criterion: Criterion) -> tuple[Refit, Supports]:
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
        refit = refit.restricted_to(np.delete(blocks, changes.argmin()))
    return refit


def _exchanged(refit: Refit, criterion: Criterion) -> Refit | None:
    """A better refit, from adding one block and pruning again.

    This finds a weak edge that the shrinkage of strong ones hid from the path, and replaces a
    block that stood in for a similar one.
    """
    for block in _ranked(refit, criterion)[:TRIALS]:
        trial = _pruned(refit.adding(np.array([block])), criterion)
        if _is_better(trial, refit, criterion):
            return trial
    return None


def _widened(refit: Refit, criterion: Criterion) -> Refit | None:
    """A better refit, from adding ever more blocks at once and keeping those that matter.

    At a hub no edge stands out until most of the others are in the fit.
    """
    wide, batch = refit, 6
    while len(wide.triangle) < WIDEST:
        entering = _ranked(wide, criterion)[:batch]
        room = (0.75 - criterion.fill(wide.blocks)) * criterion.samples
        entering = entering[refit.regression.widths[entering].cumsum() <= room]
        if not len(entering):
            break
        wide, batch = wide.adding(entering), 2 * batch
        evidence = criterion.samples * (1 - criterion.fill(wide.blocks)) * wide.losses()
        kept = wide.blocks[evidence > criterion.costs[wide.blocks] / 2]
        trials = [] if np.isin(kept, refit.blocks).all() else [wide.restricted_to(kept)]
        for trial in (*trials, wide):
            if _is_better(trial, refit, criterion):
                return _pruned(trial, criterion)
    return None


def _ranked(refit: Refit, criterion: Criterion) -> Indices:
    """The blocks that could be added, the most promising first."""
    others = np.setdiff1d(np.flatnonzero(refit.regression.widths), refit.blocks)
    merits = criterion.samples * refit.gains() - criterion.costs
    return others[np.argsort(-merits[others], kind="stable")]


def _is_better(trial: Refit, refit: Refit, criterion: Criterion) -> bool:
    # The margin keeps rounding from swapping two equal blocks for ever.
    return set(trial.blocks) != set(refit.blocks) and criterion(trial) < criterion(refit) - 1e-3
