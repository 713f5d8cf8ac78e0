"""A stand-alone script must fail while the bug is there, and only then."""

import ast
import fcntl
import json
import os
import signal
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path

import pytest

from loaderguard.contract import Contract
from loaderguard.core.predicates import Equals, Measure, OtherOrder, Returns, never
from loaderguard.files.report import Entry
from loaderguard.findings import Finding, Result, Rule, Verdict
from loaderguard.judge import checkers
from loaderguard.judge.occurrences import occurrences_in
from loaderguard.render.scripts import NoScriptError, render_script
from loaderguard.render.scripts.helpers import HELPERS
from loaderguard.render.scripts.names import modules_for, provided
from loaderguard.run.session import Session
from loaderguard.scenario import Options, Scenario
from loaderguard.steps import (
    Break,
    Build,
    Delay,
    DropLoader,
    Fill,
    Finish,
    Iter,
    Load,
    Next,
    Reset,
    Save,
)
from loaderguard.targets import resolve
from loaderguard.triage.inspector import Inspector
from loaderguard.triage.script_check import run_script, script_shows_its_bug
from loaderguard.triage.script_writer import plans_for


def plan_for(result, session):
    return plans_for(occurrences_in([result])[0], [], session, Inspector())[0]


def run(plan):
    return run_script(render_script(plan), plan, threading.Event())


def failure(rule, *texts, **options):
    scenario = Scenario("plain", [Iter(), Finish()], Options(**options))
    whole_epoch = Equals((2,), samples=range(scenario.dataset.length))
    predicate = Returns(4) if rule is Rule.DEADLOCK else whole_epoch
    finding = rule.broken(2, "made up", *texts, predicate=predicate)
    return Result("test", scenario, Verdict.FAIL, findings=[finding])


USED_AGAIN = "cause_left_behind/used-again-afterwards[no-workers]"
NEW_ORDER = "set_epoch_misses_workers/each-epoch-has-a-new-order[no-workers]"
RESUME = Scenario(
    "resume", [Iter(), Next(2), Save(), Break(), Load(), Iter(), Finish(), Reset(), Finish()]
)


