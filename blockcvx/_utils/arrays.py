"""The types of arrays, and operations that treat dense and sparse matrices alike."""

from typing import TYPE_CHECKING, Any, TypeAlias, TypeGuard, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
Objects = NDArray[np.object_]  # exact numbers, such as FLINT's rationals
Array = NDArray[Any]  # of floats or of exact numbers

# These libraries are slow to import, so at run time the names stand for NumPy's part alone.
if TYPE_CHECKING:
    from pandas import DataFrame, Series
    from scipy.sparse import csc_array, sparray

    # A checked matrix.
    Matrix: TypeAlias = Floats | csc_array
    # What a user may pass as data. The tables of xarray, Arrow and Dask convert like an array.
    Data: TypeAlias = ArrayLike | sparray | DataFrame | Series
else:
    Matrix, Data = Floats, ArrayLike

Scalar = TypeVar("Scalar", bound=np.generic)


def is_sparse(value: object) -> TypeGuard["csc_array"]:
    return hasattr(value, "tocsc")


def as_dense(matrix: Matrix) -> Floats:
    return matrix.toarray() if is_sparse(matrix) else matrix


def column_squares(matrix: Matrix) -> Floats:
    if isinstance(matrix, np.ndarray):
        return np.einsum("ij,ij->j", matrix, matrix)
    with np.errstate(over="ignore"):
        return matrix.power(2).sum(axis=0)


def read_only(array: NDArray[Scalar]) -> NDArray[Scalar]:
    view = array.view()
    view.flags.writeable = False
    return view


def remove_span(basis: Floats | None, matrix: Floats) -> Floats:
    """The part of `matrix` that is orthogonal to the orthonormal columns of `basis`."""
    return matrix if basis is None else matrix - basis @ (basis.T @ matrix)
