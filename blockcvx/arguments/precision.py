"""The rounding that the values of X carry, against which "constant" and rank are judged.

A value is rounded relative to its magnitude, offset included. Centring removes the offset but
not the rounding, so nothing may be judged by the centred values alone.
"""

import numpy as np

from blockcvx._utils.arrays import Data, Floats, Mask, Matrix, as_dense
from blockcvx._utils.validation import as_real_array
from blockcvx.errors import InputError

# The typical relative error of a value, in machine epsilons of its type. Data is the result of
# arithmetic, such as a sum of shares. Doubles can spare the digits to allow for a long calculation.
DOUBLE_PRECISION = 16 * float(np.finfo(np.float64).eps)
SINGLE_PRECISION = 2 * float(np.finfo(np.float32).eps)
HALF_PRECISION = 2 * float(np.finfo(np.float16).eps)
MAX_PRECISION = 0.01
# Equal values that are rounded apart span at most this many typical errors.
CONSTANT_RANGE = 8
_CHUNK_ENTRIES = 1 << 18


def as_precision(given: Data | None, X: Data, n_columns: int) -> Floats:
    """The typical relative error of each column: as `given`, or else from the types in X."""
    precision = precision_of(X) if given is None else as_real_array("precision", given).copy()
    is_in_range = (precision >= 0) & (precision <= MAX_PRECISION)
    if precision.shape not in ((), (n_columns,)) or not is_in_range.all():
        raise InputError(
            f"precision is {given!r:.60}: pass a relative error from 0 to {MAX_PRECISION}, or one "
            f"for each of {n_columns} columns"
        )
    return np.broadcast_to(precision, n_columns)


def precision_of(X: Data) -> Floats:
    """The precision of an array's type, or of each column's type in a table."""
    if not (hasattr(X, "columns") and hasattr(X, "dtypes")):
        return np.array(_precision_of_type(getattr(X, "dtype", None)))
    return np.array([_precision_of_type(column_type) for column_type in X.dtypes])


def _precision_of_type(column_type: object) -> float:
    name = str(getattr(column_type, "name", column_type)).lower()
    if "float16" in name or "halffloat" in name:
        return HALF_PRECISION
    if "float32" in name or name == "float[pyarrow]":
        return SINGLE_PRECISION
    return DOUBLE_PRECISION


def is_constant_but_for_rounding(low: Floats, high: Floats, precision: Floats) -> Mask:
    """Which columns, with values from `low` to `high`, vary by rounding and by nothing else."""
    magnitude = np.maximum(np.abs(low), np.abs(high))
    return (low < high) & (high - low <= CONSTANT_RANGE * precision * magnitude)


def find_constant_columns(X: Matrix, precision: Floats, sample_weight: Floats | None) -> Mask:
    """`is_constant_but_for_rounding` for the columns of X, on the rows of positive weight."""
    rows = np.arange(X.shape[0]) if sample_weight is None else np.flatnonzero(sample_weight)
    # Two rows rule out most columns, which saves a pass over X.
    first, last = as_dense(X[rows[[0, -1]]])
    is_alike = np.abs(first - last) <= 2 * CONSTANT_RANGE * precision * np.abs(first)
    constant = np.zeros(X.shape[1], dtype=bool)
    candidates = np.flatnonzero(is_alike & (first != 0))
    width = max(_CHUNK_ENTRIES // X.shape[0], 1)
    for start in range(0, len(candidates), width):
        columns = candidates[start : start + width]
        values = as_dense(X[:, columns])[rows]
        low, high = values.min(axis=0), values.max(axis=0)
        constant[columns] = is_constant_but_for_rounding(low, high, precision[columns])
    return constant
