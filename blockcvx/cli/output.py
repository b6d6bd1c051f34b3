"""What commands print and write, and their exit statuses."""

import json
import sys
from enum import IntEnum
from typing import Annotated, NoReturn

import typer

from blockcvx._utils.text import plain

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


class Exit(IntEnum):
    SUCCESS = 0
    FAILURE = 1
    ERROR = 2
    UNDECIDED = 3


def note(message: object) -> None:
    """Say something beside the result."""
    print("\n".join(map(plain, str(message).split("\n"))), file=sys.stderr)


def finish(result: object, status: Exit = Exit.SUCCESS) -> NoReturn:
    """Print a dictionary as JSON and anything else as text, and exit."""
    from blockcvx._utils.records import plain_data

    text = json.dumps(plain_data(result)) if isinstance(result, dict) else str(result)
    print(text, flush=True)
    sys.exit(status)
