"""The seeded instances and the exact oracle of examples/benchmarks, for the checker's tests."""

import sys
from importlib import import_module
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "examples" / "benchmarks"))
verdicts = import_module("verdicts")
exact = verdicts.exact
