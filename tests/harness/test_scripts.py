"""A stand-alone script must fail while the bug is there, and only then."""

import fcntl
import os
import subprocess
import sys
from dataclasses import replace

import pytest

from loaderguard.findings import Finding, Kind, Result, Verdict
from loaderguard.render.scripts import render_script
from loaderguard.run.guard import Guard
from loaderguard.run.script_trial import script_fails
from loaderguard.scenario import Options, Scenario
from loaderguard.steps import Break, Delay, Fill, Finish, Iter, Load, Next, Reset, Save
from loaderguard.targets import resolve

USED_AGAIN = "cause_left_behind/used-again-afterwards[no-workers]"
NEW_ORDER = "set_epoch_misses_workers/each-epoch-has-a-new-order[no-workers]"
RESUME = Scenario(
    "resume", [Iter(), Next(2), Save(), Break(), Load(), Iter(), Finish(), Reset(), Finish()]
)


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
        ("planted.py:KeepsItsOffset", "planted.py:Resumable", RESUME),
    ],
    ids=lambda value: value.partition(":")[2] if isinstance(value, str) else "",
)
def test_script_tells_the_faulty_loader_from_the_sound_one(
    faulty, sound, scenario, scenarios, guard_for
):
    with guard_for(faulty) as guard:
        result = guard.judge(scenarios[scenario] if isinstance(scenario, str) else scenario, "test")
        assert "import loaderguard" not in render_script(result, guard.target, guard.capabilities)
        assert "from loaderguard" not in render_script(result, guard.target, guard.capabilities)
        assert script_fails(result, guard)
    name = sound if ":" in sound else f"sound.py:{sound}"
    with guard_for(name) as guard:
        assert guard.judge(result.scenario, "test").verdict is Verdict.PASS
        assert not script_fails(result, guard)


def test_delay_opens_the_window_of_a_race_in_the_harness_and_in_the_script(loaders):
    lines = (loaders / "planted.py").read_text().splitlines()
    window = next(number for number, line in enumerate(lines, 1) if "# the window" in line)
    at_rest, wake_then_stop = [Iter(), Next(), Fill()], [Next(), Fill(), Break()]
    race = Scenario("race", [*at_rest, Delay("planted.py", "fill", window, hit=4), *wake_then_stop])
    with Guard(resolve(f"{loaders}/planted.py:LosesWakeUp")) as guard:
        assert (
            guard.judge(replace(race, steps=[*at_rest, *wake_then_stop]), "test").verdict
            is Verdict.PASS
        )
        result = guard.judge(race, "test")
        assert [finding.kind for finding in result.findings] == ["hang"]
        assert script_fails(result, guard)
    with Guard(resolve(f"{loaders}/planted.py:ConditionPrefetcher")) as guard:
        assert "has the code moved?" in guard.judge(race, "test").reason


def test_script_that_dies_of_something_else_confirms_nothing(guard_for, scenarios):
    scenario = scenarios["structure_queue/break-then-iterate[2-workers]"]
    with guard_for("faulty.py:breaks_its_workers") as guard:
        result = guard.judge(scenario, "test")
        assert script_fails(result, guard)
        other = replace(result, findings=[Finding(Kind.WRONG_DATA, 2, "stale")])
        assert not script_fails(other, guard)


def test_script_kills_a_worker_that_was_forked_while_it_cleaned_up(guard_for, tmp_path):
    noise = [Finding(Kind.EXIT_NOISE, 2, "a traceback")]
    result = Result("test", Scenario("forks", [Iter(), Finish()]), Verdict.FAIL, findings=noise)
    script, survivors = tmp_path / "script.py", tmp_path / "survivors"
    with guard_for("wild.py:replaces_its_worker_for_ever") as guard:
        script.write_text(render_script(result, guard.target, guard.capabilities))
    with survivors.open("w+") as file:
        environment = {**os.environ, "SURVIVORS": file.name}
        run = subprocess.run([sys.executable, script], env=environment, capture_output=True)
        assert b"BUG: a traceback" in run.stderr
        fcntl.flock(file, fcntl.LOCK_EX)
        assert file.read() == ""


def test_targets_text_cannot_become_code(tmp_path):
    text = f'"""\nopen({os.fspath(tmp_path / "ran")!r}, "w")\r\x0c\u2028{{{{ 1/0 }}}} coding: rot13'
    scenario = Scenario("text", [Iter(), Finish()], Options(num_workers=1))
    result = Result(
        "test", scenario, Verdict.FAIL, findings=[Finding(Kind.WRONG_DATA, 2, text, text, text)]
    )
    with Guard(resolve("reference")) as guard:
        (tmp_path / "script.py").write_text(render_script(result, guard.target, guard.capabilities))
    assert subprocess.run([sys.executable, tmp_path / "script.py"]).returncode == 0
    assert not (tmp_path / "ran").exists()
