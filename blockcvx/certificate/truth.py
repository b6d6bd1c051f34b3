"""A certificate beside the true Θ*. These figures are computed, not proved."""

from dataclasses import replace

import numpy as np

from ..reductions import BlockColumn
from ..reductions.design import remove_span
from ..validation import Floats
from .result import Certificate, Verdict


def compared_with(certificate: Certificate, truth: Floats, estimate: Floats) -> Certificate:
    """`estimate` solves the whole problem. After a success, Θ̃ does, and takes its place."""
    problem, lam = certificate.problem, certificate.lam
    if certificate.verdict is Verdict.SUCCESS:
        estimate = problem.as_theta(certificate.theta)
    true_blocks, found = problem.blocks.support_of(truth), problem.blocks.support_of(estimate)

    # (45): S̃ is the noise that X_A cannot fit, plus what X_A passes on from S̃_A.
    design, unfitted = problem.design, np.empty(problem.design.Y.shape)
    grid, active = problem.blocks, certificate.support & np.isfinite(problem.weights)
    for j, unpenalised in enumerate(np.where(active, 0.0, np.inf).T):
        responses = grid.col_axis.block(j)
        column = BlockColumn(design, grid.row_axis, responses, problem.penalty, unpenalised)
        unfitted[:, column.responses] = remove_span(column.basis, column.Y)
    from_noise = design.correlate(unfitted) / (design.n_samples * lam)
    passed_on = certificate.subgradient.reshape(truth.shape) - from_noise
    weights = np.where(certificate.support, np.inf, problem.weights)
    return replace(
        certificate,
        truth=problem.shaped(truth.copy()),
        estimate=problem.shaped(estimate),
        false_positives=int((found & ~true_blocks).sum()),
        false_negatives=int((true_blocks & ~found).sum()),
        max_error=float(np.abs(estimate - truth).max()),
        noise_term=problem.blocks.per_block(problem.penalty.dual_norm, from_noise) / weights,
        incoherence_term=problem.blocks.per_block(problem.penalty.dual_norm, passed_on) / weights,
    )
