import os
from pathlib import Path

import pytest
import scipy.linalg  # noqa: F401 (loads both BLAS libraries)
from hypothesis import HealthCheck, settings
from threadpoolctl import ThreadpoolController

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


@pytest.fixture(scope="session")
def data_dir():
    if "BLOCKCVX_DATA" not in os.environ:
        pytest.skip("BLOCKCVX_DATA does not name the reference data")
    return Path(os.environ["BLOCKCVX_DATA"])
