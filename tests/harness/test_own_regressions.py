"""The user's own modules and saved scenarios, run beside the catalogue."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

GUIDE = (Path(__file__).parents[2] / "docs/how-to.md").read_text()
MODULE = re.search(r"## Write your own regression.*?```python\n(.*?)```", GUIDE, re.DOTALL)[1]
SAVED = {"format": 1, "target": "gone.py:Loader", "steps": [{"step": "iter"}, {"step": "finish"}]}
THIRD_SKIPS = """\
class Loader:
    def __init__(self, dataset):
        self.dataset, self.epochs = dataset, 0

    def __iter__(self):
        self.epochs += 1
        return map(self.dataset.__getitem__, range(self.epochs == 3, len(self.dataset)))
"""


@pytest.fixture
def guard(tmp_path):
    (folder := tmp_path / "guard").mkdir()
    (folder / "third_epoch.py").write_text(MODULE)
    (folder / "plain.json").write_text(json.dumps(SAVED))
    (folder / "script.py").write_text("raise SystemExit('a script is not run')")
    (tmp_path / "mine.py").write_text(THIRD_SKIPS)
    return folder


def verdicts(report):
    return {each["id"]: each["verdict"] for each in report["results"]}


@pytest.mark.sampled(one_in=2)
@pytest.mark.parametrize("jobs", [1, 2])
@pytest.mark.slow
def test_own_scenarios_are_reported_and_baselined_as_ours_are(jobs, guard, cli, tmp_path):
    command = ["check", "mine.py:Loader", f"--jobs={jobs}", "-k", "third_epoch or guard/plain"]
    done = cli(*command, "--regressions=guard", "--json=report.json")
    assert verdicts(done.report) == {
        "guard/plain": "pass",
        "third_epoch/skips[no-workers]": "fail",
        "third_epoch/skips[2-workers]": "unsupported",
    }
    (bug,) = done.report["bugs"]
    assert bug["report"] == "https://example.com/tracker/12"
    assert "--regressions guard -k" in bug["again"]

    settings = '[tool.loaderguard]\nregressions = ["guard"]\nbaseline = "known.toml"\n'
    (tmp_path / "pyproject.toml").write_text(settings)
    assert cli(*command, "--update-baseline", "--strict-baseline").status == 0
    assert "third_epoch/skips[no-workers]" in (tmp_path / "known.toml").read_text()


def test_pytest_runs_them_too(guard, tmp_path):
    ours = ["--loader=mine.py:Loader", "--loader-regressions=guard", "-k", "third_epoch"]
    command = [sys.executable, "-m", "pytest", "--pyargs", "loaderguard.regressions", *ours]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "1 failed, 1 skipped" in done.stdout


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "import Break",
            "import Brake",
            "line 3: cannot import name 'Brake' .* Did you mean 'Break'",
        ),
        ("RESET_EPOCH", "RESET_EPOCHS", "line 9: AttributeError"),
        ("STEPS = [", "STEPS = [[", r"line \d: SyntaxError"),
        ("[Iter(), Finish(), R", "[Finish(), R", r"step 1 \(finish\) is impossible"),
        ('"third_epoch"', '"chunk_buffer"', "the name 'chunk_buffer' is taken"),
        ("regression = ", "", "it assigns no Regression"),
    ],
)
def test_bad_module_is_refused_before_the_target_is_loaded(old, new, message, guard, cli):
    (guard / "third_epoch.py").write_text(MODULE.replace(old, new))
    done = cli("check", "torch", "--python=/bin/false", "--regressions=guard/third_epoch.py")
    assert (done.status, done.out) == (2, "")
    assert re.search(f"third_epoch.py.*{message}", done.err), done.err


@pytest.mark.parametrize(
    ("path", "message"), [("gaurd", "Did you mean 'guard'"), ("empty", "no regression or scenario")]
)
def test_path_with_nothing_to_run_is_refused(path, message, guard, cli, tmp_path):
    (tmp_path / "empty").mkdir()
    done = cli("check", "--regressions", path)
    assert done.status == 2
    assert message in done.err


def test_selection_of_nothing_is_refused_before_the_target_is_loaded(cli):
    done = cli("check", "torch", "--python=/bin/false", "-k", "teardown and resume")
    assert done.status == 3
    assert done.out.startswith("No scenario matches")
