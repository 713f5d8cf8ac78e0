"""Each law of `audit` on a PyTorch job that breaks it, on that job fixed, and on lookalikes."""

import importlib.util
import re
import sys
from pathlib import Path

import pytest

from loaderguard.files.records import RecordFolder
from loaderguard.judge.audit.job import jobs_of
from loaderguard.judge.audit.verdict import judge_jobs

SCRIPT = Path(__file__).parent / "jobs/training.py"
# The jobs are read as text, so that collecting these tests needs no PyTorch.
TEXT = "".join(
    file.read_text()
    for name in ("faulty", "healthy")
    for file in sorted(SCRIPT.parent.glob(f"{name}_*.py"))
)
FAULTY = {
    name: (rule, words)
    for rule, words, name in re.findall(r'@faulty\(\s*"(.*?)",\s*"(.*?)".*?\ndef (\w+)', TEXT, re.S)
}
HEALTHY = re.findall(r"@healthy.*\ndef (\w+)", TEXT)


@pytest.fixture
def bugs_of(cli, needed, tmp_path):
    needed("torch", importlib.util.find_spec("torch"))

    def run(names):
        done = cli(
            "audit",
            "--records",
            "kept",
            "--json",
            "report.json",
            "--",
            sys.executable,
            SCRIPT,
            tmp_path,
            *names,
        )
        assert done.report["job_status"] == 0, done.err
        assert not any("error" in reason for reason in done.report["unchecked"]), done.err
        jobs = jobs_of(RecordFolder(tmp_path / "kept").ranks(), is_over=True)
        return {job.ranks[0].process.program: judge_jobs([job]).bugs for job in jobs}

    return run


def test_each_fault_is_named_for_its_cause(bugs_of):
    found = bugs_of(FAULTY)
    assert {name: {bug.rule for bug in bugs} for name, bugs in found.items()} == {
        name: {rule} for name, (rule, _) in FAULTY.items()
    }
    for name, (bug, *_) in found.items():
        assert FAULTY[name][1] in f"{bug.message} {bug.received}"
        assert Path(bug.stacks[0].place.file).parent == SCRIPT.parent


@pytest.mark.parametrize(
    "names", [[f"{name}+" for name in FAULTY], HEALTHY], ids=["fixed", "healthy"]
)
def test_no_healthy_job_is_accused(names, bugs_of):
    assert bugs_of(names) == {name: [] for name in names}
