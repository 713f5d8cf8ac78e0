"""The harness outlives whatever a subject does, and its subjects do not outlive it."""

import ctypes
import json
import os
import select
import shutil
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from loaderguard.findings import Verdict
from loaderguard.render.text import explain
from loaderguard.scenario import Dataset, Options, Scenario
from loaderguard.steps import Iter

EPOCH = "static_mode_exit/finish-then-exit"
LEAK_CHECK = "partial_read/abandoned-epochs-leave-nothing[no-workers]"


@pytest.mark.parametrize(
    ("name", "scenario", "kind", "words"),
    [
        ("floods", EPOCH, "exit-noise", "flooded"),
        ("floods_in_the_background", EPOCH, "exit-noise", "flooded"),
        ("closes_descriptors", EPOCH, "crash", "closed descriptors"),
        ("segfaults", EPOCH, "crash", "SIGSEGV"),
        ("grows", EPOCH, "leak", "memory cap of 200 MiB"),
        ("daemonises", EPOCH, "orphan", "outlived"),
        ("leaves_shared_memory", LEAK_CHECK, "leak", "shared-memory"),
        (
            "ignores_sigterm",
            "parent_killed/sigterm-with-large-arrays[no-workers]",
            "hang",
            "SIGTERM",
        ),
    ],
)
def test_wild_subject_gets_a_finding_and_the_run_goes_on(
    name, scenario, kind, words, session_for, scenarios
):
    with session_for(f"wild.py:{name}", memory_cap=200) as session:
        for _ in range(2):
            result = session.judge(scenarios[scenario], "test")
            assert [finding.kind for finding in result.findings] == [kind], explain(result)
            assert words in result.findings[0].message


def test_event_that_was_cut_short_is_passed_over(judge):
    assert judge("wild.py:tears_an_event", EPOCH).verdict is Verdict.PASS


def test_full_disk_is_no_fault_of_the_loader(judge):
    result = judge("wild.py:runs_out_of_room_later", EPOCH)
    assert (result.verdict, result.findings) == (Verdict.INCONCLUSIVE, [])
    assert "/dev/shm is full" in result.reason


def test_batches_that_shared_memory_cannot_hold_are_not_tried(judge):
    dataset = Dataset(array_bytes=shutil.disk_usage("/dev/shm").total)
    result = judge("reference", Scenario("huge", [Iter()], Options(num_workers=2), dataset))
    assert (result.verdict, result.reason) == (
        Verdict.UNSUPPORTED,
        "/dev/shm is too small for its batches",
    )


def test_two_runs_at_once_do_not_blame_each_other(judge):
    with ThreadPoolExecutor() as pool:
        dirty = [
            pool.submit(judge, f"wild.py:{name}", LEAK_CHECK)
            for name in ("leaves_shared_memory", "daemonises")
        ]
        clean = []
        while not clean or not all(each.done() for each in dirty):
            clean.append(judge("sound.py:ForkedOnPipes", LEAK_CHECK).verdict)
    assert set(clean) == {Verdict.PASS}
    assert [each.result().verdict for each in dirty] == [Verdict.FAIL] * 2


def without_ptrace_rights():
    ctypes.CDLL(None).prctl(24, 19, 0, 0, 0)  # PR_CAPBSET_DROP, CAP_SYS_PTRACE; for root


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("target", "words"),
    [("faulty.py:JoinsWithoutDraining", "deadlock"), ("wild.py:HidesFromProc", "deadlines alone")],
)
def test_hang_is_found_with_no_ptrace_rights(target, words, loaders, tmp_path):
    selection = ["-k", "structure_queue/break-then-iterate[no-workers]", "--json", "report.json"]
    subprocess.run(
        [
            sys.executable,
            "-m",
            "loaderguard",
            "check",
            f"{loaders}/{target}",
            "--jobs=1",
            *selection,
        ],
        cwd=tmp_path,
        preexec_fn=without_ptrace_rights,
    )
    (finding,) = json.loads((tmp_path / "report.json").read_text())["results"][0]["findings"]
    assert (finding["kind"], finding["place"]) == ("hang", "faulty.py:stop")
    assert words in finding["message"]


@pytest.mark.parametrize("jobs", [1, 2])
@pytest.mark.slow
def test_subjects_end_when_the_supervisor_is_killed(jobs, loaders, tmp_path):
    os.mkfifo(ready := tmp_path / "ready")
    segment = f"loaderguard-test-{uuid.uuid4().hex}"
    target = f"{loaders}/faulty.py:hangs_holding_shared_memory"
    with subprocess.Popen(
        [sys.executable, "-m", "loaderguard", "check", target, "-k", EPOCH, f"--jobs={jobs}"],
        env={**os.environ, "READY": str(ready), "SEGMENT": segment},
        cwd=tmp_path,
    ) as run:
        subject = int(ready.read_text())
        launcher = int(Path(f"/proc/{subject}/stat").read_text().rpartition(")")[2].split()[1])
        ended = [os.pidfd_open(pid) for pid in (subject, launcher)]
        run.kill()
    for each in ended:
        assert select.select([each], [], [], 8)[0]  # sooner than the hang's own deadline
        os.close(each)
    assert not Path("/dev/shm", segment).exists()
