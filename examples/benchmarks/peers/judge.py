"""The duality gap that judges every solver. It shares no code with any of them."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import entr, logsumexp, softmax

if TYPE_CHECKING:
    from cases import Case

TARGET = 1e-8


class Choice(NamedTuple):
    """The answer to a case with folds."""

    lam: float
    theta: np.ndarray  # at that λ, on all the rows
    error: float  # the least over λ of the mean squared error of all held-out entries of Y


def block_starts(sizes: np.ndarray) -> np.ndarray:
    """The index at which each block begins."""
    return np.cumsum(sizes) - sizes


def _reduce_blocks(ufunc: np.ufunc, matrix: np.ndarray, case: Case) -> np.ndarray:
    by_rows = ufunc.reduceat(matrix, block_starts(case.rows), axis=0)
    return ufunc.reduceat(by_rows, block_starts(case.cols), axis=1)


def block_norms(matrix: np.ndarray, case: Case, *, dual: bool = False) -> np.ndarray:
    """The penalty's norm, or its dual, of each block of a p×r matrix."""
    if case.penalty == "l2":
        return np.sqrt(_reduce_blocks(np.add, matrix**2, case))
    return _reduce_blocks(np.add if dual else np.maximum, np.abs(matrix), case)


def deviations(X: np.ndarray) -> np.ndarray:
    """What standardising divides each column by: its deviation, or 1 if it is constant."""
    return np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), 1)


def _classes(Y: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both with a column for each class. The logistic loss holds the second's score at zero."""
    if Y.shape[1] > 1:
        return Y, scores
    return np.hstack([Y, 1 - Y]), np.hstack([scores, np.zeros_like(scores)])


def _cross_entropy(Y: np.ndarray, scores: np.ndarray) -> float:
    return np.sum(logsumexp(scores, axis=1)) - np.sum(Y * scores)


def _at_best_intercept(Y: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The class scores plus the intercept that minimises the loss, by damped Newton steps."""
    scores = scores - scores.mean(axis=0) + np.log(Y.mean(axis=0))
    for _ in range(100):
        mean = softmax(scores, axis=1)
        descent = np.sum(Y - mean, axis=0)
        if np.abs(descent).max() <= 1e-14 * len(Y):
            return scores
        hessian = np.diag(mean.sum(axis=0)) - mean.T @ mean
        step = np.append(np.linalg.solve(hessian[:-1, :-1], descent[:-1]), 0)
        scores = scores + step / max(1, np.ptp(step))
    raise ArithmeticError("the judge found no best intercept, so it has no dual point")


def _loss_and_residual(case: Case, theta: np.ndarray) -> tuple[float, np.ndarray]:
    """The summed loss, and its negative gradient in the scores, at the best intercept if any."""
    if case.task is not None:
        residual = case.Y[:, 0] - np.einsum("kj,kj->k", case.X, theta.T[case.task])
        residual -= (np.bincount(case.task, residual) / np.bincount(case.task))[case.task]
        return np.sum(residual**2) / 2, residual[:, None]
    if case.loss == "squared":
        residual = case.Y - case.X @ theta
        if case.intercept:
            residual -= residual.mean(axis=0)
        return np.sum(residual**2) / 2, residual
    Y, scores = _classes(case.Y, case.X @ theta)
    scores = _at_best_intercept(Y, scores)
    return _cross_entropy(Y, scores), (Y - softmax(scores, axis=1))[:, : theta.shape[1]]


def _correlation(case: Case, residual: np.ndarray) -> np.ndarray:
    if case.task is None:
        return case.X.T @ residual
    by_task = sparse.csr_matrix((residual[:, 0], (case.task, np.arange(len(residual)))))
    return (by_task @ case.X).T


def _dual_value(case: Case, point: np.ndarray) -> float:
    """−Σ ℓ*(−u) at a feasible point U."""
    if case.loss == "squared":
        return np.sum(point * (case.Y - point / 2))
    mean, _ = _classes(case.Y - point, point)
    return np.sum(entr(mean.clip(0)))


def _units(case: Case) -> tuple[np.ndarray | float, float]:
    """The factor on each row of Θ in the penalty, and the divisor of the summed loss."""
    d, _, r = case.shape
    scale = deviations(case.X)[:, None] if case.standardised else 1.0
    return scale, d if case.task is None else d / r


def lambda_max(case: Case) -> float:
    """The least λ at which the solution is zero."""
    scale, d = _units(case)
    _, residual = _loss_and_residual(case, np.zeros(case.shape[1:]))
    return float(block_norms(_correlation(case, residual) / scale, case, dual=True).max() / d)


def assess(case: Case, thetas: np.ndarray) -> tuple[float, list[float]]:
    """The worst duality gap, and each objective, both over P(0).

    ``thetas`` has one p×r Θ for each λ, or for the first few if the solver ended its path early.
    """
    scale, d = _units(case)
    at_zero = _loss_and_residual(case, np.zeros(case.shape[1:]))[0] / d
    gaps, objectives = [], []
    for lam, theta in zip(case.lams[: len(thetas)], thetas, strict=True):
        if not np.isfinite(theta).all():
            return np.inf, objectives
        loss, residual = _loss_and_residual(case, theta)
        correlation = _correlation(case, residual) / (d * scale)
        worst = block_norms(correlation, case, dual=True).max(axis=0)
        shrink = lam / np.maximum(lam, worst)
        if len(shrink) > 1:
            shrink = np.repeat(shrink, case.cols)
        primal = loss / d + lam * block_norms(theta * scale, case).sum()
        objectives.append(float(primal / at_zero))
        gaps.append((primal - _dual_value(case, residual * shrink) / d) / at_zero)
    # A NaN answer must fail every comparison with the target, whichever way it is written.
    return float(np.nan_to_num(np.max(gaps or np.inf), nan=np.inf)), objectives


def verdict(case: Case, answer: np.ndarray | Choice) -> dict:
    """The status, the gap and the objectives of a path, or of a `Choice` with its error."""
    if isinstance(answer, Choice):
        final_fit = verdict(replace(case, lams=np.array([answer.lam])), [answer.theta])
        return final_fit | {"error": answer.error, "chosen": answer.lam / case.lams[0]}
    gap, objectives = assess(case, answer)
    status = "reached" if gap <= TARGET and len(answer) == len(case.lams) else "missed"
    return {"status": status, "gap": gap, "objectives": objectives, "n_lams": len(case.lams)}
