import pytest
from hypothesis import given
from hypothesis import strategies as st

from loaderguard.findings import Rule
from loaderguard.judge.checkers.noise import check_late_transform, check_output
from loaderguard.judge.tracebacks import tracebacks_in
from loaderguard.protocol import events
from loaderguard.steps import Break, Collect, Exit, Finish, Iter, KillWorker


def handled(error):
    frame = '  File "/project/mine.py", line 21, in fill\n    go()'
    return f"Traceback (most recent call last):\n{frame}\n{error}\n"


def uncaught(error):
    return "Exception in thread Thread-1:\n" + handled(error)


UNRELATED = uncaught("KeyError: 7")
PROBES = "ProbeError: the probe dataset fails on sample 2"
KILLED = [Iter(), KillWorker(), events.WorkerDied(2)]
CYCLE = [Iter(), Break(cycle=True), Collect()]
CAUSED = "\nThe above exception was the direct cause of the following exception:\n\n"
PROVOKED = [
    [Iter(), uncaught(PROBES)],
    [Iter(), uncaught(PROBES) + CAUSED + handled("RuntimeError: the worker failed")],
    [Iter(), uncaught("RuntimeError: worker 1 said:") + handled(PROBES)],
    [Iter(), uncaught("RuntimeError: " + handled(PROBES))],
    [*KILLED, uncaught("EOFError")],
    [*KILLED, uncaught("RuntimeError: worker (pid 2) exited unexpectedly")],
    [*CYCLE, uncaught("OSError: [Errno 9] Bad file descriptor")],
    [Exit("SIGINT"), uncaught("KeyboardInterrupt")],
    [Exit("SIGKILL"), uncaught("BrokenPipeError: [Errno 32] Broken pipe")],
]


def test_traceback_is_placed_and_named(history):
    (finding,) = check_output(history(Iter(), "a warning\n", Break(), UNRELATED))
    assert (finding.rule, finding.step, finding.place) == (Rule.TRACEBACK, 2, "mine.py:fill")
    assert finding.message == "a traceback was printed: KeyError: 7"


def test_each_distinct_traceback_is_listed_once(history):
    (finding,) = check_output(history(Iter(), UNRELATED * 2, Break(), uncaught("OSError")))
    assert finding.details.words == ["KeyError in mine.py:fill", "OSError in mine.py:fill"]


@pytest.mark.parametrize("then", ["", uncaught("RuntimeError: worker 2 is killed by signal")])
def test_crashed_worker_is_one_fault_whether_or_not_the_loader_notices(then, history):
    (finding,) = check_output(history(Iter(), "Fatal Python error: Aborted\n\n" + then))
    assert finding.details.words == ["Fatal Python error"]


def test_other_output_is_no_finding(found):
    assert found(check_output, Iter(), "UserWarning: few cores\n") == []


@pytest.mark.parametrize("items", PROVOKED)
def test_provoked_traceback_excuses_itself_and_no_other(items, found, history):
    *steps, provoked = items
    assert found(check_output, *items, status=None) == []
    for text in (provoked + UNRELATED, UNRELATED + provoked):
        (finding,) = check_output(history(*steps, text, status=None))
        assert finding.details.words == ["KeyError in mine.py:fill"]


@pytest.mark.parametrize("error", ["EOFError", "OSError: Bad file descriptor", "KeyboardInterrupt"])
def test_same_traceback_without_its_cause_is_noise(error, found):
    assert found(check_output, Iter(), uncaught(error)) == [(Rule.TRACEBACK, 1)]


def test_thread_may_report_a_refused_sample_late_but_a_finaliser_may_not(found):
    refused = [Iter(), Finish(), events.Raised("SystemError", "the reader failed"), Break()]
    late, blank = uncaught("TypeError: cannot collate"), {"blank": (2,)}
    in_a_finaliser = "Exception ignored in: <function __del__>\n" + handled("KeyError: 7")
    assert found(check_output, *refused, Exit(), late, dataset=blank) == []
    assert found(check_output, *refused, late) == [(Rule.TRACEBACK, 3)]
    assert found(check_output, *refused, in_a_finaliser, dataset=blank) == [(Rule.TRACEBACK, 3)]


def test_interleaved_tracebacks_of_two_workers_share_their_excuse(found):
    lines = handled("KeyboardInterrupt").splitlines(keepends=True)
    assert found(check_output, Exit("SIGINT"), "".join(line * 2 for line in lines)) == []


IN_A_FINALISER = """\
Exception ignored in: <function Workers.__del__ at 0x7f8cfa2e8a40>
Traceback (most recent call last):
  File "/project/mine.py", line 10, in __del__
    self.stop()
  File "/project/mine.py", line 14, in stop
    assert self.parent == os.getpid()
AssertionError: not my child
""".splitlines(keepends=True)


@given(st.permutations([0, 1, 2] * len(IN_A_FINALISER)))
def test_workers_that_print_one_traceback_at_once_do_not_move_its_place(turns):
    workers = [iter(IN_A_FINALISER) for _ in range(3)]
    printed = tracebacks_in("".join(next(workers[turn]) for turn in turns))
    assert {(one.error, one.frames[-1][2]) for one in printed} == {
        ("AssertionError: not my child", "stop")
    }


def test_traceback_that_was_cut_off_hides_no_other(history):
    cut = IN_A_FINALISER[:3] + IN_A_FINALISER
    (finding,) = check_output(history(Iter(), Break(), "".join(cut) + UNRELATED))
    assert finding.details.words == ["AssertionError in mine.py:stop", "KeyError in mine.py:fill"]


def test_ctrl_c_must_be_quiet_where_the_contract_says_so(found):
    items = [Exit("SIGINT"), uncaught("KeyboardInterrupt")]
    assert found(check_output, *items, contract={"quiet_on_interrupt": True}) == [
        (Rule.TRACEBACK, 1)
    ]


def test_handled_exception_is_noise_only_if_printed_on_the_way_out(found):
    text, logged = handled("OSError: try again"), events.Logged("OSError")
    assert found(check_output, Iter(), Finish(), text) == []
    assert found(check_output, Iter(), Break(), logged, text) == []
    assert found(check_output, Iter(), Break(), text) == [(Rule.TRACEBACK, 2)]
    assert found(check_output, Iter(), Break(), logged, uncaught("OSError")) == [
        (Rule.TRACEBACK, 2)
    ]


def test_transform_that_fails_after_the_exit_hook_is_a_finding_with_nothing_printed(found):
    ending = [Iter(), Exit(), events.ModeLeft()]
    late = events.TransformFailed(5, "the mode was left")
    assert found(check_late_transform, *ending) == []
    assert found(check_late_transform, *ending, late) == [(Rule.LATE_TRANSFORM, 2)]
