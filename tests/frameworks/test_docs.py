"""The README and the tutorial on `audit` show what their commands print."""

import importlib.util

import pytest


@pytest.fixture(autouse=True)
def _torch(needed):
    needed("torch", importlib.util.find_spec("torch"))


def test_audit_my_job(reader):
    blocks = reader.blocks("docs/tutorials/audit-my-job.md", "console|diff")
    assert reader.follow(blocks) == [0, 1, 0, 0]


@pytest.mark.thorough  # Three interpreters import PyTorch.
def test_audit_of_the_readme(reader):
    audit, _fork = reader.blocks("README.md", "console")
    assert reader.follow([audit]) == [1]
