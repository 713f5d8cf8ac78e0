"""Skipping timed waits changes how long a run takes, and nothing else."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path

import pytest

from loaderguard import linux
from loaderguard.findings import Kind, Verdict
from loaderguard.fuzzing.failures import Failure
from loaderguard.judge.occurrences import occurrences_in
from loaderguard.run.session import Session
from loaderguard.run.supervisor import Mode
from loaderguard.scenario import Scenario
from loaderguard.steps import Finish, Hold, Iter, Next, Pause
from loaderguard.targets import resolve
from loaderguard.triage.confirmation import Confirmations
from loaderguard.triage.study import Study

EPOCH = Scenario("epoch", [Iter(), Finish()])
ONE = "static_mode_exit/finish-then-exit"


@pytest.fixture(autouse=True)
def compiler(needed):
    needed("cc", shutil.which("cc"))


@pytest.fixture
def other_program(tmp_path):
    """It is slower than any loader that skips its waits, and faster than any that does not."""
    done = threading.Event()

    def answer():
        while not done.wait(0.01):
            for request in tmp_path.glob("request-*"):
                variables = linux.read(f"/proc/{request.name.partition('-')[2]}/environ")
                if "clock.so" not in variables:
                    request.unlink()

    thread = threading.Thread(target=answer)
    thread.start()
    yield
    done.set()
    thread.join()


def save_epoch(folder, target):
    saved = {"loaderguard": "scenario", "format": 1, "target": target, **EPOCH.to_json()}
    (folder / "epoch.json").write_text(json.dumps(saved))


def test_hang_with_polling_is_named_without_waiting_for_it(session_for):
    with session_for("patient.py:polls_for_ever") as session:
        result, history = session.run(EPOCH, "test", Mode.FULL)
        again = session.judge(EPOCH, "test")
    for each in (result, again):
        assert [(f.kind, f.place) for f in each.findings] == [("hang", "patient.py:polls_for_ever")]
        assert each.skipped > 1
    # The subject's stamps and the supervisor's are on one clock.
    assert history.events[-1].time - history.events[0].time >= 10


@pytest.mark.sampled(one_in=3)
@pytest.mark.parametrize(
    ("loader", "scenario", "kinds"),
    [
        ("sleeps_within_the_contract", EPOCH, []),
        ("sleeps_too_long", EPOCH, ["stall"]),
        ("works_in_bursts", Scenario("pause", [Iter(), Next(), Pause(3)]), []),
    ],
)
def test_findings_are_those_of_the_wall_clock(loader, scenario, kinds, session_for):
    with session_for(f"patient.py:{loader}") as session:
        skipping = session.judge(scenario, "test")
    with Session(session.target, session.capabilities, wall_clock=True) as wall_clock:
        waiting = wall_clock.judge(scenario, "test")
    assert [each.kind for each in skipping.findings] == kinds
    assert [each.kind for each in waiting.findings] == kinds
    assert waiting.skipped == 0


def test_hold_is_released_before_a_timeout_that_comes_later(judge):
    def run(seconds):
        scenario = Scenario("hold", [Hold(1, seconds=seconds), Iter(), Finish()])
        return judge("patient.py:gives_up_after_30_s", scenario)

    patient, too_patient = run(20), run(40)
    assert (patient.verdict, patient.skipped > 1) == (Verdict.PASS, True)
    assert [each.kind for each in too_patient.findings] == ["wrong-error"]


def test_one_scenario_of_a_bug_is_confirmed(session_for, monkeypatch):
    with (
        session_for("patient.py:sleeps_too_long") as session,
        Confirmations(session) as confirmations,
    ):
        results = [session.judge(EPOCH, name) for name in ("first", "second")]
        played, run = [], Session.run
        monkeypatch.setattr(Session, "run", lambda *a: played.append(a[2]) or run(*a))
        assert confirmations.settle(results) == results
    assert played == ["first"]


@pytest.mark.sampled(one_in=2)
@pytest.mark.usefixtures("other_program")
@pytest.mark.parametrize("jobs", [1, 2])
def test_check_takes_back_what_the_wall_clock_does_not_show(cli, loaders, jobs):
    target = f"{loaders}/patient.py:waits_for_another_program"
    chosen = f"{ONE} or remainder-of-one"
    done = cli("check", target, "-k", chosen, "--jobs", jobs, "--json", "report.json")
    assert done.status == 0, done.out
    assert (done.out.count("NOT CONFIRMED "), done.out.count("BUG ")) == (2, 0)
    assert [each["verdict"] for each in done.report["results"]].count("pass") == 2


@pytest.mark.thorough
@pytest.mark.usefixtures("other_program")
def test_replay_and_pytest_take_it_back_too(cli, loaders, tmp_path):
    target = f"{loaders}/patient.py:waits_for_another_program"
    save_epoch(tmp_path, target)
    assert "reproduced 0 of 1" in cli("replay", "epoch.json").out
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "epoch.json"], cwd=tmp_path, capture_output=True, text=True
    )
    assert "1 passed" in done.stdout


@pytest.mark.thorough
def test_fuzzer_does_not_blame_what_only_skipping_shows(judge):
    result = judge("patient.py:polls_for_ever", EPOCH)
    assert result.findings[0].kind is Kind.HANG
    seen = Study.without_a_run(occurrences_in([result])[0])
    assert Failure(replace(seen, reproduced=0, tries=3)).judged.verdict is Verdict.INCONCLUSIVE
    assert Failure(replace(seen, reproduced=1, tries=3)).judged.verdict is Verdict.FAIL


@pytest.mark.thorough
@pytest.mark.parametrize("how", ["check", "settings", "replay", "fuzz", "pytest"])
def test_wall_clock_preloads_nothing(cli, tmp_path, how):
    (tmp_path / "mine.py").write_text(
        "import os\n"
        "def load(dataset):\n"
        "    open('clock' if 'LOADERGUARD_CLOCK' in os.environ else 'wall', 'w').close()\n"
        "    return ([dataset[i]] for i in range(len(dataset)))\n"
    )
    save_epoch(tmp_path, "mine.py:load")
    if how == "pytest":
        command = [sys.executable, "-m", "pytest", "epoch.json", "--loader-wall-clock"]
        subprocess.run(command, cwd=tmp_path, check=True)
    elif how == "settings":
        (tmp_path / "pyproject.toml").write_text("[tool.loaderguard]\nwall-clock = true")
        cli("check", "mine.py:load", "-k", ONE, "--jobs", 1)
    else:
        arguments = {
            "check": ["mine.py:load", "-k", ONE, "--jobs", 2],
            "replay": ["epoch.json"],
            "fuzz": ["mine.py:load", "--seconds", 1, "--seed", 1, "--jobs", 1],
        }
        cli(how, *arguments[how], "--wall-clock")
    assert ((tmp_path / "wall").exists(), (tmp_path / "clock").exists()) == (True, False)


def test_run_without_a_compiler_says_so(cli, tmp_path):
    variables = {"CC": "no-such-compiler", "XDG_CACHE_HOME": tmp_path}
    done = cli("check", "-k", ONE, "--jobs", 1, "--json", "report.json", **variables)
    assert done.status == 0
    assert "timed waits are not skipped, as there is no C compiler" in done.out
    assert "no C compiler" in done.report["caveat"]


@pytest.mark.parametrize("refusal", ["unset LD_PRELOAD", '[ -z "$LD_PRELOAD" ] || exit 9'])
def test_interpreter_that_cannot_preload_runs_on_the_wall_clock(tmp_path, loaders, refusal):
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\n{refusal}\nexec {sys.executable} "$@"\n')
    python.chmod(0o755)
    with Session(resolve(f"{loaders}/sound.py:PollingThread", python=str(python))) as session:
        assert "cannot preload the clock" in session.capabilities.caveats
        result = session.judge(Scenario("pause", [Iter(), Next(), Pause()]), "test")
    assert (result.verdict, result.skipped) == (Verdict.PASS, 0)


def test_ctrl_c_ends_a_confirmation(loaders, tmp_path):
    target = f"{loaders}/patient.py:polls_for_ever"
    (tmp_path / "tmp").mkdir()
    with subprocess.Popen(
        [sys.executable, "-u", "-m", "loaderguard", "check", target, "-k", ONE, "--jobs", "1"],
        cwd=tmp_path,
        env={**os.environ, "TMPDIR": str(tmp_path / "tmp")},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as check:
        assert any(line.startswith("Confirming") for line in check.stdout)
        started = linux.descendants(check.pid)
        check.send_signal(signal.SIGINT)
        assert "Traceback" not in check.stdout.read()
    assert check.returncode == 130
    assert not any(Path(f"/proc/{pid}").exists() for pid in started)
    assert os.listdir(tmp_path / "tmp") == []
