import importlib
import sys
from pathlib import Path

import pytest

from loaderguard.files.report import Report

JOBS = Path(__file__).parents[1] / "jobs"
sys.path.insert(0, str(JOBS))
FAULTS = importlib.import_module("faulty_jobs").FAULTS
SOUND = importlib.import_module("sound_jobs").SOUND
sys.path.remove(str(JOBS))

OWN_FAULTS = """
import os, time

def needs_more(path, num_workers): ...
def raises(): raise ValueError("no such split")
def returns_nothing(): ...
def returns_two(): return [1], [2]
def dies(): os._exit(4)
def is_empty(): return iter([])

class Damaged:
    def __len__(self): return 20
    def __getitem__(self, index): return 1 / (index - 9)

class Slow(Damaged):
    def __getitem__(self, index): time.sleep(60)
"""


@pytest.fixture
def audit(cli):
    def run(target, *flags):
        budget = ["--batches", 40, "--seconds", 5 if "slow" in target else 600]
        return cli("audit", JOBS / target, "--json", "report.json", *budget, *flags)

    return run


@pytest.mark.sampled(one_in=12)
@pytest.mark.parametrize("name", FAULTS)
@pytest.mark.slow
def test_fault_is_named_once(name, audit, tmp_path):
    kind, words = FAULTS[name]
    done = audit(f"faulty_jobs.py:{name}")
    bugs = Report.load(tmp_path / "report.json").bugs
    assert (done.status, [each.kind for each in bugs]) == (1, [kind]), done.out + done.err
    assert words in done.out


@pytest.mark.sampled(one_in=12)
@pytest.mark.parametrize("name", SOUND)
@pytest.mark.slow
def test_sound_job_passes(name, audit):
    done = audit(f"sound_jobs.py:{name}")
    assert (done.status, done.report["bugs"]) == (0, []), done.out + done.err
    unchecked = [
        each["topic"] for each in done.report["checks"] if each["verdict"] == "unsupported"
    ]
    assert set(unchecked) <= {"ranks"}


def test_part_of_an_epoch_is_called_that(audit):
    done = audit("sound_jobs.py:augmented_and_shuffled", "--batches", 3)
    assert done.status == 0
    assert "only the first 3 batches" in done.out
    assert "only the first 3 batches" in done.report["caveat"]


@pytest.mark.sampled(one_in=4)
@pytest.mark.parametrize(
    ("name", "status", "said"),
    [
        ("needs_more", 2, "it needs path"),
        ("raises", 2, "ValueError: no such split (at job.py:5 in raises)"),
        ("returns_nothing", 2, "it returned None"),
        ("returns_two", 2, "it returned a tuple"),
        ("dies", 2, "exited with status 4"),
        ("is_missing", 2, "has no 'is_missing'"),
        ("Damaged", 2, "(at job.py:13 in __getitem__)"),
        ("is_empty", 3, "gave no batch"),
        ("Slow", 3, "raise --hang-after"),
    ],
)
@pytest.mark.slow
def test_what_is_no_fault_of_the_loading_is_no_finding(name, status, said, cli, tmp_path):
    (tmp_path / "job.py").write_text(OWN_FAULTS)
    hang_after = 0.5 if name == "Slow" else 20
    done = cli("audit", f"job.py:{name}", "--hang-after", hang_after, PYTHONDONTWRITEBYTECODE="")
    assert (done.status, said in done.out + done.err) == (status, True), done.out + done.err
    assert "Traceback" not in done.err
    assert [each.name for each in tmp_path.iterdir()] == ["job.py"]


def test_subject_imports_on_python_37(python37, cli, tmp_path):
    (tmp_path / "job.py").write_text("def batches(): return ([n, n + 1] for n in range(0, 20, 2))")
    done = cli("audit", "job.py:batches", "--python", python37)
    assert done.status == 0, done.out + done.err
