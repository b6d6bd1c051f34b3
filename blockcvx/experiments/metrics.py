"""The measures of Section IV of Fattahi and Sojoudi, for an estimate of a known Θ*."""

from dataclasses import replace
from typing import Any

import numpy as np

from blockcvx._utils.arrays import Floats, Mask
from blockcvx._utils.validation import as_count, as_real_array, require_choice, require_finite
from blockcvx.arguments.labelled import in_order, unpack
from blockcvx.core.partition import Partition
from blockcvx.errors import InputError

NORMS = ("spectral", "frobenius", "max")


def mismatch_error(estimate: Any, truth: Any, blocks: Partition | None = None) -> int:
    """The number of blocks that are zero in just one of two p×r matrices.

    Zero means exactly zero. With `blocks` left out, each row is a block.
    """
    return int(_mismatched(estimate, truth, blocks).sum())


def relative_mismatch_error(estimate: Any, truth: Any, blocks: Partition | None = None) -> float:
    """RME: the mismatch error as a fraction of all blocks."""
    return float(_mismatched(estimate, truth, blocks).mean())


def relative_sample_size(n_samples: int, n_features: int) -> float:
    """RNS: the number of samples d over the number of predictors p."""
    return as_count("n_samples", n_samples) / as_count("n_features", n_features)


def estimation_error(estimate: Any, truth: Any, norm: str = "spectral") -> float:
    """The size of `estimate` − `truth`.

    Args:
        norm: "spectral" is the largest singular value, which is what the paper writes ‖·‖₂ for;
            "frobenius" is the 2-norm of the entries; "max" is the largest absolute entry, which
            the theorems bound.
    """
    require_choice("norm", norm, NORMS)
    difference = np.subtract(*_as_pair(estimate, truth))
    if norm == "max":
        return float(np.abs(difference).max())
    return float(np.linalg.norm(difference, 2 if norm == "spectral" else None))


def _mismatched(estimate: Any, truth: Any, blocks: Partition | None) -> Mask:
    labels = unpack(truth) if unpack(truth).rows else unpack(estimate)
    estimate, truth = _as_pair(estimate, truth)
    if blocks is None:
        blocks = Partition([1] * len(truth))
    elif not isinstance(blocks, Partition):
        raise InputError(f"blocks is a {type(blocks).__name__}: pass a blockcvx.Partition")
    found, true = (blocks.support_of(replace(labels, values=theta)) for theta in (estimate, truth))
    return found != true


def _as_pair(estimate: Any, truth: Any) -> tuple[Floats, Floats]:
    table = unpack(truth)
    estimate = in_order("estimate", estimate, table.rows, table.columns)
    first, second = _as_theta("estimate", estimate), _as_theta("truth", table.values)
    if first.shape != second.shape:
        raise InputError(
            f"estimate has shape {first.shape} but truth has {second.shape}: pass two p×r matrices"
        )
    return first, second


def _as_theta(name: str, value: Any) -> Floats:
    array = as_real_array(name, value)
    if array.ndim not in (1, 2) or not array.size:
        raise InputError(f"{name} has shape {array.shape}: pass a p×r matrix or a vector")
    require_finite(name, array)
    return array.reshape(len(array), -1)
