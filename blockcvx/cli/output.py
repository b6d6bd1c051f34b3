"""What commands print and write, and their exit statuses."""

import json
import math
import re
import sys
from collections.abc import Iterable, Mapping
from enum import Enum, IntEnum
from typing import Annotated, Any, NoReturn

import typer

from ..text import plain

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]

_FOR_Y = " (in y_options)"
# In a flag, {} stands for the prefix that says which file it is for.
_FLAGS = {
    r"\bheader=True": "--{}header",
    r"\bheader=False": "--no-{}header",
    r"\brow_names=True": "--{}row-names",
    r"\brow_names=False": "--no-{}row-names",
    r"\bdrop_missing=True": "--drop-missing",
    r"\btrust_values=True": "--trust-values",
    r"\bmatch_rows=False": "--no-match-rows",
    r"\bmissing=\[\]": "--missing none",
    r"\bmissing=\[('.*?'|.*?)\]": r"--missing=\1",
    r"\bskip_lines=\[(.*?)\]": r"--{}skip-line \1",
    r"\bdrop_columns=\[('.*?'|.*?)\]": r"--{}drop-column \1",
    r"\b(decimal|separator|encoding)=(?=['\"])": r"--{}\1 ",
    r"\bsolver=(?=['\"])": "--solver ",
    r"\braise max_iter or tol\b": "raise --max-iter or --tol",
    r"\braise tol\b": "raise --tol",
    r"\b(time|run)='(none|NAME)'": r"--\1 \2",
    r"\b(time|run)=(?=['\"])": r"--\1 ",
    r"\bdate_format=(?=['\"])": "--date-format ",
}


class Exit(IntEnum):
    SUCCESS = 0
    FAILURE = 1
    ERROR = 2
    UNDECIDED = 3


def in_flags(message: str) -> str:
    """A library message, with its remedies spelled as options."""
    prefix = "y-" if message.endswith(_FOR_Y) else ""
    for pattern, flag in _FLAGS.items():
        message = re.sub(pattern, flag.format(prefix), message)
    return message.removesuffix(_FOR_Y)


def note(message: object) -> None:
    """Say something beside the result."""
    print("\n".join(map(plain, str(message).split("\n"))), file=sys.stderr)


def as_plain_data(value: Any) -> Any:
    """For JSON, which has no NaN or infinity: they become null."""
    if isinstance(value, Enum):
        return value.value
    if hasattr(value, "tolist"):
        if _is_all_finite(value):  # a wide Θ is too long to visit number by number
            return value.tolist()
        value = value.tolist()
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {str(key): as_plain_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_plain_data(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _is_all_finite(array: Any) -> bool:
    import numpy as np

    return np.asarray(array).dtype.kind in "biuf" and bool(np.isfinite(array).all())


def attributes(result: Any, names: Iterable[str]) -> dict[str, Any]:
    return {name: getattr(result, name) for name in names}


def finish(result: object, status: Exit = Exit.SUCCESS) -> NoReturn:
    """Print a dictionary as JSON and anything else as text, and exit."""
    text = json.dumps(as_plain_data(result)) if isinstance(result, dict) else str(result)
    print(text, flush=True)
    sys.exit(status)
