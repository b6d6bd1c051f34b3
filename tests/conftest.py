import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Tests run side by side on small matrices, where BLAS threads only get in each other's way.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_dir():
    if "BLOCKCVX_DATA" not in os.environ:
        pytest.skip("BLOCKCVX_DATA does not name the reference data")
    return Path(os.environ["BLOCKCVX_DATA"])
