"""The duality gap that judges every solver. It shares no code with any of them."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from cases import Case

TARGET = 1e-8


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


def lambda_max(case: Case) -> float:
    """The least λ at which the solution is zero."""
    return float(block_norms(case.X.T @ case.Y, case, dual=True).max() / len(case.Y))


def relative_gap(case: Case, thetas: np.ndarray) -> float:
    """The duality gap over P(0), at the worst of the case's λ values; one p×r Θ for each."""
    d = len(case.Y)
    gaps = []
    for lam, theta in zip(case.lams, thetas, strict=True):
        residual = case.Y - case.X @ theta
        correlation = case.X.T @ residual / d
        worst = block_norms(correlation, case, dual=True).max(axis=0)
        shrink = np.repeat(lam / np.maximum(lam, worst), case.cols)
        gaps.append(
            np.sum((residual * (1 - shrink)) ** 2) / (2 * d)
            + lam * block_norms(theta, case).sum()
            - np.sum(theta * correlation * shrink)
        )
    # A NaN answer must fail every comparison with the target, whichever way it is written.
    return float(np.nan_to_num(np.max(gaps) * 2 * d / np.sum(case.Y**2), nan=np.inf))
