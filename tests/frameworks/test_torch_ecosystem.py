"""The PyTorch-compatible class under datasets, Lightning and accelerate: `tox -e ecosystem`."""

import importlib
import importlib.util
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from loaderguard import loader as ours

JOBS = Path(__file__).parent / "jobs"
EVERY_SAMPLE = list(range(48))
pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


@pytest.fixture
def library(needed):
    def require(name):
        needed(name, importlib.util.find_spec(name))

    return require


@pytest.fixture
def on_ranks(tmp_path):
    """Runs a job on gloo ranks over loopback, and returns what each rank printed last."""

    def run(count, job, *arguments):
        with socket.create_server(("127.0.0.1", 0)) as unused:
            port = unused.getsockname()[1]
        group = {
            "MASTER_ADDR": "127.0.0.1",
            "MASTER_PORT": str(port),
            "GLOO_SOCKET_IFNAME": "lo",
            "WORLD_SIZE": str(count),
            "LOCAL_WORLD_SIZE": str(count),
        }
        ranks = [
            subprocess.Popen(
                [sys.executable, JOBS / job, *arguments],
                cwd=tmp_path,
                env=os.environ | group | dict.fromkeys(("RANK", "LOCAL_RANK"), str(rank)),
                stdout=subprocess.PIPE,
            )
            for rank in range(count)
        ]
        try:
            outputs = [rank.communicate()[0] for rank in ranks]
        finally:
            for rank in ranks:
                rank.kill()
        assert [rank.returncode for rank in ranks] == [0] * count
        return [json.loads(output.splitlines()[-1]) for output in outputs]

    return run


@pytest.mark.parametrize("persistent", [False, True])
def test_hugging_face_stream_gives_each_sample_once(torch, compatible, library, persistent):
    library("datasets")
    table = importlib.import_module("datasets").Dataset.from_dict({"x": EVERY_SAMPLE})

    def epochs(module):
        stream = table.to_iterable_dataset(num_shards=4).shuffle(
            seed=0, buffer_size=5, max_buffer_input_shards=1
        )
        loader = module.DataLoader(stream, 4, num_workers=2, persistent_workers=persistent)
        for epoch in range(2):
            stream.set_epoch(epoch)
            yield [int(x) for batch in loader for x in batch["x"]]

    first, second = epochs(compatible)
    assert sorted(first) == sorted(second) == EVERY_SAMPLE
    assert first != second
    assert [first, second] == list(epochs(torch.utils.data)) == list(epochs(ours))


@pytest.mark.parametrize(("count", "source"), [(2, "given"), (2, "hook")])
def test_lightning_fit_and_its_resumes_see_each_sample_once(library, on_ranks, count, source):
    library("lightning")
    ranks = on_ranks(count, "lightning_fit.py", source)
    for epoch in ("0", "1"):
        assert sorted(x for rank in ranks for x in rank["whole"][epoch]) == EVERY_SAMPLE
    for rank in ranks:
        assert rank["loader"] == "loaderguard.loader.torch"
        assert rank["whole"] == rank["stock"]
        assert rank["after 2 batches"]["0"] == rank["whole"]["0"][8:]
        assert list(rank["after an epoch"]) == ["1"]
        assert rank["after the last batch"] == {"1": rank["whole"]["1"]}
    for resume in ("after 2 batches", "after an epoch"):
        assert sorted(x for rank in ranks for x in rank[resume]["1"]) == EVERY_SAMPLE


def test_accelerate_gives_each_sample_once_and_resumes_or_refuses(library, on_ranks):
    library("accelerate")
    ranks = on_ranks(2, "accelerate_prepare.py")
    for kind in ("map", "stream", "own sampler", "pipe"):
        assert sorted(x for rank in ranks for x in rank[kind]) == EVERY_SAMPLE, kind
    for rank in ranks:
        assert rank["resumed by accelerate"] == rank["map"][8:]
        assert rank["resumed unprepared"] == rank["own sampler"][8:]
        assert all("accelerate builds another loader" in error for error in rank["refusals"])
    # The manual says so. If this ever fails, accelerate has begun to keep our workers.
    assert ranks[0]["is ours"] is False
