"""Run `blockcvx identify` in this process."""

import json
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO

import pytest

from blockcvx.cli import main


def command(line, status=0):
    """The JSON that the command prints, or else its messages."""
    out, err = StringIO(), StringIO()
    with redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as stop:
        main(["identify", *line.split(), "--json"])
    assert stop.value.code == status, err.getvalue()
    return json.loads(out.getvalue()) if out.getvalue() else err.getvalue()
