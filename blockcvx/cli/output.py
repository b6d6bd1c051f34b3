"""What commands print and write, and their exit statuses."""

import json
import re
import sys
from enum import IntEnum
from typing import Annotated, NoReturn

import typer

from blockcvx._utils.text import plain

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


def finish(result: object, status: Exit = Exit.SUCCESS) -> NoReturn:
    """Print a dictionary as JSON and anything else as text, and exit."""
    from blockcvx._utils.records import plain_data

    text = json.dumps(plain_data(result)) if isinstance(result, dict) else str(result)
    print(text, flush=True)
    sys.exit(status)
