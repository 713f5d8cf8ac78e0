import importlib
import sys
from pathlib import Path

import pytest

JOBS = Path(__file__).parents[1] / "jobs"


@pytest.fixture(scope="session")
def simulated():
    sys.path.insert(0, str(JOBS))
    try:
        return importlib.import_module("simulated")
    finally:
        sys.path.remove(str(JOBS))
