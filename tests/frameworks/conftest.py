import importlib.util

import pytest


@pytest.fixture(scope="session")
def torch(needed):
    needed("torch", importlib.util.find_spec("torch"))
    return importlib.import_module("torch")


@pytest.fixture(scope="session")
def compatible(torch):
    return importlib.import_module("loaderguard.loader.torch")
