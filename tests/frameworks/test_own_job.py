"""`audit` and `watch` on jobs for PyTorch. Those for Paddle are in `test_paddle_job.py`."""

import importlib.util
import runpy
import sys
from pathlib import Path

import pytest

JOBS = Path(__file__).parent / "jobs"
FAULTS = {
    "generator_in_spawned_workers": "Noisy.generator repeat",
    "generator_in_collate": "collate_fn.generator repeat",
    "shuffled_on_every_rank": "not split by rank",
    "made_on_import": "workers give the same samples",
    "list_of_dicts": "copy-on-read",
}
SOUND = ["sampler_asks_the_group", "padded_text", "weighted_subset", "distributed_and_persistent"]


@pytest.fixture(autouse=True)
def _torch(needed):
    needed("torch", importlib.util.find_spec("torch"))


@pytest.fixture
def images(tmp_path):
    runpy.run_path(str(JOBS / "train_on_files.py"))["make_files"](tmp_path)
    return tmp_path


@pytest.mark.sampled(one_in=4)
@pytest.mark.parametrize("name", [*SOUND, *reversed(FAULTS)])
def test_audit(name, cli):
    budget = ["--batches", 20, "--seconds", 20]
    done = cli("audit", f"{JOBS}/torch_jobs.py:{name}", *budget, "--json", "report.json")
    titles = [each["title"] for each in done.report["bugs"]]
    assert done.status == len(titles) == (name in FAULTS), done.out + done.err
    assert all(FAULTS[name] in each for each in titles)


def test_real_training_passes_its_audit(cli, images):
    done = cli("audit", f"{JOBS}/train_on_files.py:make_loader", IMAGES=images)
    assert done.status == 0, done.out + done.err


@pytest.mark.parametrize("command", ["watch", "audit"])
def test_real_training_under_torchrun_is_not_accused(command, cli, images, torchrun):
    job = [*torchrun, JOBS / "train_on_files.py", 3 if command == "watch" else 0]
    done = cli(command, "--json", "report.json", "--", *job, IMAGES=images, GLOO_SOCKET_IFNAME="lo")
    assert (done.status, done.report["bugs"]) == (0, []), done.err
    assert ("loaderguard:" in done.err) == (command == "audit")
    assert ("404 samples an epoch, 403 distinct" in done.err) == (command == "audit")


def test_audit_names_the_loader_that_makes_ranks_hang(cli, torchrun):
    command = ["--json", "report.json", "--", *torchrun, JOBS / "uneven_under_torchrun.py"]
    done = cli("audit", "--hang-after", 3, "--kill", *command, GLOO_SOCKET_IFNAME="lo")
    (bug,) = done.report["bugs"]
    assert (done.status, bug["finding"]["received"]) == (1, "rank 0: 5, rank 1: 4"), done.err


def test_a_resume_is_judged_against_its_checkpoint(cli, tmp_path):
    faults = {
        "Replays": "again",
        "OneBatchEarly": "again",
        "Reshuffles": "again",
        "SkipsTwice": "skips",
    }
    job = [sys.executable, JOBS / "resuming.py", *faults, "Skips", "Discards", "SavesAtEpochEnds"]
    assert cli("audit", "--json", "report.json", "--", *job).status == 0
    done = cli("audit", "--after", "report.json", "--json", "report.json", "--", *job)
    titles = {bug["title"].split(" of ")[1].split()[0]: bug["title"] for bug in done.report["bugs"]}
    assert titles.keys() == faults.keys(), done.err
    assert all(word in titles[way] for way, word in faults.items())


def test_watch_says_which_rank_waits_for_which(cli, torchrun):
    command = ["--json", "report.json", "--", *torchrun, JOBS / "uneven_under_torchrun.py"]
    done = cli("watch", "--hang-after", 3, "--kill", *command, GLOO_SOCKET_IFNAME="lo")
    (bug,) = done.report["bugs"]
    waits = bug["finding"]["received"].splitlines()
    assert (done.status, bug["kind"]) == (1, "hang"), done.err
    assert any(e.startswith("rank 0") and "collective -> rank 1" in e for e in waits), waits
    assert "distributed.all_reduce(batch.sum())" in done.err
