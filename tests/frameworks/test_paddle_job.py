"""`audit` and `watch` on jobs for Paddle."""

import importlib.util
import sys
from pathlib import Path

import pytest

TESTS = Path(__file__).parents[1]
SHARED_MODE = ("class GlobalThreadLocal(threading.local):", "class GlobalThreadLocal:")


@pytest.fixture(autouse=True)
def _paddle(needed):
    needed("paddle", importlib.util.find_spec("paddle"))


def test_audit_blames_the_dataset_for_its_fault_and_not_for_paddles(cli):
    target = f"{TESTS}/jobs/faulty_jobs.py:unsplit_bare"
    budget = ["--seconds", 600]
    done = cli("audit", target, *budget, "--json", "report.json", JOBS_FRAMEWORK="paddle.io")
    assert [each["finding"]["rule"] for each in done.report["bugs"]] == ["repeated"], done.out
    assert "paddle's loader does that after a break" in done.report["caveat"]


def test_audit_follows_a_job_into_paddles_workers(cli):
    script = TESTS / "frameworks/jobs/train_with_paddle.py"
    done = cli("audit", "--json", "report.json", "--", sys.executable, script)
    (bug,) = done.report["bugs"]
    assert "Rows.generator repeat from worker to worker and from epoch" in bug["title"], done.err
    roles = [(loader["role"], loader["distinct_samples"]) for loader in done.report["loaders"]]
    assert roles == [("training", 64), ("evaluation", 64)]


def test_watch_recognises_the_error_of_a_shared_mode(cli, edited_copy):
    fork = edited_copy("paddle", "base/framework.py", SHARED_MODE)
    script = TESTS / "frameworks/jobs/break_with_paddle.py"
    done = cli("watch", "--json", "report.json", "--", sys.executable, script, PYTHONPATH=fork)
    (bug,) = done.report["bugs"]
    assert (done.status, bug["kind"]) == (1, "exit-noise"), done.err
    assert bug["report"].endswith("/46774")
