"""`audit` on this environment's PyTorch, or on the Python in LOADERGUARD_TESTS_OLD_TORCH."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

JOBS = Path(__file__).parent / "jobs"


@pytest.fixture
def python(needed):
    old = os.environ.get("LOADERGUARD_TESTS_OLD_TORCH")
    needed("torch", old or importlib.util.find_spec("torch"))
    return old or sys.executable


def test_it_only_looks(python, cli):
    command = [python, JOBS / "everything_seeded.py"]
    plain = subprocess.run(command, capture_output=True, text=True, check=True)
    done = cli("audit", "--json", "report.json", "--", *command)
    assert (done.status, done.out) == (0, plain.stdout), done.err
    assert done.err.startswith(plain.stderr)
    assert "error" not in done.err
    assert [loader["distinct_samples"] for loader in done.report["loaders"][:3]] == [64, 64, 64]


def test_it_finds_a_fault(python, cli):
    done = cli("audit", "--json", "report.json", "--", python, JOBS / "forgets_set_epoch.py")
    assert [bug["finding"]["rule"] for bug in done.report["bugs"]] == ["reshuffle"], done.err
    assert done.report["loaders"][0]["role"] == "training"