@pytest.mark.sampled(one_in=16)
@pytest.mark.parametrize(
    ("faulty", "sound", "scenario"),
    [
        (
            "faulty.py:JoinsWithoutDraining",
            "ThreadAndQueue",
            "partial_read/break-with-loader-kept[no-workers]",
        ),
        (
            "faulty.py:BusyWaits",
            "ThreadAndQueue",
            "iterable_blocking/pause-with-window-full[no-workers]",
        ),
        (
            "faulty.py:NeverStopsItsThread",
            "ThreadAndQueue",
            "partial_read/abandoned-epochs-leave-nothing[no-workers]",
        ),
        (
            "faulty.py:DiesOfErrors",
            "ThreadAndQueue",
            "static_mode_exit/break-then-exit[no-workers]",
        ),
        ("faulty.py:SwallowsErrors", "ThreadAndQueue", "partial_read/worker-raises[no-workers]"),
        (
            "faulty.py:WaitsOutItsJoin",
            "ThreadAndQueue",
            "partial_read/break-with-loader-kept[no-workers]",
        ),
        (
            "faulty.py:SharesItsQueue",
            "PollingThread",
            "structure_queue/break-then-iterate[no-workers]",
        ),
        (
            "faulty.py:ReadsWithoutLimit",
            "ThreadAndQueue",
            "iterable_blocking/read-ahead-is-bounded[no-workers]",
        ),
        ("faulty.py:IgnoresTerminate", "ForkedOnPipes", "partial_read/exit-with-pipes-full"),
        (
            "faulty.py:RefillsItsBatch",
            "generator",
            "structure_queue/old-batches-stay-as-they-were[no-workers]",
        ),
        (
            "faulty.py:KeepsItsError",
            "ThreadAndQueue",
            "cause_left_behind/used-again-afterwards[no-workers]",
        ),
        (
            "faulty.py:RunsPastTheExit",
            "ThreadAndQueue",
            "static_mode_exit/exit-with-iterator-kept[no-workers]",
        ),
        *(
            (f"overlooked.py:{faulty}", sound, scenario)
            for faulty, sound, scenario in [
                ("LosesTheRest", "overlooked.py:GoesOn", USED_AGAIN),
                ("StaysBroken", "overlooked.py:Persistent", "dead_worker/killed-then-a-new-epoch"),
                ("DiesWithTheJob", "ForkedOnPipes", "preemption/sigterm-to-the-group[2-workers]"),
                ("never_shuffles", "silent.py:Sampling", NEW_ORDER),
                ("SplitsShuffledBatches", "silent.py:Sampling", NEW_ORDER),
            ]
        ),
        ("faulty.py:leaves_a_helper", "generator", "static_mode_exit/finish-then-exit"),
        ("faulty.py:aborts_at_exit", "generator", "static_mode_exit/finish-then-exit"),
        *(
            (f"silent.py:{faulty}", sound, scenario)
            for faulty, sound, scenario in [
                (
                    "NeverReseeds",
                    "ForkedOnPipes",
                    "inherited_numpy_seed/draws-over-two-epochs[2-workers]",
                ),
                (
                    "ShufflesOnce",
                    "silent.py:Sampling",
                    "set_epoch_misses_workers/each-epoch-has-a-new-order[no-workers]",
                ),
                (
                    "CopiesTheDataset",
                    "silent.py:Sampling",
                    "set_epoch_misses_workers/each-copy-has-the-number[2-workers]",
                ),
                ("DealsUnevenly", "silent.py:Sampling", "starved_rank/one-sample-over"),
                (
                    "OnlyJoins",
                    "ForkedOnPipes",
                    "worker_never_exits/drop-with-a-worker-stuck[2-workers]",
                ),
                ("EndsAtEof", "ForkedOnPipes", "dead_worker/exits-with-status-0"),
                (
                    "SendsTheException",
                    "ForkedOnPipes",
                    "exception_with_arguments/two-arguments[2-workers]",
                ),
                (
                    "GlobalPool",
                    "ThreadAndQueue",
                    "pool_dead_in_child/child-reads-after-an-epoch[no-workers]",
                ),
                (
                    "Hoards",
                    "generator",
                    "abandoned_producers/one-loader-many-large-epochs[no-workers]",
                ),
            ]
        ),
        *(
            (f"wild.py:{faulty}", "generator", scenario)
            for faulty, scenario in [
                ("floods", "static_mode_exit/finish-then-exit"),
                ("closes_descriptors", "static_mode_exit/finish-then-exit"),
                ("leaves_shared_memory", "partial_read/abandoned-epochs-leave-nothing[no-workers]"),
                ("ignores_sigterm", "parent_killed/sigterm-with-large-arrays[no-workers]"),
            ]
        ),
        *(
            (f"asynchronous.py:{faulty}", "asynchronous.py:Prefetches", scenario)
            for faulty, scenario in [
                ("LeavesItsTask", "partial_read/abandoned-epochs-leave-nothing[no-workers]"),
                ("CountsBeforeItWaits", "ctrl_c/interrupt-a-waiting-next[no-workers]"),
            ]
        ),
        ("planted.py:KeepsItsOffset", "planted.py:Resumable", RESUME),
    ],
    ids=lambda value: value.partition(":")[2] if isinstance(value, str) else "",
)
@pytest.mark.slow
def test_script_tells_the_faulty_loader_from_the_sound_one(
    faulty, sound, scenario, scenarios, session_for
):
    with session_for(faulty) as session:
        result = session.judge(
            scenarios[scenario] if isinstance(scenario, str) else scenario, "test"
        )
        plan = plan_for(result, session)
    script = render_script(plan)
    assert "loaderguard" not in script.replace(str(Path(__file__).parents[1]), "")
    assert script.count("\n") <= 70
    status, printed = run(plan)
    assert status == 1, script + printed
    assert "BUG: " in printed or "Timeout (" in printed
    with session_for(sound if ":" in sound else f"sound.py:{sound}") as session:
        assert session.judge(result.scenario, "test").verdict is Verdict.PASS
        plan = plan_for(result, session)
    status, printed = run(plan)
    assert status == 0, render_script(plan) + printed


