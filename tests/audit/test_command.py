"""`audit -- COMMAND` on jobs of the reference loader."""

import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

STORED = Path(__file__).parent / "stored"
AUDIT = [sys.executable, "-m", "loaderguard", "audit", "--json", "report.json"]
JOB = """\
import os, random, sys
import numpy as np
from loaderguard.loader import DataLoader

class Noisy:
    rng = random.Random(0)
    def __len__(self): return 64
    def __getitem__(self, index):
        return np.full(4, index + (self.rng if "faulty" in sys.argv else random).random())

class Stream:
    def __iter__(self): return (np.full(4, n) for n in range(64))

def train(dataset=Noisy(), **options):
    loader = DataLoader(dataset, 8, num_workers=2, seed=0, **options)
    for epoch in range(2):
        print([batch.sum() for batch in loader], flush=True)

if __name__ == "__main__":
    exec(sys.argv[1])
"""


@pytest.fixture
def audit(cli, tmp_path):
    (tmp_path / "train.py").write_text(JOB)

    def run(*words, flags=(), **variables):
        command = [sys.executable, "train.py", *words]
        return cli("audit", "--json", "report.json", *flags, "--", *command, **variables)

    return run


def test_a_healthy_job_gets_a_summary_and_its_own_output(audit, tmp_path):
    program = (
        "train(shuffle=True); print(sys.path, random.seed(0), "
        "sorted(sys.modules['loaderguard'].__path__))"
    )
    done = audit(program, flags=["--html", "page.html", "--markdown", "report.md"])
    plain = subprocess.run(
        [sys.executable, "train.py", program], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.status, done.out, done.report["bugs"]) == (0, plain.stdout, [])
    (loader,) = done.report["loaders"]
    facts = [loader[key] for key in ("dataset", "epochs", "samples", "distinct_samples")]
    assert (facts, loader["batches_by_rank"]) == (["Noisy", 2, 64, 64], {"0": 16})
    for text in (done.err, *((tmp_path / name).read_text() for name in ("page.html", "report.md"))):
        assert "64 samples an epoch, 64 distinct" in text


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
@pytest.mark.slow
def test_workers_are_followed_under_each_start_method(method, audit):
    done = audit(f"train(multiprocessing_context={method!r})", "faulty")
    (bug,) = done.report["bugs"]
    assert (done.status, bug["finding"]["rule"]) == (1, "draws"), done.err
    assert "Noisy.rng repeat from worker to worker and from epoch to epoch" in done.err
    assert "loader = DataLoader(dataset, 8" in done.err


def test_the_jobs_own_status_comes_first_and_its_traceback_is_its_own(audit):
    done = audit("train(); next(iter(DataLoader([1], collate_fn=lambda _: sys.exit(7))))", "faulty")
    assert (done.status, len(done.report["bugs"])) == (7, 1)
    done = audit("next(iter(DataLoader([1], collate_fn=lambda _: 1 / 0)))")
    assert (done.status, "ZeroDivisionError" in done.err, "importlib" in done.err) == (
        1,
        True,
        False,
    )


def test_with_no_loader_nothing_is_said_to_pass(cli, python37):
    done = cli("audit", "--", "sh", "-c", f"{python37} -c 'import sys; print(len(sys.meta_path))'")
    assert (done.status, done.out, "no loader was seen" in done.err) == (3, "4\n", True)


def test_the_jobs_own_sitecustomize_still_runs(audit, tmp_path):
    (tmp_path / "own").mkdir()
    (tmp_path / "own/sitecustomize.py").write_text("NAME = 'mine'")
    done = audit("train(); print(sys.modules['sitecustomize'].NAME)", PYTHONPATH=tmp_path / "own")
    assert (done.status, done.out.split()[-1]) == (0, "mine")


def test_an_error_of_the_agent_switches_it_off_and_the_job_goes_on(audit):
    done = audit("sys.modules['_loaderguard.agent.epochs'].create = None; train()")
    assert (done.status, len(done.out.splitlines()), done.report["job_status"]) == (3, 2, 0)
    assert "the agent met an error of its own" in done.err


def test_a_bug_is_printed_while_the_job_runs_and_a_killed_job_has_its_report(tmp_path):
    (tmp_path / "train.py").write_text(JOB)
    command = [
        *AUDIT,
        "--",
        sys.executable,
        "train.py",
        "train(Stream()); input(); os.kill(os.getpid(), 9)",
    ]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, cwd=tmp_path, text=True, **pipes) as run:
        assert any(line.startswith("BUG 1, wrong-data") for line in run.stderr)
        _, rest = run.communicate("\n")
    report = json.loads((tmp_path / "report.json").read_text())
    assert (run.returncode, len(report["bugs"]), "BUG" in rest) == (128 + signal.SIGKILL, 1, False)


def test_machines_are_judged_together_and_missing_ranks_are_named(audit, cli, tmp_path):
    program = (
        "train(sampler=range(24 * int(os.environ['RANK']), 40 + 24 * int(os.environ['RANK'])))"
    )
    for rank in range(2):
        assert audit(program, flags=["--records", "kept"], RANK=rank, WORLD_SIZE=3).status == 0
    done = cli("report", "kept", "--json", "report.json")
    assert (done.status, [bug["finding"]["rule"] for bug in done.report["bugs"]]) == (1, ["ranks"])
    assert "there are no records of rank 2, of 3 ranks" in done.out
    assert "16 of 80 samples" in cli("report", "report.json").out


def test_stored_records_open_and_damaged_ones_are_named(cli, tmp_path):
    shutil.copytree(STORED / "records-format-1", tmp_path / "kept")
    done = cli("report", "kept")
    assert (done.status, "Noisy.rng repeat" in done.out) == (1, True), done.err
    first = min((tmp_path / "kept").rglob("*.epoch"))
    first.write_bytes(first.read_bytes().replace(b'"keys":"', b'"keys":"zz'))
    assert f"{first.name} is damaged" in cli("report", "kept").out
    (process,) = (tmp_path / "kept").rglob("process.json")
    process.write_text(process.read_text().replace('"format":1', '"format":2'))
    done = cli("report", "kept")
    assert (done.status, "format" in done.err, "Traceback" in done.err) == (2, True, False)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["audit"], "give either a command"),
        (["audit", "train.py"], "give either a command"),
        (["audit", "--python", "python", "--", "touch", "ran"], "--python is only for"),
        (["audit", "--after", "none.json", "--", "touch", "ran"], "none.json"),
        (["audit", "--records", "/dev/null/kept", "--", "touch", "ran"], "/dev/null/kept"),
        (["report", "."], "has no records"),
    ],
)
def test_bad_usage_starts_nothing(words, said, cli, tmp_path):
    done = cli(*words)
    assert (done.status, said in done.err, [*tmp_path.iterdir()]) == (2, True, []), done.err
