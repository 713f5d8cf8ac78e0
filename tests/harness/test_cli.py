import json
import os
import signal
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import pytest

from loaderguard.files.writing import write_text

SAMPLE = {
    "structure_queue",
    "iterable_blocking",
    "chunk_buffer",
    "static_mode_exit",
    "partial_read",
}
ONE = "static_mode_exit/finish-then-exit"


def test_list_names_the_regressions(cli):
    done = cli("list")
    assert done.status == 0
    assert set(done.out.split()) >= SAMPLE


@pytest.mark.slow
def test_check_writes_a_report_and_ignores_the_users_pytest_setup(cli, tmp_path):
    (tmp_path / "conftest.py").write_text("raise SystemExit('must not be read')")
    (tmp_path / "pytest.ini").write_text("[pytest]\naddopts = --no-such-flag")
    done = cli(
        "check",
        "-k",
        "static_mode_exit",
        "--jobs",
        2,
        "--json",
        "report.json",
        PYTEST_ADDOPTS="--nor-this",
    )
    assert done.status == 0, done.out + done.err
    assert (done.report["format"], done.report["target"]) == (1, "reference")
    assert {(each["regression"], each["verdict"]) for each in done.report["results"]} == {
        ("static_mode_exit", "pass")
    }
    assert {path.name for path in tmp_path.iterdir()} == {
        "conftest.py",
        "pytest.ini",
        "report.json",
    }


@pytest.mark.thorough
def test_failure_prints_expected_received_and_a_command_that_repeats_it(cli, loaders):
    name = "structure_queue/break-then-iterate[no-workers]"
    done = cli(
        "check",
        f"{loaders}/faulty.py:SharesItsQueue",
        "-k",
        name,
        "--jobs",
        1,
        "--fresh",
        "--json",
        "report.json",
    )
    assert done.status == 1
    assert "expected   samples [0, 1, 2, 3]\n  got        samples [4, 5, 6, 7]" in done.out
    assert f"--fresh -k '{name}'" in done.out
    (result,) = done.report["results"]
    assert (result["id"], result["verdict"], result["findings"][0]["kind"]) == (
        name,
        "fail",
        "wrong-data",
    )


@pytest.mark.thorough
def test_module_target_is_found_through_pythonpath(cli, loaders):
    assert cli("check", "sound:generator", "-k", ONE, "--jobs", 1, PYTHONPATH=loaders).status == 0


def test_adapter_class_sets_the_contract(cli, tmp_path):
    (tmp_path / "mine.py").write_text(
        "from loaderguard import Adapter, Contract\n"
        "def backwards(dataset):\n"
        "    return ([dataset[i]] for i in reversed(range(len(dataset))))\n"
        "class Mine(Adapter):\n"
        "    factory = backwards\n"
        "    contract = Contract(ordered=False)\n"
    )
    assert cli("check", "mine.py:backwards", "-k", ONE, "--jobs", 1).status == 1
    assert cli("check", "mine.py:Mine", "-k", ONE, "--jobs", 1).status == 0


def test_targets_text_stays_text(cli, loaders):
    done = cli("check", f"{loaders}/faulty.py:raises_markup_at_exit", "-k", ONE, "--jobs", 1)
    assert r"[bold red]markup[/] and \x1b[2Jescapes" in done.out
    assert "\x1b" not in done.out


@pytest.mark.parametrize("selection", ["no_such_scenario", "shards-worker-raises"])
def test_a_run_that_checked_nothing_is_no_success(selection, cli, loaders):
    assert cli("check", f"{loaders}/sound.py:generator", "-k", selection, "--jobs", 1).status == 3


