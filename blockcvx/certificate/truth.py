"""A certificate beside the true Θ*. These figures are computed, not proved."""

from dataclasses import replace

import numpy as np

from blockcvx._utils.arrays import Floats, remove_span

from .checker import Claims, Verdict
from .checker.frame import Frame
from .checker.proof import Examination
from .result import Certificate

RELATIVE_ERROR = 1e-4  # that a confirmed figure may have


def compared_with(certificate: Certificate, truth: Floats, estimate: Floats) -> Certificate:
    """`estimate` solves the whole problem. After a success, Θ̃ does, and takes its place."""
    problem, lam = certificate.problem, certificate.lam
    if certificate.verdict is Verdict.SUCCESS:
        estimate = problem.as_theta(certificate.theta)
    true_blocks, found = problem.blocks.support_of(truth), problem.blocks.support_of(estimate)

    # (45): S̃ is the noise that X_A cannot fit, plus what X_A passes on from S̃_A.
    design, unfitted = problem.preprocessed.design, np.empty(problem.preprocessed.design.Y.shape)
    active = certificate.support & np.isfinite(problem.weights)
    for j, unpenalised in enumerate(np.where(active, 0.0, np.inf).T):
        column = problem.preprocessed.block_column(j, unpenalised)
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


def confirmed(certificate: Certificate, frame: Frame) -> Certificate:
    """Of the figures of `compared_with`, those that the checker's bounds show to be right."""
    problem = certificate.problem
    whole: Claims = certificate
    true_blocks = problem.blocks.support_of(certificate.truth)
    if certificate.verdict is not Verdict.SUCCESS:
        estimate = problem.as_theta(certificate.estimate)
        support = frame.duplicates.added_to(problem.as_support(problem.blocks.support_of(estimate)))
        whole = Examination(frame, certificate.lam, support, estimate).claims()

    knows_support = (whole.nonzero | whole.excluded).all()
    certificate = replace(
        certificate,
        false_positives=int((whole.nonzero & ~true_blocks).sum()) if knows_support else None,
        false_negatives=int((whole.excluded & true_blocks).sum()) if knows_support else None,
    )
    distance = whole.distance if whole.verdict is Verdict.SUCCESS else None
    if distance is None or not distance <= RELATIVE_ERROR * (certificate.max_error or 0) < np.inf:
        certificate = replace(certificate, max_error=None)
    widths = (certificate.upper - certificate.lower)[~certificate.support]
    assert certificate.incoherence_term is not None
    if not (widths <= RELATIVE_ERROR * certificate.incoherence_term.max()).all():
        certificate = replace(certificate, noise_term=None, incoherence_term=None)
    return certificate