ASYNCHRONOUS = """\
async def load(dataset, batch_size):
    for start in range(0, len(dataset) - {}, batch_size):
        yield [dataset[i] for i in range(start, start + batch_size)]
"""


def test_script_of_an_asynchronous_loader_has_a_watchdog_and_runs(session_for, tmp_path):
    (tmp_path / "mine.py").write_text(ASYNCHRONOUS.format(4))
    with session_for(f"{tmp_path}/mine.py:load") as session:
        plan = plan_for(session.judge(Scenario("plain", [Iter(), Finish()]), "test"), session)
    assert "lambda: time.sleep(" in render_script(plan)
    assert script_shows_its_bug(plan)
    (tmp_path / "mine.py").write_text(ASYNCHRONOUS.format(0))
    assert run(plan) == (0, "")


ASYNCHRONOUS_RANKS = """\
async def load(dataset, batch_size, rank=0, world_size=1):
    share = range(rank, len(dataset), world_size)
    for start in range(0, len(share), batch_size):
        yield [dataset[i] for i in share[start : start + batch_size]]
"""


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("right", "wrong"), [("range(rank,", "range(0,"), ("share[start :", "share[0 :")]
)
def test_script_gives_each_asynchronous_rank_its_own_loop(right, wrong, session_for, tmp_path):
    steps = [Iter(), Finish(), Break(), DropLoader(), Build(), Iter(), Finish()]
    (tmp_path / "mine.py").write_text(ASYNCHRONOUS_RANKS.replace(right, wrong))
    with session_for(f"{tmp_path}/mine.py:load") as session:
        result = session.judge(Scenario("ranks", steps, Options(world_size=2)), "test")
        plan = plan_for(result, session)
    assert script_shows_its_bug(plan)
    (tmp_path / "mine.py").write_text(ASYNCHRONOUS_RANKS)
    assert run(plan) == (0, "")


SIZED = """\
def load(dataset, batch_size):
    size = batch_size + {}
    for start in range(0, len(dataset), size):
        yield [dataset[i] for i in range(len(dataset))[start : start + size]]
"""


@pytest.mark.parametrize("surplus", [1, -1])
def test_script_shows_the_right_samples_in_batches_of_a_wrong_size(surplus, session_for, tmp_path):
    (tmp_path / "mine.py").write_text(SIZED.format(surplus))
    with session_for(f"{tmp_path}/mine.py:load") as session:
        plan = plan_for(session.judge(Scenario("plain", [Iter(), Finish()]), "test"), session)
    assert script_shows_its_bug(plan)
    (tmp_path / "mine.py").write_text(SIZED.format(0))
    assert run(plan) == (0, "")


def test_script_comes_from_the_predicate_alone(session_for):
    result = failure(Rule.SHORT_EPOCH)
    reworded = replace(result.findings[0], rule=Rule.SEED, message="", expected="a", received="b")
    with session_for("sound.py:generator") as session:
        plans = [plan_for(one, session) for one in (result, replace(result, findings=[reworded]))]
    assert render_script(plans[0]) == render_script(plans[1])


def test_every_checker_gives_its_findings_a_predicate():
    calls = {
        f"{file.name}:{node.lineno}": [keyword.arg for keyword in node.keywords]
        for file in Path(checkers.__file__).parent.glob("*.py")
        for node in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(node, ast.Call) and getattr(node.func, "attr", None) == "broken"
    }
    assert calls
    assert [place for place, keywords in calls.items() if "predicate" not in keywords] == []


def test_finding_from_a_report_has_no_predicate_and_no_script(session_for):
    stored = Result.from_json(Entry(failure(Rule.SHORT_EPOCH)).to_json())
    assert stored.findings[0].predicate is None
    with session_for("sound.py:generator") as session, pytest.raises(NoScriptError):
        render_script(plan_for(stored, session))


@pytest.mark.parametrize(
    "predicate", [Returns(4.0), OtherOrder((4,), earlier=(2,)), never(Measure.JUMPS, [2, 3])]
)
def test_predicate_reaches_another_process(predicate):
    sent = json.dumps(Rule.STALL.broken(1, "made up", predicate=predicate).to_json())
    assert Finding.from_json(json.loads(sent)).predicate == predicate


