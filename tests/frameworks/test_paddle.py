"""Edited copies of Paddle. Stock Paddle is held to its baseline."""

import importlib.util
import os
import subprocess
import sys

import pytest

ITERATOR = "io/dataloader/dataloader_iter.py"
DRAINS_BY_STRUCTURE = [
    (
        "        while self._blocking_queue.size() >= len(self._places):\n",
        "        for _ in self._structure_infos:\n",
    )
]


@pytest.fixture(autouse=True)
def _paddle(needed):
    needed("paddle", importlib.util.find_spec("paddle"))


def test_reset_bug_is_one_bug_whose_script_passes_on_a_fixed_copy(cli, edited_copy, tmp_path):
    selection = "structure_queue and 1-persistent"
    done = cli("check", "paddle", "-k", selection, "--out=out", "--json=report.json", "--jobs=2")
    (bug,) = done.report["bugs"]
    assert bug["report"].endswith("/48964")
    assert bug["script_shows"]
    fixed = {**os.environ, "PYTHONPATH": str(edited_copy("paddle", ITERATOR, *DRAINS_BY_STRUCTURE))}
    assert subprocess.run([sys.executable, bug["script"]], cwd=tmp_path, env=fixed).returncode == 0


def test_bug_behind_an_option_is_found_and_its_value_is_named(cli, edited_copy):
    sends = "out_queue.put((idx, {}, structure))"
    edit = (sends.format("batch"), sends.format("[each[::-1].copy() for each in batch]"))
    fork = edited_copy("paddle", "io/dataloader/worker.py", edit)
    flags = ["--option", "use_shared_memory=True,False", "-k", "remainder-of-one and 2-workers"]
    done = cli("check", "paddle", *flags, "--json=report.json", PYTHONPATH=fork)
    (bug,) = done.report["bugs"]
    assert sorted(each["verdict"] for each in done.report["results"]) == ["fail", "pass"]
    assert "with use_shared_memory=False" in bug["needs"]
