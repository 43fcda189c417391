import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def measured():
    """The path of a measured file in the folder that POLYODE_DATA names."""
    if not os.environ.get("POLYODE_DATA"):
        pytest.skip("POLYODE_DATA is not set")
    return lambda name: Path(os.environ["POLYODE_DATA"]).resolve() / name
