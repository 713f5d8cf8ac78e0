"""The step that stops a loader while its workers start, on loaders of other designs."""

import subprocess
import sys

import pytest

from loaderguard.findings import Kind, Verdict
from loaderguard.render.scripts import render_script
from loaderguard.targets import resolve

INTERRUPTS = "start_interrupted/interrupts-leave-nothing"


@pytest.mark.parametrize("scenario", [INTERRUPTS, "start_interrupted/closes-leave-nothing"])
def test_sound_loader_passes(judge, scenario):
    assert judge("starting.py:Sound", scenario).verdict is Verdict.PASS


@pytest.mark.parametrize(
    ("target", "reason"),
    [("starting.py:Unguarded", "its contract"), ("starting.py:Inline", "no worker process")],
)
def test_what_was_not_provoked_is_no_pass(judge, target, reason):
    result = judge(target, INTERRUPTS)
    assert result.verdict is Verdict.UNSUPPORTED
    assert reason in result.reason


def test_unguarded_start_leaks_and_its_script_shows_that(judge, guard_for, loaders, tmp_path):
    result = judge("starting.py:Leaks", INTERRUPTS)
    assert [finding.kind for finding in result.findings] == [Kind.LEAK]
    target, script = resolve(f"{loaders}/starting.py:Leaks"), tmp_path / "script.py"
    with guard_for("starting.py:Leaks") as guard:
        script.write_text(render_script(result, target, guard.capabilities))
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert done.returncode == 1
    assert "growth" in done.stderr
