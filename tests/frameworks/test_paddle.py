"""Copies of Paddle with old bugs put back. Stock Paddle is held to its baseline."""

import importlib.util
import os
import subprocess
import sys

import pytest

ITERATOR = "io/dataloader/dataloader_iter.py"
DRAINED = "if self._batches_outstanding < len(self._places):\n" + " " * 28 + "return None\n"
SPIN = [(DRAINED, DRAINED + " " * 24 + "continue\n")]
REVERTED_QUEUE = [
    ("import itertools\n", "import itertools\nimport multiprocessing as stdlib_multiprocessing\n"),
    ("self._structure_infos = []", "self._structure_infos = stdlib_multiprocessing.Queue()"),
    ("self._structure_infos.append(", "self._structure_infos.put("),
    ("self._structure_infos.pop(0)", "self._structure_infos.get()"),
]
DRAINS_BY_STRUCTURE = [
    (
        "        while self._blocking_queue.size() >= len(self._places):\n",
        "        for _ in self._structure_infos:\n",
    )
]
SHARED_MODE = [("class GlobalThreadLocal(threading.local):", "class GlobalThreadLocal:")]


@pytest.fixture(autouse=True)
def _paddle(needed):
    needed("paddle", importlib.util.find_spec("paddle"))


def kinds(report, regression):
    results = [each for each in report["results"] if each["regression"] == regression]
    assert {each["verdict"] for each in results} - {"unsupported"} in (
        {"pass"},
        {"pass", "fail"},
        {"fail"},
    )
    return {finding["kind"] for each in results for finding in each["findings"]}


@pytest.mark.parametrize(
    ("file", "edits", "scenario", "kind"),
    [
        (
            ITERATOR,
            SPIN,
            "iterable_blocking/iterable-pause-with-window-full[2-workers]",
            "spin",
        ),
        (
            ITERATOR,
            REVERTED_QUEUE,
            "structure_queue/exit-with-large-strings-unread[no-workers]",
            "hang",
        ),
        (ITERATOR, REVERTED_QUEUE, "structure_queue/unpicklable-leaf", "hang"),
        (
            "base/framework.py",
            SHARED_MODE,
            "static_mode_exit/break-then-exit[no-workers]",
            "exit-noise",
        ),
    ],
    ids=["spin", "queue-at-exit", "queue-unpicklable", "shared-mode"],
)
def test_rebroken_paddle_is_caught(file, edits, scenario, kind, cli, edited_copy):
    fork = edited_copy("paddle", file, *edits)
    done = cli(
        "check", "paddle", "-k", scenario, "--jobs", 1, "--json", "report.json", PYTHONPATH=fork
    )
    assert done.status == 1, done.out + done.err
    assert kind in kinds(done.report, scenario.partition("/")[0]), done.out


def test_reset_bug_is_one_bug_whose_script_passes_on_a_fixed_copy(cli, edited_copy, tmp_path):
    selection = "structure_queue and 1-persistent"
    done = cli("check", "paddle", "-k", selection, "--out=out", "--json=report.json", "--jobs=2")
    (bug,) = done.report["bugs"]
    assert bug["report"].endswith("/48964")
    assert bug["script_shows"]
    fixed = {**os.environ, "PYTHONPATH": str(edited_copy("paddle", ITERATOR, *DRAINS_BY_STRUCTURE))}
    assert subprocess.run([sys.executable, bug["script"]], cwd=tmp_path, env=fixed).returncode == 0
