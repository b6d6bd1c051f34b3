"""`blockcvx.metrics` under this package's name: a lazy stub can import only from inside it."""

from ..metrics import (
    estimation_error,
    mismatch_error,
    relative_mismatch_error,
    relative_sample_size,
)

__all__ = ["estimation_error", "mismatch_error", "relative_mismatch_error", "relative_sample_size"]
