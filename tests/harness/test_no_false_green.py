"""A mistake on the command line neither passes for a success nor costs a file."""

import argparse
import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest

from loaderguard.cli.arguments import output_path
from loaderguard.cli.console import console
from loaderguard.core.errors import UsageError
from loaderguard.engine.report_files import RENDERERS, ReportFiles
from loaderguard.files.comparison import Change, compare
from loaderguard.files.report import Report
from loaderguard.findings import Rule
from loaderguard.run.job_report import report_on_job

STORED = Path(__file__).parent / "stored/report-format-1.json"
EPOCH = "static_mode_exit/finish-then-exit"
COMMANDS = (
    "a\n::error::one\n \u00a0 ::stop-commands::x\r::warning::b ##[error]c ###vso[d] \u2028::e"
)


@pytest.fixture
def report():
    return Report.load(STORED)


@pytest.fixture
def passing(report):
    return replace(report, entries=[e for e in report.entries if e.result.verdict == "pass"])


def files_for(**paths):
    return ReportFiles(paths, {})


def failures_in(file):
    return [failure.get("message") for failure in ElementTree.parse(file).iter("failure")]


@pytest.mark.parametrize("name", ["mine.py:Loader", "a/b.py:c.d", "pkg.module:make", "new.py"])
def test_name_that_looks_like_a_target_is_no_output(name):
    with pytest.raises(argparse.ArgumentTypeError, match="looks like a target"):
        output_path(name)


@pytest.mark.parametrize("name", ["report", "run-12:30.html", "fork:Loader.json", "/dev/stdout"])
def test_other_names_are(name):
    assert output_path(name) == Path(name)


@pytest.mark.sampled(one_in=2)
@pytest.mark.parametrize(
    "arguments",
    [
        "check --html mine.py:Loader",
        "check --out mine:Loader",
        "check --junit torch",
        "fuzz --corpus paddle",
        "check --update-baseline --baseline mine.py:Loader",
    ],
)
def test_forgotten_file_name_does_not_check_the_reference_loader(arguments, cli, tmp_path):
    done = cli(*arguments.split())
    assert (done.status, done.out, list(tmp_path.iterdir())) == (2, "", [])
    assert "Is a file name missing?" in done.err


@pytest.mark.parametrize("kind", RENDERERS)
def test_report_replaces_only_its_own_kind(kind, report, tmp_path):
    ours = {name: render(report) for name, (_, render) in RENDERERS.items()}
    own = ours.pop(kind)
    others = ["[tox]\n", "# Read me\n", "<!doctype html><title>home</title>", '{"format": 1}', "[]"]
    others.append('<?xml version="1.0"?><testsuites><testsuite name="pytest"/></testsuites>')
    file = tmp_path / "file"
    for text in [*ours.values(), *others]:
        file.write_text(text)
        with pytest.raises(UsageError, match="which is not a report"):
            files_for(**{kind: file})
    for text in ("", own):
        file.write_text(text)
        files_for(**{kind: file}).write(replace(report, target="another"), 1)
        assert "another" in file.read_text()


def test_file_made_during_the_run_is_kept_and_the_other_reports_are_written(report, tmp_path):
    files = files_for(json=tmp_path / "a", html=tmp_path / "b")
    (tmp_path / "a").write_text("the job's own")
    with pytest.raises(UsageError, match="--json would overwrite"):
        files.write(report, 1)
    assert ((tmp_path / "a").read_text(), (tmp_path / "b").exists()) == ("the job's own", True)


@pytest.mark.parametrize("verdicts", [[], ["unsupported"]])
def test_run_that_checked_nothing_replaces_no_report(verdicts, report, tmp_path):
    (old := tmp_path / "old.json").write_text(STORED.read_text())
    nothing = replace(report, entries=[e for e in report.entries if e.result.verdict in verdicts])
    files_for(json=old, junit=tmp_path / "new.xml").finish(nothing, 3)
    assert old.read_text() == STORED.read_text()
    assert len(failures_in(tmp_path / "new.xml")) == 1


def test_selection_with_a_typo_replaces_no_report(cli, tmp_path):
    (tmp_path / "report.json").write_text(STORED.read_text())
    done = cli("check", "-k", "typo", "--json=report.json")
    assert (done.status, done.report) == (3, json.loads(STORED.read_text()))
    assert "report.json is kept" in done.err


