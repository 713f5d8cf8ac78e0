import json

import pytest

from loaderguard.findings import Kind, Rule, Verdict
from loaderguard.judge import history as seen
from loaderguard.judge.checkers import CHECKERS
from loaderguard.judge.history import History
from loaderguard.judge.verdict import judge
from loaderguard.protocol.events import Batch, Raised, Read
from loaderguard.run.supervisor import Mode
from loaderguard.steps import Iter, KillWorker, Next

FIRST, WRONG = Batch([0, 1], [0, 1]), Batch([4, 5], [4, 5])


@pytest.mark.parametrize(
    ("items", "verdict"),
    [
        ([Next(), FIRST], Verdict.PASS),
        ([Next(), WRONG], Verdict.FAIL),
        ([Next(), seen.GaveUp("too slow")], Verdict.INCONCLUSIVE),
        ([Next(), Raised("OSError", "", "No space left on device")], Verdict.INCONCLUSIVE),
        ([KillWorker(), seen.NoWorkerToKill()], Verdict.UNSUPPORTED),
    ],
)
def test_verdict(items, verdict, history):
    assert judge(history(Iter(), *items)).verdict is verdict


@pytest.mark.parametrize(
    ("machine", "said", "verdict", "words"),
    [
        (seen.Machine(free_temporary_bytes=0), "", Verdict.INCONCLUSIVE, "TMPDIR"),
        (seen.Machine(descriptor_limit=64), "Too many open files", Verdict.INCONCLUSIVE, "ulimit"),
        (seen.Machine(descriptor_limit=4096), "Too many open files", Verdict.FAIL, ""),
        (seen.Machine(shared_memory_bytes=64 << 20), "Bus error", Verdict.INCONCLUSIVE, "/dev/shm"),
        (seen.Machine(), "Bus error", Verdict.FAIL, ""),
    ],
)
def test_machine_that_runs_short_is_no_fault_of_the_loader(machine, said, verdict, words, history):
    judged = judge(history(Iter(), Next(), Raised("OSError", said, said), machine=machine))
    assert judged.verdict is verdict
    assert words in (judged.reason or "")


def check_nothing_well(history):
    raise KeyError("a typo")


def test_checker_that_crashes_costs_only_its_own_verdict(history):
    checkers = (check_nothing_well, *CHECKERS)
    failed, passed = (judge(history(Iter(), Next(), each), checkers) for each in (WRONG, FIRST))
    assert (failed.verdict, failed.findings[0].rule) == (Verdict.FAIL, Rule.OUT_OF_ORDER)
    assert passed.verdict is Verdict.INCONCLUSIVE
    assert failed.reason == passed.reason
    assert "check_nothing_well raised KeyError('a typo')" in passed.reason


def test_wrong_batch_does_not_hide_repeated_draws(history):
    reads = [Read(sample, draws={"numpy": 0.5}) for sample in (0, 1)]
    done = history(Iter(), Next(), *reads, WRONG, dataset={"draws": True})
    assert [each.rule for each in judge(done).findings] == [Rule.OUT_OF_ORDER, Rule.DRAWS]


def test_every_kind_has_a_rule():
    assert {rule.kind for rule in Rule} == set(Kind)


@pytest.mark.parametrize(
    ("target", "scenario"),
    [
        ("JoinsWithoutDraining", "structure_queue/break-then-iterate[no-workers]"),
        ("NeverStopsItsThread", "partial_read/abandoned-epochs-leave-nothing[no-workers]"),
        ("DiesOfErrors", "static_mode_exit/break-then-exit[no-workers]"),
        ("KeepsItsError", "cause_left_behind/used-again-afterwards[no-workers]"),
        ("RefillsItsBatch", "structure_queue/old-batches-stay-as-they-were[no-workers]"),
    ],
)
def test_saved_history_is_judged_as_the_live_one_was(target, scenario, session_for, scenarios):
    with session_for(f"faulty.py:{target}") as session:
        result, live = session.run(scenarios[scenario], "test", Mode.FULL)
    saved = History.from_json(json.loads(json.dumps(live.to_json())))
    assert saved.to_json() == live.to_json()
    assert judge(saved).findings == result.findings != []
