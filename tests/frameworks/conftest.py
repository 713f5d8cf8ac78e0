import importlib.util
import shutil
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def torch(needed):
    needed("torch", importlib.util.find_spec("torch"))
    return importlib.import_module("torch")


@pytest.fixture(scope="session")
def face(torch):
    return importlib.import_module("loaderguard.loader.torch")


@pytest.fixture
def edited_copy(tmp_path):
    """edited_copy(package, file, (old, new), ...) gives a folder for PYTHONPATH: a fork."""

    def link_unless_python(source, destination):
        if source.endswith(".py"):
            shutil.copy2(source, destination)  # with its time, so that its bytecode still counts
        else:
            Path(destination).symlink_to(source)

    def make(package, file, *edits):
        installed = Path(importlib.util.find_spec(package).origin).parent
        fork = tmp_path / "fork"
        ignored = shutil.ignore_patterns("include")
        shutil.copytree(installed, fork / package, copy_function=link_unless_python, ignore=ignored)
        edited = fork / package / file
        for bytecode in edited.parent.glob(f"__pycache__/{edited.stem}.*"):
            bytecode.unlink()
        source = edited.read_text()
        for old, new in edits:
            assert old in source
            source = source.replace(old, new)
        edited.write_text(source)
        return fork

    return make
