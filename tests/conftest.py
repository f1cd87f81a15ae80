import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def outside_data():
    """The folder that holds `benchmarks/` and `formats/`, which are not ours to ship."""
    folder = os.environ.get("DGL_EGNN_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set DGL_EGNN_DATA to the folder of outside data")
    return Path(folder)
