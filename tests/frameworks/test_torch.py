import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def _torch(needed):
    needed("torch", importlib.util.find_spec("torch"))


def test_subclass_that_skips_the_reset_is_caught(cli, tmp_path):
    (tmp_path / "fork.py").write_text(
        "from torch.utils.data import DataLoader\n"
        "class Fork(DataLoader):\n"
        "    def __init__(self, *args, **kwargs):\n"
        "        super().__init__(*args, **kwargs)\n"
        "    def __iter__(self):\n"
        "        return self._iterator if self._iterator is not None else super().__iter__()\n"
    )
    selection = "break-then-iterate and not thread"
    done = cli(
        "check",
        "fork.py:Fork",
        "--like",
        "torch",
        "-k",
        selection,
        "--jobs",
        1,
        "--json",
        "report.json",
    )
    assert [each["verdict"] for each in done.report["results"]] == ["pass", "pass", "fail"]


def test_fork_that_seeds_its_workers_otherwise_fails_the_record_of_stock(cli, edited_copy):
    case = "sweep_global_seeds/draws:True+num_workers:2"
    check = ["check", "torch", "-k", case, "--baseline=known.toml", "--json=report.json"]
    assert cli(*check, "--update-baseline").status == 0
    edit = ("seed = base_seed + worker_id", "seed = base_seed + 2 * worker_id")
    fork = edited_copy("torch", "utils/data/_utils/worker.py", edit)
    done = cli(*check, "--out=out", PYTHONPATH=fork)
    (bug,) = done.report["bugs"]
    assert (done.status, bug["kind"]) == (1, "changed")
    assert (bug["title"], bug["script_shows"]) == ("Reads draw other numbers from random", True)


def test_wrappers_own_bug_comes_before_those_that_it_inherits(cli, tmp_path):
    (tmp_path / "wrapper.py").write_text(
        "from torch.utils.data import DataLoader\n"
        "def load(dataset, batch_size, num_workers):\n"
        "    try:\n"
        "        yield from DataLoader(dataset, batch_size, num_workers=num_workers)\n"
        "    except Exception:\n"
        "        raise RuntimeError('loading failed') from None\n"
    )
    selection = "getitem-raises-it[no or first-sample-fails[no"
    done = cli("check", "wrapper.py:load", "-k", selection, "--jobs=1", "--json=report.json")
    assert [(each["inherited"], each["finding"]["rule"]) for each in done.report["bugs"]] == [
        (False, "lost-message"),
        (True, "lost-error"),
    ]


def test_loader_that_only_imports_pytorch_inherits_nothing(cli, tmp_path):
    (tmp_path / "own.py").write_text(
        "import torch\ndef load(dataset):\n"
        "    return map(dataset.__getitem__, range(len(dataset)))\n"
    )
    done = cli(
        "check", "own.py:load", "-k", "getitem-raises-it[no", "--jobs=1", "--json=report.json"
    )
    assert [each["inherited"] for each in done.report["bugs"]] == [False]


@pytest.mark.thorough
def test_bisect_recipe_finds_the_commit_that_planted_a_hang(tmp_path):
    def run(command):
        tools = os.path.dirname(sys.executable)
        variables = {**os.environ, "PATH": f"{tools}:{os.environ['PATH']}"}
        done = subprocess.run(
            command, shell=True, cwd=tmp_path, env=variables, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    sound = (
        "import threading, torch.utils.data\nclass Loader(torch.utils.data.DataLoader):\n  pass\n"
    )
    hangs = sound + (
        "  def __iter__(self):\n"
        "    try: yield from super().__iter__()\n"
        "    except GeneratorExit: threading.Event().wait()\n"
    )
    run("git init -q && git config user.name test && git config user.email test@example.invalid")
    for number, source in enumerate([sound, sound, hangs, hangs]):
        (tmp_path / "fork.py").write_text(f"{source}# {number}\n")
        run(f"git add fork.py && git commit -qm 'change {number}'")
    guide = (Path(__file__).parents[2] / "docs/how-to.md").read_text()
    recipe = re.search(r"git bisect start BAD GOOD\n(.*?)```", guide, re.DOTALL)[1]
    said = run(f"git bisect start HEAD HEAD~3\n{recipe}")
    assert "change 2" in said.partition("is the first bad commit")[2]


def test_collective_inside_a_loader_is_a_hang_with_every_ranks_stack(cli, tmp_path):
    (tmp_path / "synced.py").write_text(
        "import torch.distributed\n"
        "def load(dataset, batch_size, rank=0, world_size=1):\n"
        "    share = range(len(dataset))[rank::world_size]\n"
        "    for start in range(0, len(share), batch_size):\n"
        "        if world_size > 1:\n"
        "            torch.distributed.barrier()\n"
        "        yield [dataset[i] for i in share[start : start + batch_size]]\n"
    )
    selection = "starved_rank and (one-sample-two-ranks or even-shares)"
    done = cli("check", "synced.py:load", "-k", selection, "--json=report.json")
    results = {each["id"].partition("/")[2]: each for each in done.report["results"]}
    assert results["even-shares"]["verdict"] == "pass"
    (hang,) = results["one-sample-two-ranks"]["findings"]
    assert hang["kind"] == "hang"
    assert "called from synced.py:6 in load" in done.out
    threads = " ".join(each["thread"] for each in hang["stacks"])
    assert "rank 0" in threads
    assert "rank 1" in threads
