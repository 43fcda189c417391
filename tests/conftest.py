import os
from pathlib import Path

import pytest

# The tests run in two processes, whose threads would only wait for each other.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def measured():
    """The path of a measured file in the folder that POLYODE_DATA names."""
    if not os.environ.get("POLYODE_DATA"):
        pytest.skip("POLYODE_DATA is not set")
    return lambda name: Path(os.environ["POLYODE_DATA"]).resolve() / name
