"""The cases beyond plain least squares: another loss, tasks, missing responses, or all options."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from blockcvx._utils.arrays import Floats, Mask
from blockcvx.core.partition import Partition
from blockcvx.core.problem import Problem
from blockcvx.losses import Loss
from blockcvx.penalties import Penalty
from blockcvx.testing.planted.designs import Conditions
from blockcvx.testing.planted.subgradients import draw_pair, ridge_gradient

from .cases import Case, uneven_weights

N_CLASSES = 3
TASK_SHARES = (0.5, 0.2, 0.3)  # unequal, so that averaging each task apart shows
LAM = 0.05


class GeneralisedBuilder:
    """The cases of one loss and one penalty. Each is planted by moving X."""

    def __init__(
        self, loss: Loss, penalty: Penalty, blocks: Partition, features: set[str], seed: int
    ) -> None:
        self.loss = loss
        self.penalty = penalty
        self.features = features
        self.seed = seed
        self.blocks = Partition(blocks.rows, [N_CLASSES]) if loss.couples_responses else blocks

    def of_complete_rows(self) -> Iterator[Case]:
        """Those in which every response has all the rows."""
        features = self.features
        shape = self.blocks.shape
        yield self._planted("basic", "planted")
        yield self._planted("basic", "above_lambda_max", n_active=0)
        if "weights" in features:
            yield self._planted("basic", "weights", weights=uneven_weights(self.blocks))
        for feature, weight in (("zero_weights", 0.0), ("infinite_weights", np.inf)):
            if feature in features and (weight or not self.penalty.constrains):
                weights = np.ones(shape)
                weights[1] = weight
                yield self._planted("basic", feature.removesuffix("s"), weights=weights)
        for feature in ("intercept", "standardize", "sample_weight"):
            if feature in features:
                yield self._planted("basic", feature, uses={feature})
        yield self._planted("hard", "at_lambda_max", n_active=0, n_ties=1)
        yield self._planted("hard", "narrow_margin", margin=1e-4)
        yield self._planted("hard", "ties", n_ties=2)
        yield self._planted("hard", "wide", n_samples=10, n_active=1)
        yield self._planted("hard", "small_lambda", lam=1e-3)
        if not self.penalty.ridge:  # which does not scale with X
            for name, factor in (("x_times_1e-6", 1e-6), ("x_times_1e6", 1e6)):
                case = self._planted("robust", name)
                problem = case.problem.restated(X=factor * case.problem.X)
                yield replace(case, problem=problem, lam=factor * LAM, theta=case.theta / factor)
        case = self._planted("robust", "wrong_start")
        yield replace(case, arguments={"start": np.full(case.theta.shape, 3.0)})
        if "sparse" in features:
            case = self._planted("robust", "sparse_csc")
            yield replace(case, problem=case.problem.restated(X=sparse.csc_array(case.problem.X)))

    def of_unequal_rows(self) -> Iterator[Case]:
        """Those with tasks or missing responses, if the solver supports them."""
        for kind in ("tasks", "missing"):
            if kind not in self.features or (kind == "tasks" and self.loss.couples_responses):
                continue
            yield self._planted("basic", kind, uses={kind})
            for feature in ("intercept", "standardize", "sample_weight"):
                if feature in self.features:
                    yield self._planted("basic", f"{kind}_{feature}", uses={kind, feature})
            yield self._planted("hard", f"{kind}_narrow_margin", uses={kind}, margin=1e-4)
            yield self._planted("hard", f"{kind}_wide", uses={kind}, n_samples=30, n_active=1)

    def combined(self) -> Iterator[Case]:
        """One with all the options that the solver supports, if there are several."""
        uses = self.features & {"weights", "intercept", "standardize", "sample_weight"}
        if len(uses) > 1:
            weights = uneven_weights(self.blocks) if "weights" in uses else None
            yield self._planted("hard", "combined", uses=uses, weights=weights, n_active=4)

    def _planted(
        self,
        grade: str,
        name: str,
        *,
        uses: Collection[str] = (),
        weights: Floats | None = None,
        n_samples: int = 80,
        n_active: int = 2,
        n_ties: int = 0,
        margin: float = 0.2,
        lam: float = LAM,
    ) -> Case:
        """A case that `uses` some features. Its name is part of its seed."""
        rng = np.random.default_rng([byte + 256 * self.seed for byte in name.encode()])
        blocks = Partition(self.blocks.rows, [len(TASK_SHARES)]) if "tasks" in uses else self.blocks
        p, r = blocks.row_axis.length, blocks.col_axis.length
        template = Problem(np.ones((1, p)), np.ones((1, r)), blocks, self.penalty, weights)
        draw = partial(
            draw_pair,
            template,
            rng,
            n_active=n_active,
            n_ties=n_ties,
            margin=margin,
            smallest=1.0,
            centred=self.loss.couples_responses,
        )
        theta, S = draw()
        # Moving X cannot make the residuals of a response sum to zero if its column of Θ is zero.
        while "intercept" in uses and not theta.any(axis=0).all():
            theta, S = draw()
        if not (self.loss.couples_responses and self.penalty.ridge):  # that would undo the centring
            theta /= max(np.linalg.norm(theta, axis=0).max(), 1.0)
        is_observed = self._observed(uses, n_samples, r, rng)
        is_weighted = "sample_weight" in uses
        sample_weight = rng.uniform(0.3, 6, n_samples) if is_weighted else np.ones(n_samples)
        X, Y = Conditions(
            self.loss,
            theta,
            gradient=lam * (S + ridge_gradient(template, theta)),
            is_observed=is_observed,
            sample_weight=sample_weight,
            intercept=np.linspace(0.8, -0.6, r) if "intercept" in uses else None,
            has_unit_deviations="standardize" in uses,
        ).draw_data(rng)
        units = np.geomspace(0.1, 10, p) if "standardize" in uses else np.ones(p)
        offsets = np.linspace(-2, 5, p) if "intercept" in uses else 0.0
        problem = Problem(
            X * units + offsets,
            Y[is_observed][:, None] if "tasks" in uses else np.where(is_observed, Y, np.nan),
            blocks,
            self.penalty,
            weights,
            fit_intercept="intercept" in uses,
            standardize="standardize" in uses,
            sample_weight=sample_weight if is_weighted else None,
            loss=self.loss,
            missing="skip" if "missing" in uses else "error",
            task=is_observed.argmax(axis=1) if "tasks" in uses else None,
        )
        return Case(name, grade, problem, lam, theta / units[:, None])

    def _observed(self, uses: Collection[str], d: int, r: int, rng: np.random.Generator) -> Mask:
        """d×r: the responses that each row has. The rows of a task are not consecutive."""
        if "tasks" in uses:
            task = np.searchsorted(np.cumsum(TASK_SHARES), (rng.permutation(d) + 0.5) / d)
            return task[:, None] == np.arange(r)
        if "missing" not in uses:
            return np.ones((d, r), dtype=bool)
        width = 1 if self.loss.couples_responses else r  # a row has all its classes or none
        return np.broadcast_to(rng.random((d, width)) > np.linspace(0.35, 0.1, width), (d, r))