def test_fragment_gets_the_modules_and_helpers_that_it_names_and_no_others():
    fragment = ["def f(signal):  # os.kill", "    print('gc.collect()', signal.name, time.time())"]
    assert modules_for(fragment) == ["time"]
    assert provided(HELPERS, ["cpu_seconds()"]) == [HELPERS["children"], HELPERS["cpu_seconds"]]


@pytest.mark.thorough
def test_delay_opens_the_window_of_a_race_in_the_harness_and_in_the_script(loaders):
    lines = (loaders / "planted.py").read_text().splitlines()
    window = next(number for number, line in enumerate(lines, 1) if "# the window" in line)
    at_rest, wake_then_stop = [Iter(), Next(), Fill()], [Next(), Fill(), Break()]
    race = Scenario("race", [*at_rest, Delay("planted.py", "fill", window, hit=4), *wake_then_stop])
    with Session(resolve(f"{loaders}/planted.py:LosesWakeUp")) as session:
        assert (
            session.judge(replace(race, steps=[*at_rest, *wake_then_stop]), "test").verdict
            is Verdict.PASS
        )
        result = session.judge(race, "test")
        assert [finding.kind for finding in result.findings] == ["hang"]
        assert script_shows_its_bug(plan_for(result, session))
    with Session(resolve(f"{loaders}/planted.py:ConditionPrefetcher")) as session:
        assert "has the code moved?" in session.judge(race, "test").reason


def test_script_that_dies_of_something_else_has_status_2(session_for):
    with session_for("faulty.py:breaks_its_workers") as session:
        plan = plan_for(failure(Rule.SHORT_EPOCH), session)
    assert run(plan)[0] == 0
    assert (
        run(replace(plan, scenario=replace(plan.scenario, options=Options(num_workers=2))))[0] == 2
    )


WAITS_IN_NATIVE_CODE = """\
import concurrent.futures, ctypes

def loader(dataset, batch_size, num_workers):
    with concurrent.futures.ProcessPoolExecutor(1) as pool:
        read = pool.map if num_workers else map
        for start in range(0, len(dataset), batch_size):
            yield list(read(dataset.__getitem__, range(start, start + batch_size)))
            if batch_size == 5:
                mutex, lock = ctypes.create_string_buffer(64), ctypes.{}(None).pthread_mutex_lock
                lock(mutex), lock(mutex)
"""


