"""One data set for each task, stacked into one."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from blockcvx._utils.arrays import Data, Floats, Indices, Matrix, is_sparse
from blockcvx._utils.text import plain
from blockcvx._utils.validation import as_matrix, as_real_array
from blockcvx.errors import InputError

from .doubles import find_rounding
from .labelled import Labelled, in_order, pair_rows, unpack
from .labels import Labels
from .precision import precision_of
from .responses import with_classes_encoded, with_nan_for_missing, with_none_for_masked

ByTask = Iterable[Data] | Mapping[object, Data]


class Stacked(NamedTuple):
    """The rows of all tasks. `rounding` is as from `find_rounding`, and `names` from a mapping."""

    X: Labelled
    y: Floats
    sample_weight: Floats | None
    task: Indices
    names: tuple[str, ...] | None
    precision: Floats
    rounding: str | None


def stack_tasks(
    X: ByTask, y: ByTask, sample_weight: ByTask | None, *, has_classes: bool, may_be_missing: bool
) -> Stacked:
    """The arguments of `Problem.from_tasks`, with each task's columns in the first one's order."""
    keys = list(X) if isinstance(X, Mapping) else None
    designs = _by_task("X", X, keys)
    if not designs:
        raise InputError("X holds no task: pass a list with a matrix for each")
    responses = _by_task("y", y, keys, len(designs))
    weights = (
        None
        if sample_weight is None
        else _by_task("sample_weight", sample_weight, keys, len(designs))
    )
    if has_classes:
        responses = _encoded_together(responses)
    columns = unpack(designs[0]).columns
    tasks = []
    for c, (design, response) in enumerate(zip(designs, responses, strict=True)):
        try:
            tasks.append(
                _checked(design, response, weights and weights[c], columns, may_be_missing)
            )
            if (width := tasks[-1].X.shape[1]) != tasks[0].X.shape[1]:
                raise InputError(
                    f"X has {width} columns, but the first task's has {tasks[0].X.shape[1]}: "
                    "give every task the same predictors"
                )
        except InputError as error:
            raise error.in_file(f"task {c if keys is None else repr(str(keys[c]))}") from None
    matrices = [task.X for task in tasks]
    if any(map(is_sparse, matrices)):
        from scipy.sparse import csr_array, vstack

        matrix = vstack([csr_array(part) for part in matrices], format="csc")
    else:
        matrix = np.vstack(matrices)
    p = matrix.shape[1]
    return Stacked(
        X=Labelled(matrix, columns=columns),
        y=np.concatenate([task.y for task in tasks]),
        sample_weight=None if weights is None else np.concatenate([t.weights for t in tasks]),
        task=np.arange(len(tasks)).repeat([len(task.y) for task in tasks]),
        names=None if keys is None else tuple(map(str, keys)),
        precision=np.max([np.broadcast_to(task.precision, p) for task in tasks], axis=0),
        rounding=next(filter(None, (task.rounding for task in tasks)), None),
    )


class _Task(NamedTuple):
    X: Matrix
    y: Floats
    weights: Floats
    precision: Floats
    rounding: str | None


def _by_task(name: str, given: object, keys: list[object] | None, count: int | None = None) -> list:
    """A list with an item for each task, in the order of X's `keys` if it has any."""
    if isinstance(given, Mapping):
        if keys is None or set(keys) != set(given):
            listed = plain(", ".join(map(str, given)))
            raise InputError(f"{name} is for the tasks {listed:.80}, which are not those of X")
        return [given[key] for key in keys]
    if not isinstance(given, Iterable) or is_sparse(given) or hasattr(given, "iloc"):
        raise InputError(
            f"{name} is a {type(given).__name__}: pass a list with an item for each task, or for "
            "one table of all tasks use Problem(X, y, task=labels)"
        )
    items = list(given)
    if count is not None and len(items) != count:
        raise InputError(f"X has {count} tasks but {name} has {len(items)}: pass one item for each")
    return items


def _encoded_together(responses: list) -> list:
    """Labels of text as 0 and 1, alike in all tasks, some of which may have only one of them."""
    tables = [unpack(response) for response in responses]
    values = [np.ravel(np.asarray(with_none_for_masked(t.values), dtype=object)) for t in tables]
    if not any(isinstance(label, str) for labels in values for label in labels):
        return responses
    encoded = unpack(with_classes_encoded(np.concatenate(values), one_hot=False)).values
    parts = np.split(encoded, np.cumsum([len(labels) for labels in values])[:-1])
    return [Labelled(part, table.rows) for part, table in zip(parts, tables, strict=True)]


def _checked(
    X: Data, y: Data, weights: Data | None, columns: Labels | None, may_be_missing: bool
) -> _Task:
    given = {"X": X, "y": y, "sample_weight": weights}
    tables = pair_rows(given, incomplete=["y"] if may_be_missing else [])
    if np.shape(tables[0].values)[:1] == (0,):
        raise InputError("it has no rows: leave it out")
    values = [in_order("X", tables[0], rows=None, columns=columns), *(t.values for t in tables[1:])]
    matrix = as_matrix("X", values[0])
    d = matrix.shape[0]
    response = (with_nan_for_missing if may_be_missing else as_real_array)("y", values[1])
    shares = np.ones(d) if weights is None else as_real_array("sample_weight", values[2])
    for name, array in (("y", response), ("sample_weight", shares)):
        if array.shape not in ((d,), (d, 1)):
            raise InputError(
                f"X has {d} rows but {name} has shape {array.shape}: pass one number for each row"
            )
    roundings = (find_rounding(name, value) for name, value in zip(given, values, strict=True))
    rounding = next(filter(None, roundings), None)
    return _Task(matrix, response.ravel(), shares.ravel(), precision_of(values[0]), rounding)
