"""Nothing of the user's is lost, and nothing of theirs gets in our way or we in theirs."""

import json
import os
import subprocess
import sys
import threading
import uuid
from pathlib import Path

import pytest

from loaderguard.files.baseline import Baseline
from loaderguard.files.baseline_update import update
from loaderguard.observe.linux.machine import usable_cores
from loaderguard.run.session import Session
from loaderguard.scenario import Scenario
from loaderguard.steps import Finish, Iter
from loaderguard.targets import resolve

ONE = "static_mode_exit/finish-then-exit"
SHORT = "def load(dataset):\n    yield [dataset[0]]\n"


def pytest_in(folder, *arguments):
    command = [sys.executable, "-m", "pytest", "-q", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_sweep_removes_what_the_loader_made_and_nothing_that_it_only_used(tmp_path):
    ours, theirs = (f"/dev/shm/guard{uuid.uuid4().hex}" for _ in range(2))
    os.mkfifo(tmp_path / "pid")
    os.mkfifo(tmp_path / "made")
    (tmp_path / "mine.py").write_text(
        "import mmap, os, threading\n"
        "def load(dataset):\n"
        "    yield [dataset[0]]\n"
        f"    open({ours!r}, 'w').close()\n"
        f"    with open('{tmp_path}/pid', 'w') as pipe: print(os.getpid(), file=pipe)\n"
        f"    with open('{tmp_path}/made') as pipe: pipe.read()\n"
        f"    mapped = mmap.mmap(os.open({theirs!r}, os.O_RDWR | os.O_CREAT), 0)\n"
        "    threading.Event().wait()\n"
    )
    made = []

    def other_program():
        pid = int((tmp_path / "pid").read_text())
        made.extend([Path(theirs), Path(f"/dev/shm/job_{pid}_{uuid.uuid4().hex}")])
        for file in made:
            file.write_text("another program's")
        (tmp_path / "made").write_text("")

    threading.Thread(target=other_program, daemon=True).start()
    try:
        with Session(resolve(f"{tmp_path}/mine.py:load")) as session:
            result = session.judge(Scenario("hang", [Iter(), Finish()]), "test")
        assert [each.kind for each in result.findings] == ["hang"]
        assert [each.exists() for each in (Path(ours), *made)] == [False, True, True]
    finally:
        for file in (Path(ours), *made):
            file.unlink(missing_ok=True)


def entry(name, reason='"why"'):
    keys = f'scenario = "a/{name}"  # in {name}\nkind = "hang"\nreason = {reason}\n'
    return f"# above {name}\n[[known]]\n{keys}"


@pytest.mark.parametrize("between", ["", "\n"])
@pytest.mark.parametrize("gone", range(3))
def test_each_comment_stays_with_its_entry(gone, between, tmp_path):
    entries = [entry("one", '"""\n[[known]]\n# no comment"""'), entry("two"), entry("three")]
    top, end = "# ours\nformat = 1\n\n# a section\n\n", "\n# the end\n"
    (file := tmp_path / "known.toml").write_text(top + between.join(entries) + end)
    baseline = Baseline.load(file)
    update(file, baseline, [], [baseline.entries[gone]])
    del entries[gone]
    assert file.read_text().split() == (top + "".join(entries) + end).split()


def test_update_keeps_the_files_mode_and_an_edit_made_during_the_run(cli, tmp_path):
    (file := tmp_path / "known.toml").write_text("format = 1\n")
    file.chmod(0o640)
    edit = "open('known.toml', 'w').write('# edited meanwhile\\nformat = 1\\n')\n"
    (tmp_path / "mine.py").write_text(edit + SHORT)
    done = cli("check", "mine.py:load", "-k", ONE, "--baseline", file, "--update-baseline")
    assert done.status == 0
    assert file.read_text().startswith("# edited meanwhile")
    assert (len(Baseline.load(file).entries), file.stat().st_mode & 0o777) == (1, 0o640)


@pytest.mark.parametrize("arguments", [["--loader", "theirs"], ["--loader=theirs", "-n2"], []])
@pytest.mark.parametrize("folder", [".", "tests"])
def test_project_keeps_its_own_loader_option(folder, arguments, tmp_path):
    (tmp_path / folder).mkdir(exist_ok=True)
    (tmp_path / folder / "conftest.py").write_text(
        "def pytest_addoption(parser):\n"
        "    parser.addoption('--loader', default='theirs')\n"
        "    parser.addoption('--fuzz-seed', default='abc')\n"
    )
    (tmp_path / folder / "test_own.py").write_text(
        "def test_own(pytestconfig):\n    assert pytestconfig.getoption('loader') == 'theirs'\n"
    )
    assert "1 passed" in pytest_in(tmp_path, *arguments).stdout


def test_our_target_can_still_be_named_in_such_a_project(tmp_path):
    (tmp_path / "conftest.py").write_text(
        "def pytest_addoption(parser): parser.addoption('--loader')"
    )
    (tmp_path / "mine.py").write_text(SHORT)
    ours = ["--pyargs", "loaderguard.regressions", "-k", ONE, "--loaderguard-target=mine.py:load"]
    assert "wrong-data" in pytest_in(tmp_path, *ours).stdout


@pytest.mark.slow
def test_saved_scenario_is_known_by_the_entry_that_fuzz_wrote(cli, tmp_path):
    (tmp_path / "mine.py").write_text("def load(dataset):\n    yield [dataset[0]] * 2\n")
    fuzz = ["fuzz", "mine.py:load", "--seconds=1", "--jobs=1", "--seed=1"]
    assert cli(*fuzz, "--baseline=known.toml", "--update-baseline").status == 0
    assert pytest_in(tmp_path, "findings/bugs").returncode == 1
    assert pytest_in(tmp_path, "findings/bugs", "--loader-baseline=known.toml").returncode == 0


@pytest.mark.thorough
@pytest.mark.parametrize("target", ["reference", "mine.py:ForkedOnPipes", "mine:ForkedOnPipes"])
def test_working_folder_may_hold_modules_with_standard_names(target, cli, loaders, tmp_path):
    for name in ("random", "queue"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('not the standard one')")
    (tmp_path / "mine.py").write_text((loaders / "sound.py").read_text())
    selection = ["-k", "remainder-of-one or spawned"]
    done = cli("check", target, "--jobs=2", *selection, new_interpreter=True)
    assert done.status == 0, done.out + done.err


def test_reader_of_the_output_may_leave(tmp_path):
    (tmp_path / "mine.py").write_text(SHORT)
    reading, writing = os.pipe()
    os.close(reading)
    command = ["-m", "loaderguard", "check", "mine.py:load", "-k", ONE, "--json=report.json"]
    done = subprocess.run(
        [sys.executable, *command], cwd=tmp_path, stdout=writing, stderr=subprocess.PIPE
    )
    os.close(writing)
    assert (done.returncode, done.stderr) == (1, b"")
    assert json.loads((tmp_path / "report.json").read_text())["results"]


@pytest.mark.thorough
@pytest.mark.parametrize("command", [["check", "-k", ONE], ["fuzz", "--seconds=1", "--seed=1"]])
def test_path_that_is_not_ascii_in_the_c_locale(command, cli, tmp_path):
    (folder := tmp_path / "données").mkdir()
    (folder / "mine.py").write_text("def load(dataset):\n    yield [dataset[0]]\n    {}['é']\n")
    reports = ["--json=report.json", "--html=a.html", "--junit=a.xml", "--markdown=a.md"]
    plain_c = {"LC_ALL": "C", "PYTHONUTF8": 0, "PYTHONCOERCECLOCALE": 0}
    done = cli(*command, "données/mine.py:load", "--jobs=2", "--out=out", *reports, **plain_c)
    assert (done.status, done.err) == (1, "")
    assert {each["verdict"] for each in done.report["results"]} == {"fail"}
    assert cli("replay", next(tmp_path.glob("out/bugs/*.json")), **plain_c).status == 1
    assert cli("report", "report.json", "--html=b.html", **plain_c).status == 0


@pytest.mark.parametrize(
    ("cgroups", "files"),
    [
        ("0::/", {"cpu.max": "50000 100000"}),
        ("0::/jobs/ours", {"jobs/cpu.max": "100000 100000", "jobs/ours/cpu.max": "max 100000"}),
        (
            "4:cpu,cpuacct:/docker/f00\n3:memory:/docker/f00",
            {"cpu,cpuacct/cpu.cfs_quota_us": "100000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
        ),
    ],
)
def test_cpu_quota_limits_the_cores(cgroups, files, tmp_path):
    assert usable_cores(tmp_path) == len(os.sched_getaffinity(0))
    paths = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": cgroups, **paths}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert usable_cores(tmp_path) == 1
