from loaderguard.observe.idle import IdlePeriod
from loaderguard.observe.snapshot import Snapshot, Thread

WAITING = Thread(1, "S", 0.0, 0.0, 1, None)


def snapshot(time, *workers):
    return Snapshot(time, dict(enumerate([WAITING, *workers])), {}, 0)


def test_work_and_starvation_of_an_ended_worker_are_not_sleep():
    idle = IdlePeriod(snapshot(0, Thread(2, "R", 0.0, 0.0, 1, None)))
    idle.extend(snapshot(4, Thread(2, "R", 1.0, 3.0, 9, None)))
    idle.extend(snapshot(4.5))
    assert (idle.seconds, idle.asleep_seconds) == (1.5, 0.5)


def test_with_no_scheduler_times_a_ready_thread_is_charged_only_its_cpu():
    idle = IdlePeriod(snapshot(0, Thread(2, "R", 0.0, 0.0, 0, None)))
    idle.extend(snapshot(4, Thread(2, "R", 1.0, 0.0, 0, None)))
    assert (idle.seconds, idle.asleep_seconds) == (1.0, 0.0)


def test_wait_for_a_core_counts_before_the_kernel_books_it_and_only_once():
    waiting = Thread(2, "R", 1.0, 0.0, 5, None)
    idle = IdlePeriod(snapshot(0, waiting))
    idle.extend(snapshot(3, waiting))
    assert idle.seconds == 0
    idle.extend(snapshot(5, Thread(2, "S", 1.0, 4.0, 6, None)))
    assert idle.seconds == 1


def test_long_polls_are_rest_at_once_but_no_deadlock():
    for in_long_poll in (False, True):
        threads = {1: Thread(1, "S", 0.0, 0.0, 1, None, in_long_poll)}
        idle = IdlePeriod(Snapshot(0, threads, {}, 0))
        idle.extend(Snapshot(0.002, threads, {}, 0))
        assert (idle.is_idle, idle.frozen) == (in_long_poll, False)


def test_threads_that_are_starved_in_turn_are_not_asleep():
    def at(time, first, second):
        threads = {
            tid: Thread(1, "S", cpu=ready / 10, starved=ready * 0.9, runs=1, untimed_call=None)
            for tid, ready in enumerate((first, second))
        }
        return Snapshot(time, threads, {1: 0}, 0)

    idle = IdlePeriod(at(0, 0, 0))
    idle.extend(at(10, 10, 0))
    idle.extend(at(20, 10, 10))
    assert (round(idle.seconds), round(idle.asleep_seconds)) == (2, 0)
