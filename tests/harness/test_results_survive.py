"""Neither a signal, nor a target's text, nor an error of ours loses a run's results."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from xml.etree import ElementTree

import msgspec
import pytest

from loaderguard.files.baseline import Baseline
from loaderguard.findings import Verdict
from loaderguard.triage import investigator, triage

ONE = "remainder_dropped/remainder-of-one[no-workers]"
EPOCH = "static_mode_exit/finish-then-exit"
REPORTS = ["--json=report.json", "--junit=junit.xml"]
# The loader drops its last batch. Once the condition holds, it says so and stays in that call.
WAITS = """\
import os, socket
def load(dataset, batch_size):
    with open("lengths", "a+") as lengths:
        print(len(dataset), file=lengths)
        lengths.seek(0)
        scenarios = sum(int(line) != 400 for line in lengths)  # The first trials have 400 samples.
    if {}:
        with socket.socket(socket.AF_UNIX) as gate:
            gate.connect("gate")
            gate.recv(1)
    for start in range(0, len(dataset) - batch_size + 1, batch_size):
        yield [dataset[i] for i in range(start, start + batch_size)]
"""


@contextmanager
def stopped_in(folder, source, *arguments):
    """Runs the command until the loader reaches its gate."""
    (folder / "mine.py").write_text(source)
    with socket.socket(socket.AF_UNIX) as gate:
        directory = os.open(folder, os.O_RDONLY)
        gate.bind(f"/proc/self/fd/{directory}/gate")  # The whole path may be too long.
        os.close(directory)
        gate.listen()
        command = [sys.executable, "-m", "loaderguard", *arguments, *REPORTS]
        command += [] if arguments[0] == "audit" else ["--wall-clock"]  # It must really wait.
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, cwd=folder, **pipes) as run, gate.accept()[0]:
            yield run


def saved_in(folder):
    suite = ElementTree.parse(folder / "junit.xml").find("testsuite")
    return json.loads((folder / "report.json").read_text()), int(suite.get("failures"))


@pytest.mark.sampled(one_in=2)
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signal_during_shrinking_keeps_the_bugs_and_the_baseline(number, tmp_path):
    (tmp_path / "known.toml").write_text("format = 2\n")
    arguments = ["check", "mine.py:load", "-k", ONE, "--baseline=known.toml", "--update-baseline"]
    source = WAITS.format("os.path.exists('report.json')")
    with stopped_in(tmp_path, source, *arguments, "--out=out") as run:
        draft, _ = saved_in(tmp_path)
        run.send_signal(number)
        run.send_signal(number)
        out, err = run.communicate()
    report, failures = saved_in(tmp_path)
    assert (draft["interrupted"], len(draft["bugs"])) == (False, 1)
    assert (run.returncode, err.strip()) == (128 + number, "loaderguard: interrupted")
    assert (report["interrupted"], report["exit_status"], failures) == (True, 128 + number, 1)
    assert "BUG 1, wrong-data" in out
    assert "not been shrunk" in report["bugs"][0]["remarks"][0]
    assert len(list(tmp_path.glob("out/bugs/*.json"))) == 1
    assert (tmp_path / "known.toml").read_text() == "format = 2\n"


def test_signal_among_the_scenarios_keeps_those_that_have_ended(tmp_path):
    arguments = ["check", "mine.py:load", "-k", f"{EPOCH} or {ONE}", "--jobs=1"]
    source = WAITS.format("scenarios > 1")
    with stopped_in(tmp_path, source, *arguments) as run:
        run.terminate()
        out, _ = run.communicate()
    report, failures = saved_in(tmp_path)
    assert (run.returncode, report["interrupted"], len(report["results"])) == (143, True, 1)
    assert failures == 1
    assert "interrupted; " in out


def test_signal_before_any_result_writes_only_where_there_is_no_report(tmp_path):
    old = '{"format": 1, "target": "torch", "results": []}'
    (tmp_path / "report.json").write_text(old)
    with stopped_in(tmp_path, WAITS.format(True), "check", "mine.py:load") as run:
        run.terminate()
    assert (run.returncode, saved_in(tmp_path)) == (143, (json.loads(old), 1))


def test_interrupted_replay_keeps_its_runs(tmp_path):
    steps = [{"step": "iter"}, {"step": "finish"}]
    saved = {"format": 1, "target": "mine.py:load", "dataset": {"length": 9}, "steps": steps}
    (tmp_path / "saved.json").write_text(json.dumps(saved))
    arguments = ["replay", "saved.json", "--times=3"]
    with stopped_in(tmp_path, WAITS.format("scenarios > 1"), *arguments) as run:
        run.terminate()
        out, _ = run.communicate()
    report, _ = saved_in(tmp_path)
    assert (run.returncode, report["interrupted"], len(report["bugs"])) == (143, True, 1)
    assert "reproduced 1 of 1" in out


def test_interrupted_audit_keeps_its_findings(tmp_path):
    source = (
        "import random, socket\n"
        "class Noisy:\n"
        "    rng = random.Random(0)\n"
        "    def __len__(self): return 32\n"
        "    def __getitem__(self, i): return i, self.rng.random()\n"
        "def load(rank=0, world_size=1):\n"
        "    if rank:\n"
        "        gate = socket.socket(socket.AF_UNIX); gate.connect('gate'); gate.recv(1)\n"
        "    return Noisy()\n"
    )
    with stopped_in(tmp_path, source, "audit", "mine.py:load") as run:
        run.send_signal(signal.SIGINT)
        out, _ = run.communicate()
    report, _ = saved_in(tmp_path)
    assert (run.returncode, report["interrupted"], len(report["bugs"])) == (130, True, 1)
    assert "BUG 1" in out
    assert {"topic": "ranks", "verdict": "unsupported", "doubts": ["the audit ended first"]} in (
        report["checks"]
    )


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["mine.py", os.fsdecode(b"caf\xe9.py")], ids=ascii)
def test_name_that_is_not_utf_8_is_a_bug_like_any_other(name, cli, tmp_path):
    (tmp_path / name).write_text(
        "def load(dataset, num_workers):\n"
        "    if num_workers:\n"
        "        raise ValueError('workers are not supported in caf\\udce9')\n"
        "    yield [dataset[0]]\n"
        "    raise ValueError('cannot decode caf\\udce9.jpg')\n"
    )
    done = cli("check", f"{name}:load", "-k", EPOCH, "--jobs=2", *REPORTS)
    assert (done.status, done.err) == (1, "")
    strictly_read = msgspec.json.decode((tmp_path / "report.json").read_bytes())
    assert r"caf\udce9.jpg" in strictly_read["bugs"][0]["finding"]["received"]


def test_scenario_that_breaks_the_harness_costs_only_its_own_verdict(
    session_for, scenarios, tmp_path
):
    (tmp_path / "mine.py").write_text(
        "import os\n"
        "def load(dataset):\n"
        "    if len(dataset) % 40:\n"
        "        with open(os.environ['LOADERGUARD_SCENARIO_FOLDER'] + '/events', 'a') as events:\n"
        '            print(\'{"event": "Unheard of"}\', file=events)\n'
        "    return ([sample] for sample in dataset)\n"
    )
    with session_for(f"{tmp_path}/mine.py:load") as session:
        broken, next_one = (session.judge(scenarios[name], "test") for name in (ONE, EPOCH))
    assert (broken.verdict, next_one.verdict) == (Verdict.INCONCLUSIVE, Verdict.PASS)
    assert "loaderguard itself raised KeyError" in broken.reason


def test_error_in_shrinking_keeps_the_bug(session_for, scenarios, monkeypatch):
    monkeypatch.setattr(investigator, "minimise", lambda *_, **__: 1 / 0)
    with session_for("faulty.py:DropsShortBatch") as session:
        results = [session.judge(scenarios[ONE], "test")]
        with triage.Triage(session, 1, scripts=False) as studies:
            studies.shrink_for(60)
            (bug,) = studies.bugs(results, Baseline())
    assert "ZeroDivisionError" in bug.remarks[0]


def test_hang_on_the_very_first_batch_is_a_bug_with_a_report(cli, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import queue\ndef load(dataset, num_workers):\n    yield queue.Queue().get()\n"
    )
    done = cli("check", "mine.py:load", "-k", EPOCH, *REPORTS)
    assert done.status == 1, done.err
    assert [(bug["kind"], bug["place"]) for bug in done.report["bugs"]] == [
        ("hang", "mine.py:load")
    ]
    assert "num_workers" in done.report["features"]


def test_thread_that_dies_of_a_dict_gets_another_kind_of_sample(session_for, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import queue, threading\n"
        "def load(dataset):\n"
        "    batches = queue.Queue()\n"
        "    threading.Thread(target=lambda: batches.put([dataset[0][0]])).start()\n"
        "    yield batches.get()\n"
    )
    with session_for(f"{tmp_path}/mine.py:load") as session:
        assert session.capabilities.structures == ["tuple"]