@pytest.mark.sampled(one_in=3)
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("troch", "Did you mean 'torch'?"),
        ("missing.py:make", "no such file"),
        ("no.such.module:make", "no module 'no.such.module'"),
        ("{}/sound.py", "say which function or class"),
        ("{}/sound.py:generater", "Did you mean 'generator'?"),
        ("{}/sound.py:generator --like padle", "Did you mean 'paddle'?"),
        ("--python /no/such/python", "no such interpreter"),
        ("--python true", "could not run a scenario"),
        ("--json no/folder/report.json", "there is no folder"),
        (f"--json {'x' * 300}", "name too long"),
        ("{}/unusable.py:ListsItsKinds", "supported() must give a tuple of options"),
        ("--jobs 0", "must be more than 0"),
        ("-k (", "-k"),
        ("{}/unusable.py:not_callable", "not a function or class"),
        ("{}/unusable.py:raises", "OSError: no configuration file (at "),
        ("{}/unusable.py:raises_with_workers", "num_workers=2) raised KeyError"),
        ("{}/unusable.py:cannot_start_workers", "num_workers=2) raised ValueError"),
        ("{}/unusable.py:fails_to_start_workers", "did not come up"),
        ("{}/unusable.py:hangs", "hangs (at "),
        ("{}/unusable.py:exits", "exited with status 9"),
        ("{}/unusable.py:no_ids", "no sample id can be found"),
        ("{}/unusable.py:not_iterable", "returned int, which is not iterable"),
        ("{}/unusable.py:needs_more", "'config'"),
    ],
)
def test_bad_input_gets_a_short_message_and_status_2(arguments, message, cli, loaders):
    done = cli("check", *(word.format(loaders) for word in arguments.split()))
    assert done.status == 2
    assert message in done.err
    assert "Traceback" not in done.err
    assert "FAIL" not in done.out


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def broken(:", "SyntaxError"),
        ("import absent", "Install it for"),
        ("import loaderguard\nloaderguard.Contract(stall_after=None)", "stall_after must be a"),
    ],
)
def test_file_that_cannot_be_imported(source, message, cli, tmp_path):
    (tmp_path / "mine.py").write_text(source)
    done = cli("check", "mine.py:make")
    assert done.status == 2
    assert message in done.err


def test_missing_framework_says_what_to_install_and_where(cli, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    done = cli("check", "paddle", "--python", "bare/bin/python")
    assert done.status == 2
    assert f"{tmp_path}/bare/bin/python -m pip install paddlepaddle" in done.err


@pytest.mark.parametrize(
    ("target", "status"),
    [("sound.py:generator", 0), ("faulty.py:aborts_at_exit", 1), ("sound.py:nope", 2)],
)
@pytest.mark.slow
def test_plain_pytest_runs_the_regressions(target, status, loaders, tmp_path):
    command = ["--pyargs", "loaderguard.regressions", "--loader", f"{loaders}/{target}", "-k", ONE]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *command], cwd=tmp_path, capture_output=True
    )
    assert done.returncode == status, done.stdout


@pytest.mark.thorough
@pytest.mark.parametrize("jobs", ["-n0", "-n2"])
def test_inconclusive_saved_scenario_is_no_success_under_pytest(jobs, loaders, tmp_path):
    saved = {
        "loaderguard": "scenario",
        "format": 1,
        "target": f"{loaders}/wild.py:runs_out_of_room_later",
        "steps": [{"step": "iter"}, {"step": "finish"}],
    }
    (tmp_path / "saved.json").write_text(json.dumps(saved))
    done = subprocess.run([sys.executable, "-m", "pytest", jobs, "."], cwd=tmp_path)
    assert done.returncode == 3


def test_report_in_shared_memory_is_replaced_like_any_file():
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as file:
        for text in ("old", "new"):
            write_text(Path(file.name), text)
        assert Path(file.name).read_text() == "new"


def processes_with(variable):
    found = []
    for environ in Path("/proc").glob("[0-9]*/environ"):
        try:
            if variable.encode() in environ.read_bytes():
                found.append(int(environ.parent.name))
        except OSError:
            continue
    return found


@pytest.mark.sampled(one_in=2)
@pytest.mark.parametrize("jobs", [1, 2])
@pytest.mark.parametrize("send", [os.killpg, os.kill], ids=["group", "process"])
def test_ctrl_c_leaves_nothing(send, jobs, loaders, tmp_path):
    segment, ready, scratch = f"guard{uuid.uuid4().hex}", tmp_path / "ready", tmp_path / "scratch"
    os.mkfifo(ready)
    scratch.mkdir()
    target = f"{loaders}/faulty.py:hangs_holding_shared_memory"
    with subprocess.Popen(
        [sys.executable, "-m", "loaderguard", "check", target, "-k", ONE, "--jobs", str(jobs)],
        env={**os.environ, "SEGMENT": segment, "READY": str(ready), "TMPDIR": str(scratch)},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        start_new_session=True,
    ) as run:
        assert int(ready.read_text()) in processes_with(segment)
        assert Path("/dev/shm", segment).exists()
        send(run.pid, signal.SIGINT)
        assert run.stderr.read().strip() == b"loaderguard: interrupted"
    assert run.returncode == 130
    assert processes_with(segment) == []
    assert list(scratch.iterdir()) == []
    assert not Path("/dev/shm", segment).exists()
