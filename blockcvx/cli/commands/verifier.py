"""`blockcvx verifier`."""

import sys
from importlib.resources import files


def command() -> None:
    """Print the standalone verifier, a Python file that checks a saved verdict."""
    sys.stdout.write(files("blockcvx").joinpath("certificate", "verifier.py").read_text("ascii"))