@pytest.mark.parametrize("status", [0, 1, 3, 130])
def test_junit_has_a_failure_unless_the_status_is_0(status, passing, tmp_path):
    junit, saved = tmp_path / "junit.xml", tmp_path / "saved.json"
    files_for(junit=junit, json=saved).write(passing, status)
    assert len(failures_in(junit)) == bool(status)
    assert RENDERERS["junit"][1](Report.load(saved)) == junit.read_text()


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["watch", "--junit=junit.xml", "--", "sh", "-c", "exit 7"], 7),
        (["check", "missing.py:Loader", "--junit=junit.xml"], 2),
        (
            [
                "check",
                "-k",
                EPOCH,
                "--baseline=stale.toml",
                "--strict-baseline",
                "--junit=junit.xml",
            ],
            1,
        ),
    ],
    ids=["job", "usage", "stale"],
)
def test_command_that_fails_with_no_bug_fails_in_junit(arguments, status, cli, tmp_path):
    (tmp_path / "stale.toml").write_text(
        f'format = 1\n[[known]]\nscenario = "{EPOCH}"\nkind = "hang"\nreason = "why"\n'
    )
    assert cli(*arguments).status == status
    (message,) = failures_in(tmp_path / "junit.xml")
    assert message.startswith(f"exit status {status}")


def test_pytests_own_junit_fails_when_nothing_was_checked(loaders, tmp_path):
    ours = ["--pyargs", "loaderguard.regressions", f"--loader={loaders}/sound.py:generator"]
    command = [sys.executable, "-m", "pytest", *ours, "-k=shards-worker-raises", "--junitxml=j.xml"]
    assert subprocess.run(command, cwd=tmp_path).returncode == 3
    assert len(failures_in(tmp_path / "j.xml")) == 1


def test_pytest_refuses_a_baseline_whose_target_was_not_named(tmp_path):
    (tmp_path / "known.toml").write_text('format = 2\ntarget = "torch"\n')
    ours = ["--pyargs", "loaderguard.regressions", "-k", EPOCH, "--loader-baseline=known.toml"]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *ours], cwd=tmp_path, capture_output=True
    )
    assert (done.returncode, b"no target was named" in done.stdout) == (2, True)


def commands_in(log):
    lines = log.splitlines()
    return [e for e in lines if e.lstrip().startswith("::") or "##[" in e or "##vso[" in e]


def test_targets_text_is_no_workflow_command_in_any_output(capsys):
    finding = Rule.TRACEBACK.broken(0, COMMANDS, output=COMMANDS)
    report = report_on_job("job", [finding], [COMMANDS], {})
    console().print(COMMANDS)
    outputs = [capsys.readouterr().out, *(render(report) for _, render in RENDERERS.values())]
    assert all("error::one" in text for text in outputs)
    assert [commands_in(text) for text in outputs] == [[]] * 5
    assert json.loads(outputs[1])["caveat"] == COMMANDS


def test_error_in_the_first_trial_is_no_workflow_command(cli, tmp_path):
    (tmp_path / "mine.py").write_text(f"def load(dataset):\n    raise OSError({COMMANDS!r})\n")
    done = cli("check", "mine.py:load")
    assert (done.status, "error::one" in done.err, commands_in(done.err)) == (2, True, [])


def compared(tmp_path, old, new, status):
    files_for(json=tmp_path / "old.json").write(old, 0)
    files_for(json=tmp_path / "new.json").write(new, status)
    return compare(tmp_path / "old.json", tmp_path / "new.json")


def test_comparison_with_an_interrupted_run_is_inconclusive(passing, tmp_path):
    assert compared(tmp_path, passing, passing, 0).status == 0
    assert (
        compared(tmp_path, passing, replace(passing, extra={"interrupted": True}), 130).status == 3
    )


def test_comparison_of_two_jobs_sees_their_bugs(tmp_path):
    sound = report_on_job("job", [], [], {})
    broken = report_on_job("job", [Rule.DEADLOCK.broken(0, "stuck")], [], {})
    assert compared(tmp_path, sound, broken, 1).changes == {Change.BROKE: {"hang: stuck": []}}
    assert compared(tmp_path, broken, sound, 0).changes == {Change.FIXED: {"hang: stuck": []}}
    assert compared(tmp_path, broken, broken, 1).status == 0
