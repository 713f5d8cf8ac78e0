"""`audit` on loaders inside Lightning and accelerate, and on torchdata's."""

import importlib.util
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parent / "jobs/trainers.py"


@pytest.mark.parametrize(
    ("library", "words", "loaders"),
    [
        ("lightning", "is padded", {("training", 66, 65), ("evaluation", 22, 21)}),
        ("accelerate", "cut twice", {("training", 64, 64), ("evaluation", 32, 21)}),
        ("torchdata", "not split", {("training", 64, 64), ("training", 128, 64)}),
    ],
)
def test_only_the_loader_at_fault_is_accused(library, words, loaders, cli, needed, torchrun):
    needed(library, importlib.util.find_spec(library))
    launcher = torchrun if library == "accelerate" else [sys.executable]
    done = cli(
        "audit", "--json", "report.json", "--", *launcher, SCRIPT, library, GLOO_SOCKET_IFNAME="lo"
    )
    (bug,) = done.report["bugs"]
    assert (done.report["job_status"], words in bug["title"]) == (0, True), done.err
    assert "DataLoader(" in done.err
    keys = ("role", "samples", "distinct_samples")
    assert {tuple(loader[key] for key in keys) for loader in done.report["loaders"]} == loaders
