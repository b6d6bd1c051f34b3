"""Choose the blocks that drive a subsystem by the extended BIC, starting from the λ path."""

import math

import numpy as np

from blockcvx._utils.arrays import Indices, Mask
from blockcvx.solvers.backends import Settings, solve_sequence

from .layout import Layout
from .refit import Refit
from .regression import Regression

# λ/λ_max. At λ_max itself a block is tied, so the path starts above it.
LAMBDA_RATIOS = np.geomspace(1.2, 0.01, 12)
PATH_TOL = 1e-4  # the path only puts the blocks in order
TRIALS = 3  # single additions tried before the search stops
ROUNDING_RESIDUAL = 1e-4  # a residual this small is rounding
ROUNDING_COST_FACTOR = 5  # which multiplies the cost of a block by this
MAX_TRIAL_COLUMNS = 150  # columns, beyond which no more blocks are added on trial
FIRST_BATCH = 6  # blocks added at once; each further batch is twice as large
# The shares of the samples that the blocks of the path, and those on trial, may use up.
MAX_PATH_SHARE = 0.5
MAX_TRIAL_SHARE = 0.75
MARGIN = 1e-3  # by which the criterion must fall, or rounding could swap equal blocks for ever

Supports = dict[float, set[int]]


def block_cost(layout: Layout, gamma: float) -> float:
    """The extended BIC's second term, for one block."""
    # A false edge anywhere spoils the graph, so all subsystems' candidates are counted.
    return 2 * gamma * math.log(layout.n_subsystems * len(layout.axis))


def few_samples_factor(used_share: float) -> float:
    """What multiplies the costs of a fit that uses up this share of the samples."""
    # Chance explains 1/(1 − used_share) times more with each further column; this is its mean.
    return -math.log1p(-used_share) / used_share


class Criterion:
    """The extended BIC of a refit, corrected for few samples."""

    def __init__(self, regression: Regression, gamma: float) -> None:
        samples = regression.samples
        self._responses = regression.Y.shape[1]
        self._widths = regression.widths
        self.samples = regression.free_samples - self._responses / 2
        self.costs = self._widths * self._responses * math.log(samples.n_samples)
        self.costs += block_cost(samples.layout, gamma)

    def used_share(self, blocks: Indices) -> float:
        """The share of the samples that these blocks use up."""
        return self._widths[blocks].sum() / self.samples

    def complexity(self, blocks: Indices) -> float:
        """What the criterion charges for these blocks: inf if they leave too few samples."""
        if not len(blocks):
            return 0.0
        used_share = self.used_share(blocks)
        if used_share > 1 - self._responses / self.samples:
            return math.inf
        return self.costs[blocks].sum() * few_samples_factor(used_share)

    def __call__(self, refit: Refit) -> float:
        return self.samples * refit.log_det + self.complexity(refit.blocks)


def select(regression: Regression, gamma: float) -> tuple[Mask, float]:
    """The chosen blocks, and the λ of the path whose support is nearest to them."""
    criterion = Criterion(regression, gamma)
    best, supports = _best_on_path(regression, criterion)
    best = _pruned(best, criterion)
    while better := _exchanged(best, criterion) or _widened(best, criterion):
        best = better
    if np.square(best.residual).mean(axis=0).max() < ROUNDING_RESIDUAL**2:
        # Such a residual is the rounding of saved data. It grows with the values, unlike the noise
        # that the criterion assumes, and real edges stand far above it.
        criterion.costs *= ROUNDING_COST_FACTOR
        best = _pruned(best, criterion)
    chosen = np.zeros(len(regression.axis), dtype=bool)
    chosen[best.blocks] = True
    return chosen, min(supports, key=lambda lam: len(supports[lam] ^ set(best.blocks)))


def _best_on_path(regression: Regression, criterion: Criterion) -> tuple[Refit, Supports]:
    """Refit on all blocks that have entered so far, after each λ that brings in more."""
    problem = regression.projected_problem()
    lams = ((problem.lambda_max or 1.0) * LAMBDA_RATIOS).tolist()
    path = solve_sequence(problem, lams, Settings.checked(problem, "auto", PATH_TOL))
    refit = Refit.empty(regression)
    best = refit
    supports = {}
    for lam, (outcome,) in zip(lams, path, strict=True):
        blocks = outcome.fit.blocks
        supports[lam] = set(blocks)
        if len(entering := np.setdiff1d(blocks, refit.blocks)):
            refit = refit.adding(entering)
            best = min(best, refit, key=criterion)
        # Below the correlation that noise has with a column, blocks enter by chance.
        noise = math.sqrt(np.square(best.residual).mean(axis=0).min() / criterion.samples)
        if lam < noise or criterion.used_share(refit.blocks) > MAX_PATH_SHARE:
            break
    return best, supports


def _pruned(refit: Refit, criterion: Criterion) -> Refit:
    """Drop blocks, the least useful first, while the criterion falls."""
    while len(blocks := refit.blocks):
        complexities = [criterion.complexity(np.delete(blocks, k)) for k in range(len(blocks))]
        changes = criterion.samples * refit.rise_if_dropped() + complexities
        if changes.min() >= criterion.complexity(blocks):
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
    wide = refit
    batch = FIRST_BATCH
    while len(wide.triangle) < MAX_TRIAL_COLUMNS:
        entering = _ranked(wide, criterion)[:batch]
        room = (MAX_TRIAL_SHARE - criterion.used_share(wide.blocks)) * criterion.samples
        entering = entering[refit.regression.widths[entering].cumsum() <= room]
        if not len(entering):
            break
        wide = wide.adding(entering)
        batch *= 2
        evidence = (
            criterion.samples * (1 - criterion.used_share(wide.blocks)) * wide.rise_if_dropped()
        )
        kept = wide.blocks[evidence > criterion.costs[wide.blocks] / 2]
        trials = [] if np.isin(kept, refit.blocks).all() else [wide.restricted_to(kept)]
        for trial in (*trials, wide):
            if _is_better(trial, refit, criterion):
                return _pruned(trial, criterion)
    return None


def _ranked(refit: Refit, criterion: Criterion) -> Indices:
    """The blocks that could be added, the most promising first."""
    others = np.setdiff1d(np.flatnonzero(refit.regression.widths), refit.blocks)
    net_gains = criterion.samples * refit.fall_if_added() - criterion.costs
    return others[np.argsort(-net_gains[others], kind="stable")]


def _is_better(trial: Refit, refit: Refit, criterion: Criterion) -> bool:
    return set(trial.blocks) != set(refit.blocks) and criterion(trial) < criterion(refit) - MARGIN
