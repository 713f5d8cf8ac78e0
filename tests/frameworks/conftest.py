import importlib.util
import socket
import sys

import pytest


@pytest.fixture(scope="session")
def torch(needed):
    needed("torch", importlib.util.find_spec("torch"))
    return importlib.import_module("torch")


@pytest.fixture(scope="session")
def compatible(torch):
    return importlib.import_module("loaderguard.loader.torch")


@pytest.fixture
def torchrun():
    """The start of a command that runs two ranks on the loopback interface."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = ["--master-addr", "127.0.0.1", "--master-port", free.getsockname()[1]]
    return [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", 2, *address]
