"""What import-linter cannot say about the layers. Its own contracts are in pyproject.toml."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

from loaderguard.targets.built_in import frameworks

ROOT = Path(__file__).parents[2]
HARNESS = ROOT / "src/loaderguard"
FOR_PYTORCH = {ROOT / f"loader/{name}.py" for name in ("torch", "torch_iterator", "torch_worker")}


def imports(folder):
    for file in folder.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                yield from ((file, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield file, "." * node.level + (node.module or "")


def test_loader_needs_only_numpy():
    names = [name for file, name in imports(ROOT / "loader") if file not in FOR_PYTORCH]
    roots = {name.split(".")[0] for name in names if not name.startswith(".")}
    assert roots - sys.stdlib_module_names == {"numpy"}
    assert not [name for _, name in imports(ROOT / "loader") if name.startswith("..")]


def test_harness_knows_no_single_regression():
    names = [file.stem.removeprefix("test_") for file in (ROOT / "regressions").rglob("test_*.py")]
    names.remove("sweeps")  # That module is only the place where they are collected.
    assert [
        file
        for file in HARNESS.rglob("*.py")
        if re.search(rf"\b({'|'.join(names)})\b", file.read_text())
    ] == []


@pytest.mark.parametrize("folder", ["src", "loader", "regressions", "property_tests"])
def test_only_targets_import_a_framework(folder):
    importers = {
        file.parent
        for file, name in imports(ROOT / folder)
        if name.split(".")[0] in set(frameworks()) - {"numpy"} and file not in FOR_PYTORCH
    }
    assert importers <= {HARNESS / "targets"}


def test_linux_is_named_only_in_its_own_modules():
    calls = re.compile(r'"/proc|"/dev/shm["/]|prctl|os\.sched_|AF_NETLINK|SIGRTMIN')
    found = {
        str(file.relative_to(HARNESS))
        for file in HARNESS.rglob("*.py")
        if calls.search(file.read_text()) and "linux" not in str(file.relative_to(HARNESS))
    }
    assert found == {"subject/late_sending.py"}


def test_lower_layers_import_on_python_37_with_nothing_installed(python37):
    files = [*HARNESS.glob("[a-z]*.py"), HARNESS / "targets/built_in.py"]
    files += (
        f
        for each in ("core", "steps", "datasets", "linux", "protocol", "subject")
        for f in (HARNESS / each).glob("[a-z]*.py")
    )
    names = [".".join(f.relative_to(HARNESS.parent).with_suffix("").parts) for f in files]
    program = f"import {', '.join(names)}; loaderguard.targets.built_in.built_in_targets()"
    subprocess.run([python37, "-B", "-S", "-c", program], cwd=HARNESS.parent, check=True)
