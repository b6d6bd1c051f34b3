import os
from pathlib import Path

import pytest
import scipy.linalg  # noqa: F401 (loads both BLAS libraries)
from hypothesis import HealthCheck, settings
from threadpoolctl import ThreadpoolController

from blockcvx.cli import main

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


BLAS = ThreadpoolController().select(user_api="blas")


@pytest.fixture(autouse=True)
def _blas_limits_are_left_as_found():
    before = BLAS.info()
    yield
    assert BLAS.info() == before


@pytest.fixture
def run_command(tmp_path, monkeypatch, capsys):
    """Run a command line in a new folder, for its exit status, its output and its messages."""
    monkeypatch.chdir(tmp_path)

    def call(line):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        return stop.value.code, *capsys.readouterr()

    return call


@pytest.fixture(scope="session")
def data_dir():
    if "BLOCKCVX_DATA" not in os.environ:
        pytest.skip("BLOCKCVX_DATA does not name the reference data")
    return Path(os.environ["BLOCKCVX_DATA"])
