import pytest

from loaderguard.core.stacks import Frame, Owner, Stack
from loaderguard.findings import Rule
from loaderguard.judge import history as seen
from loaderguard.judge.checkers.progress import check_observations, check_read_ahead
from loaderguard.protocol.events import Batch, Held, Read, WorkerDied
from loaderguard.steps import Break, Fill, Hold, Iter, KillWorker, Next, Pause


@pytest.mark.parametrize(
    ("step", "observation", "rule"),
    [
        (Next(), seen.Deadlocked(), Rule.DEADLOCK),
        (Next(), seen.PassedDeadline(seconds=10), Rule.DEADLINE),
        (Break(), seen.Slept(seconds=4), Rule.STALL),
        (Pause(), seen.Spun(0.9, seconds=2), Rule.SPIN),
        (Fill(), seen.KeptReading(20_000), Rule.READ_AHEAD),
        (Next(), seen.KeptReading(20_000), Rule.ENDLESS_READING),
        (Next(), seen.PassedOutputLimit(16), Rule.FLOOD),
        (Next(), seen.PassedMemoryLimit(2048), Rule.MEMORY_LIMIT),
        (Next(), seen.Outlived(2), Rule.ORPHAN),
    ],
)
def test_observation_breaks_its_rule(step, observation, rule, found):
    assert found(check_observations, Iter(), step) == []
    assert found(check_observations, Iter(), step, observation, status=None) == [(rule, 2)]


def test_place_is_the_innermost_frame_of_the_loader(history):
    frames = [
        Frame("/python/threading.py", 9, "wait", owner=Owner.PYTHON),
        Frame("/project/mine.py", 16, "stop"),
    ]
    stuck = seen.Deadlocked(stacks=[Stack("main", frames)])
    (finding,) = check_observations(history(Iter(), stuck, working_folder="/project"))
    assert finding.message.endswith(", at mine.py:16 in stop")
    assert finding.place == "mine.py:stop"


def test_stall_that_became_a_hang_is_only_the_hang(found):
    items = [Iter(), seen.Slept(), seen.PassedDeadline()]
    assert found(check_observations, *items) == [(Rule.DEADLINE, 1)]


def test_bounded_wait_for_a_dead_or_stuck_worker_is_no_stall(found):
    assert (
        found(check_observations, Iter(), KillWorker(), WorkerDied(2), Next(), seen.Slept()) == []
    )
    for pid, findings in ((2, []), (1, [(Rule.STALL, 3)])):
        held = Held("sample-3-start").at(pid=pid)
        items = [Hold(3, stuck=True), Iter(), held, Break(), seen.Slept()]
        assert found(check_observations, *items) == findings


def test_read_ahead_is_counted_from_what_was_taken(found):
    reads, contract = [Read(n) for n in range(4)], {"read_ahead": 1}
    taken = [Next(), Batch([0, 1], [0, 1])]
    assert (
        found(check_read_ahead, Iter(), *reads, *taken, Fill(), seen.Idle(), contract=contract)
        == []
    )
    assert found(check_read_ahead, Iter(), *reads, Fill(), seen.Idle(), contract=contract) == [
        (Rule.READ_AHEAD, 2)
    ]
