"""`audit` and `watch` on jobs for PyTorch. Those for Paddle are in `test_paddle_job.py`."""

import importlib.util
import runpy
import socket
import sys
from pathlib import Path

import pytest

JOBS = Path(__file__).parent / "jobs"
FAULTS = {
    "generator_in_spawned_workers": "Noisy.generator repeat",
    "generator_in_collate": "collate_fn.generator repeat",
    "shuffled_on_every_rank": "repeated over 2 ranks",
    "made_on_import": "repeated with 2 workers",
    "list_of_dicts": "copy-on-read",
}
SOUND = ["padded_text", "weighted_subset", "distributed_and_persistent"]


@pytest.fixture(autouse=True)
def _torch(needed):
    needed("torch", importlib.util.find_spec("torch"))


@pytest.fixture
def images(tmp_path):
    runpy.run_path(str(JOBS / "train_on_files.py"))["make_files"](tmp_path)
    return tmp_path


def under_torchrun(script, *arguments):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = ["--master-addr", "127.0.0.1", "--master-port", free.getsockname()[1]]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", 2, *address]
    return ["--json", "report.json", "--", *torchrun, JOBS / script, *arguments]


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


def test_watch_is_silent_on_real_training(cli, images):
    command = under_torchrun("train_on_files.py", 3)
    done = cli("watch", *command, IMAGES=images, GLOO_SOCKET_IFNAME="lo")
    assert (done.status, done.report["bugs"]) == (0, []), done.err
    assert "loaderguard:" not in done.err


def test_watch_says_which_rank_waits_for_which(cli):
    command = under_torchrun("uneven_under_torchrun.py")
    done = cli("watch", "--hang-after", 3, "--kill", *command, GLOO_SOCKET_IFNAME="lo")
    (bug,) = done.report["bugs"]
    waits = bug["finding"]["received"].splitlines()
    assert (done.status, bug["kind"]) == (1, "hang"), done.err
    assert any(e.startswith("rank 0") and "collective -> rank 1" in e for e in waits), waits
    assert "distributed.all_reduce(batch.sum())" in done.err
