"""An X at which a chosen Θ is optimal, under any loss and with any responses missing.

Classes and counts cannot be set to XΘ + R. So Y is drawn first, and X is then moved until
XᵀR = dλS. These are far fewer equations than X has entries, and Newton steps of least norm solve
them. Nothing is minimised, and no prox is taken.
"""

from dataclasses import dataclass

import numpy as np

from blockcvx._utils.arrays import Floats, Mask
from blockcvx.losses import Loss

MAX_DRAWS = 50
MAX_STEPS = 40
LONGEST_STEP = 0.2  # of ‖X‖
ACCURACY = 1e-15  # of the sum of the terms' magnitudes in an equation


@dataclass(frozen=True, eq=False)
class Conditions:
    """What the data must satisfy: XᵀR/d = `gradient`, and ΣR = 0 if there is an intercept.

    Attributes:
        theta: its columns should have norms of about 1. Larger ones give huge counts, from which
            the steps seldom converge.
        is_observed, sample_weight: d×r, and one a row.
        has_unit_deviations: whether standardising must leave X as it is, too.
    """

    loss: Loss
    theta: Floats
    gradient: Floats
    is_observed: Mask
    sample_weight: Floats
    intercept: Floats | None
    has_unit_deviations: bool

    def draw_data(self, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """X and Y. The entries of Y that are not observed mean nothing."""
        for _ in range(MAX_DRAWS):
            X = rng.standard_normal((len(self.is_observed), len(self.theta)))
            Y = self.loss.draw(self._predictor(X), rng)
            with np.errstate(all="ignore"):
                if (moved := self._moved(X, Y)) is not None:
                    return moved, Y
        raise ArithmeticError(f"no design was found for {self.loss!r}")

    def _predictor(self, X: Floats) -> Floats:
        return X @ self.theta + (0.0 if self.intercept is None else self.intercept)

    def _moved(self, X: Floats, Y: Floats) -> Floats | None:
        for _ in range(MAX_STEPS):
            errors, sizes, jacobian = self._linearised(X, Y)
            if not np.isfinite(jacobian).all() or not np.isfinite(errors).all():
                return None
            if np.abs(errors).max() <= ACCURACY * sizes.max():
                return X
            gram = jacobian @ jacobian.T
            # A multinomial's equations are dependent, as each row of R sums to zero.
            gram += 1e-13 * np.trace(gram) * np.eye(len(gram))
            step = np.linalg.solve(gram, errors) @ jacobian
            step *= min(LONGEST_STEP * np.linalg.norm(X) / np.linalg.norm(step), 1.0)
            X = X - step.reshape(X.shape)
        return None

    def _linearised(self, X: Floats, Y: Floats) -> tuple[Floats, Floats, Floats]:
        """Each equation's error, the size of its terms, and its derivatives in X."""
        (d, p), r = X.shape, Y.shape[1]
        shares = self.is_observed * self.sample_weight[:, None]
        shares = shares / (shares.sum() / r)
        at = self.loss.derivatives(Y, self._predictor(X))
        residual = shares * at.residual
        # [k, c, b]: how fast R[k, c] falls as X[k, b] rises
        slopes = at.curvature[:, :, None] * self.theta.T
        if self.loss.couples_responses:
            slopes -= at.curvature[:, :, None] * slopes.sum(axis=1, keepdims=True)
        slopes *= shares[:, :, None]

        columns, target = X, self.gradient
        if self.intercept is not None:
            columns, target = np.c_[X, np.ones(d)], np.vstack([target, np.zeros(r)])
        errors = (columns.T @ residual - target).ravel()
        sizes = (np.abs(columns).T @ np.abs(residual)).ravel()
        jacobian = -np.einsum("ka,kcb->ackb", columns, slopes)
        jacobian[np.arange(p), :, :, np.arange(p)] += residual.T
        jacobian = jacobian.reshape(len(errors), d * p)
        if not self.has_unit_deviations:
            return errors, sizes, jacobian
        row_shares = shares.mean(axis=1)
        centred = X - row_shares @ X
        of_variances = np.einsum("ka,ab->akb", 2 * row_shares[:, None] * centred, np.eye(p))
        return (
            np.append(errors, row_shares @ centred**2 - 1),
            np.append(sizes, np.ones(p)),
            np.vstack([jacobian, of_variances.reshape(p, d * p)]),
        )