@pytest.mark.thorough
@pytest.mark.parametrize(("library", "status"), [("CDLL", 2), ("PyDLL", -signal.SIGALRM)])
def test_script_for_another_bug_ends_when_native_code_hangs(library, status, tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(WAITS_IN_NATIVE_CODE.format(library))
    with Session(resolve(f"{tmp_path}/mine.py:loader")) as session:
        plan = plan_for(failure(Rule.SHORT_EPOCH, batch_size=5), session)
    monkeypatch.setattr(Contract, "deadline", lambda *_: 0.5)
    assert run(plan)[0] == status


def test_script_that_gives_up_leaves_no_worker(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(WAITS_IN_NATIVE_CODE.format("CDLL"))
    with Session(resolve(f"{tmp_path}/mine.py:loader")) as session:
        plan = plan_for(failure(Rule.SHORT_EPOCH, batch_size=5, num_workers=1), session)
    monkeypatch.setattr(Contract, "deadline", lambda *_: 0.5)
    # The output ends only when the worker, which shares the pipe, has ended too.
    command = [sys.executable, "-c", render_script(plan)]
    assert subprocess.run(command, capture_output=True, timeout=30).returncode == 2


LOADER = """\
"A docstring."
from __future__ import annotations
{}

def unused():
    return "not in the script"

def Numbers(batch):
    return {{"at": 1.5, "count": len(batch), "samples": batch}}

def loader(dataset, batch_size):
    for start in range(0, len(dataset) - {}, batch_size):
        yield Numbers([dataset[i] for i in range(start, start + batch_size)])

if __name__ == "__main__":
    raise SystemExit("not in the script")
"""


@pytest.mark.parametrize(("lost", "status"), [(0, 0), (4, 1)])
def test_small_file_is_copied_and_other_numbers_in_a_batch_are_no_samples(lost, status, tmp_path):
    (tmp_path / "mine.py").write_text(LOADER.format("", lost))
    with Session(resolve(f"{tmp_path}/mine.py:loader")) as session:
        script = render_script(plan_for(failure(Rule.SHORT_EPOCH), session))
    (tmp_path / "mine.py").unlink()
    assert str(tmp_path) not in script
    assert "not in the script" not in script
    assert subprocess.run([sys.executable, "-c", script]).returncode == status


def test_missing_import_is_status_2(tmp_path):
    (tmp_path / "beside.py").touch()
    (tmp_path / "mine.py").write_text(LOADER.format("import beside", 4))
    with Session(resolve(f"{tmp_path}/mine.py:loader")) as session:
        plan = plan_for(failure(Rule.SHORT_EPOCH), session)
    assert run(plan)[0] == 1
    (tmp_path / "beside.py").unlink()
    status, printed = run_script(
        render_script(plan).replace("numpy\n", "no_such\n"), plan, threading.Event()
    )
    assert (status, "ModuleNotFoundError" in printed) == (2, True)


def test_batches_that_no_indexing_reads_get_no_script(tmp_path):
    (tmp_path / "mine.py").write_text("def load(dataset):\n    yield {object(): dataset[0]}\n")
    with Session(resolve(f"{tmp_path}/mine.py:load")) as session, pytest.raises(NoScriptError):
        render_script(plan_for(failure(Rule.SHORT_EPOCH), session))


def test_trial_kills_a_worker_that_was_forked_while_it_cleaned_up(
    session_for, tmp_path, monkeypatch
):
    with session_for("wild.py:replaces_its_worker_for_ever") as session:
        plan = plan_for(failure(Rule.DEADLOCK), session)
    script = render_script(plan).replace(
        '__main__":\n', '__main__":\n    faulthandler.dump_traceback_later(1, exit=True)\n'
    )
    with (tmp_path / "survivors").open("w+") as file:
        monkeypatch.setenv("SURVIVORS", file.name)
        assert run_script(script, plan, threading.Event())[0] == 1
        fcntl.flock(file, fcntl.LOCK_EX)
        assert file.read() == ""


def test_trial_removes_the_shared_memory_that_its_script_made(session_for):
    name = f"/dev/shm/loaderguard-test-{os.getpid()}"
    with session_for("sound.py:generator") as session:
        plan = plan_for(failure(Rule.SHORT_EPOCH), session)
    assert run_script(f"open({name!r}, 'x')", plan, threading.Event()) == (0, "")
    assert not os.path.exists(name)


def test_targets_text_cannot_become_code(tmp_path):
    text = f'"""\nopen({os.fspath(tmp_path / "ran")!r}, "w")\r\x0c\u2028{{{{ 1/0 }}}} coding: rot13'
    with Session(resolve("reference")) as session:
        plan = plan_for(failure(Rule.OUT_OF_ORDER, text, text, num_workers=1), session)
    assert run(replace(plan, title=text)) == (0, "")
    assert not (tmp_path / "ran").exists()


def test_script_that_watches_a_child_runs_on_python_37(session_for, scenarios, python37):
    with session_for("faulty.py:DiesOfErrors", python=python37) as session:
        result = session.judge(scenarios["static_mode_exit/break-then-exit[no-workers]"], "test")
        assert script_shows_its_bug(plan_for(result, session))


def test_script_reads_a_loader_that_hands_over_a_batch_of_one_bare(session_for, tmp_path):
    (tmp_path / "bare.py").write_text(
        "def load(dataset, batch_size):\n"
        "    for start in range(0, len(dataset), batch_size):\n"
        "        batch = [dataset[i] for i in range(len(dataset))[start : start + batch_size]]\n"
        "        yield batch if batch_size > 1 else dataset[max(start, 1)]\n"
    )
    with session_for(f"{tmp_path}/bare.py:load") as session:
        result = session.judge(Scenario("one", [Iter(), Finish()], Options(1)), "test")
        careful = plans_for(occurrences_in([result])[0], [], session, Inspector())[-1]
    assert script_shows_its_bug(careful)
