from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared():
    """The folder of real datasets beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("the real datasets are not in ../shared/data")
    return folder
