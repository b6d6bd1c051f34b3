import os
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = sorted((Path(__file__).parent.parent / "examples").glob("*.py"))


@pytest.mark.parametrize("script", EXAMPLES, ids=lambda script: script.name)
def test_example_runs(script, tmp_path):
    # cp1252 is the encoding of redirected output on Windows.
    environment = os.environ | {"MPLBACKEND": "agg", "PYTHONIOENCODING": "cp1252"}
    run = subprocess.run(
        [sys.executable, script],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        encoding="cp1252",
    )
    assert run.returncode == 0, run.stderr
    assert run.stdout
