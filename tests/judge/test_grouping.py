"""Literal results in, and the scenarios of each bug out."""

from dataclasses import replace

import pytest

from loaderguard.core.conditions import Condition
from loaderguard.core.details import PrintedError
from loaderguard.core.stacks import Frame, Owner, Role, Stack
from loaderguard.findings import Result, Rule, Verdict
from loaderguard.judge.conditions import conditions_at
from loaderguard.judge.grouping import group
from loaderguard.judge.occurrences import occurrences_in
from loaderguard.judge.resemblance import resembled
from loaderguard.judge.titles import title_of
from loaderguard.regression import PERSISTENT, WORKERS, catalogue, scenarios_by_id
from loaderguard.render.stacks import in_brief
from loaderguard.scenario import Dataset, Options, Scenario
from loaderguard.steps import Break, Close, Finish, Fork, Iter, Next, Reset
from loaderguard.sweeps import SWEEPS
from loaderguard.triage.variation import without

EPOCH, AFTER_A_BREAK = [Iter(), Finish()], [Iter(), Next(), Break(), Iter(), Finish()]
JOIN = Frame("threading.py", 1, "join", owner=Owner.PYTHON)
PRODUCER = Stack("consumer, thread running fill", [Frame("mine.py", 20, "fill")])
DIED = "Exception in thread Thread-1:\nTraceback (most recent call last):"


def consumer(*frames):
    return Stack("consumer, main thread", frames, role=Role.CONSUMER, is_main=True)


def failed(name, steps, *findings, options=None, **dataset):
    scenario = Scenario(name, steps, Options(**options or {}), Dataset(**dataset))
    return Result("t", scenario, Verdict.FAIL, findings=list(findings))


def hang(step, *stacks):
    return Rule.DEADLOCK.broken(step, "deadlock", stacks=stacks)


def error(step, text, rule=Rule.UNPROVOKED_ERROR):
    return rule.broken(step, "", error=text, stacks=[Stack("", [Frame("mine.py", 1, "f")])])


def wrong(rule, steps, *clues):
    return rule.broken(len(steps), "", clues=clues)


def bugs(*results):
    groups = group(occurrences_in(results))
    return [sorted(each.removeprefix("t/") for each in one.scenarios) for one in groups]


def test_title_holds_no_process_id():
    died = error(2, "RuntimeError: worker (pid(s) 4021, 4022) exited")
    (one,) = group(occurrences_in([failed("epoch", EPOCH, died)]))
    title = title_of(one.example, one.occurrences, frozenset())
    assert title == 'next() raises RuntimeError ("worker (pid(s) N) exited")'


def test_batch_that_an_edit_has_reached_is_not_called_mixed():
    (one,) = group(occurrences_in([failed("epoch", EPOCH, wrong(Rule.MIXED, EPOCH))]))
    assert title_of(one.example, one.occurrences, frozenset([Condition.EDITED])) == (
        "A batch holds changed values after the consumer has written into a batch"
    )


def test_one_hang_through_break_reset_close_and_exit_is_one_bug():
    at_exit = consumer(Frame("threading.py", 1, "_shutdown", owner=Owner.PYTHON))
    results = [
        *(
            failed(
                step.name,
                [Iter(), step],
                hang(2, consumer(JOIN, Frame("mine.py", n, step.name)), PRODUCER),
            )
            for n, step in enumerate([Break(), Reset(), Close()])
        ),
        failed("exit", [Iter()], hang(2, PRODUCER, at_exit)),
    ]
    (one,) = group(occurrences_in(results))
    assert title_of(one.example, one.occurrences, one.conditions - {Condition.NO_WORKERS}) == (
        "Break, a new iter(), close() and exit hang after an epoch was left unfinished"
    )
    assert resembled(one, catalogue()).name == "chunk_buffer"
    assert resembled(one, catalogue(), dict.fromkeys(scenarios_by_id(), Verdict.PASS)) is None


def test_exit_that_waits_for_one_worker_is_one_bug_whatever_else_runs():
    at_exit = consumer(Frame("threading.py", 1, "_shutdown", owner=Owner.PYTHON))
    other = Stack("worker, thread running sweep", [Frame("mine.py", 30, "sweep")])
    assert bugs(
        failed("alone", [Iter()], hang(2, PRODUCER, at_exit)),
        failed("beside", [Iter()], hang(2, PRODUCER, other, at_exit)),
    ) == [["alone", "beside"]]


def test_installed_loader_that_fails_in_a_library_is_shown_with_its_own_line():
    files = ["library/inner.py", "library/api.py", "loader/batch.py", "loader/epoch.py"]
    stack = consumer(*(Frame(f"/env/site-packages/{file}", 1, "f") for file in files))
    assert [*in_brief([stack], 1)][-1] == "    called from loader/batch.py:1 in f"
    assert len([*in_brief([replace(stack, frames=stack.frames[:2])], 1)]) == 1


def test_a_generators_join_and_its_wait_for_a_batch_are_two_bugs():
    joins, waits = consumer(JOIN, Frame("mine.py", 9, "f")), consumer(Frame("mine.py", 5, "f"))
    assert bugs(
        failed("break", [Iter(), Break()], hang(2, joins)),
        failed("end", EPOCH, hang(2, joins)),
        failed("raises", EPOCH, hang(2, waits), failing=(1,)),
    ) == [["break", "end"], ["raises"]]


def test_one_wait_is_one_bug_for_each_trigger():
    waits = hang(2, consumer(Frame("mine.py", 5, "__next__")))
    assert bugs(
        failed("raises", EPOCH, waits, failing=(1,)),
        failed("raises-with-workers", EPOCH, waits, options=WORKERS, failing=(1,)),
        failed("stop", EPOCH, waits, failing=(1,), error="StopIteration"),
        failed("pickle", EPOCH, waits, options=WORKERS, unpicklable=(1,)),
    ) == [["raises", "raises-with-workers", "stop"], ["pickle"]]


def test_one_place_that_two_faults_lead_to_is_one_bug_that_needs_either():
    stuck, again = hang(3, consumer(Frame("mine.py", 7, "reset"))), [*EPOCH, Reset()]
    (one,) = group(
        occurrences_in(
            [
                failed("raises", again, stuck, failing=(1,)),
                failed("dies", again, stuck, exiting=(1,)),
            ]
        )
    )
    assert one.one_of == {Condition.RAISES, Condition.WORKER_DIES}
    assert all(map(one.pattern.covers, one.occurrences))
    assert not one.pattern.covers(occurrences_in([failed("plain", again, stuck)])[0])


def test_a_plain_bug_explains_its_symptom_only_where_it_has_what_it_needs():
    short, later = wrong(Rule.SHORT_EPOCH, EPOCH), wrong(Rule.SHORT_EPOCH, AFTER_A_BREAK)
    assert bugs(
        failed("remainder", EPOCH, short, length=41),
        failed("remainder-later", AFTER_A_BREAK, later, length=41),
        failed("later", AFTER_A_BREAK, later),
    ) == [["remainder", "remainder-later"], ["later"]]


def test_all_forms_of_a_lost_place_after_one_trigger_are_one_bug_and_the_worst_leads():
    results = [
        failed("raises", AFTER_A_BREAK, error(5, "IndexError: pop"), options=PERSISTENT),
        failed("mixed", AFTER_A_BREAK, wrong(Rule.MIXED, AFTER_A_BREAK), options=PERSISTENT),
    ]
    (one,) = group(occurrences_in(results))
    assert one.scenarios == ["t/mixed", "t/raises"]
    assert resembled(one, catalogue()).link.endswith("/48964")


def test_with_no_trigger_a_wrong_order_and_a_loss_are_one_bug_only_by_a_clue():
    short = failed("short", EPOCH, wrong(Rule.SHORT_EPOCH, EPOCH))
    assert len(bugs(short, failed("late", EPOCH, wrong(Rule.OUT_OF_ORDER, EPOCH)))) == 2
    assert len(bugs(short, failed("gap", EPOCH, wrong(Rule.OUT_OF_ORDER, EPOCH, "skipped")))) == 1


def test_bugs_that_share_a_scenario_stay_apart_and_come_worst_first():
    noise = Rule.TRACEBACK.broken(
        3, "", printed=[PrintedError("KeyError", "a.py:f"), PrintedError("OSError", "a.py:g")]
    )
    result = failed("all", EPOCH, Rule.STALL.broken(1, ""), wrong(Rule.REPEATED, EPOCH), noise)
    groups = group(occurrences_in([result]))
    assert [each.example.finding.kind for each in groups] == [
        *("wrong-data", "stall", "exit-noise", "exit-noise")
    ]
    assert {each.example.place for each in groups[2:]} == {"a.py:f", "a.py:g"}


def test_a_threads_death_and_the_wait_for_it_are_one_bug():
    death = Rule.TRACEBACK.broken(
        2, "", output=DIED, printed=[PrintedError("KeyError", "a.py:fill")]
    )
    stall = Rule.STALL.broken(2, "", stacks=[consumer(Frame("a.py", 1, "__next__"))])
    assert len(bugs(failed("dies", EPOCH, death, stall, error(2, "RuntimeError: gone")))) == 1


def test_traceback_of_a_forked_child_and_the_hang_after_it_are_one_bug():
    printed = Rule.TRACEBACK.broken(2, "", printed=[PrintedError("AssertionError")])
    waits = hang(3, consumer(Frame("mine.py", 5, "__next__")))
    assert len(bugs(failed("fork", [Iter(), Fork(), Finish()], printed, waits))) == 1
    assert len(bugs(failed("plain", [Iter(), Next(), Finish()], printed, waits))) == 2


def test_crash_of_a_forked_child_and_its_status_are_one_bug():
    crash = Rule.NATIVE_CRASH.broken(1, "", printed=[PrintedError("Fatal Python error")])
    status = error(1, "ChildProcessError: the forked child ended with status -11")
    (one,) = group(occurrences_in([failed("fork", [Fork()], status, crash)]))
    assert one.example.finding is crash


def test_pools_traceback_joins_the_loaders_own_of_that_type():
    def beside(other):
        printed = [PrintedError("AttributeError", "a.py:close"), other]
        return bugs(failed("exit", EPOCH, Rule.TRACEBACK.broken(3, "", printed=printed)))

    assert len(beside(PrintedError("AttributeError"))) == 1
    assert len(beside(PrintedError("OSError"))) == 2
    assert len(beside(PrintedError("AttributeError", "a.py:other"))) == 2


def test_each_of_two_tracebacks_is_shown_with_its_own_text():
    texts = [f'{DIED}\n  File "a.py", line 1, in f\n{name}: x' for name in ("KeyError", "OSError")]
    printed = [PrintedError("KeyError", "a.py:f"), PrintedError("OSError", "a.py:f")]
    both = Rule.TRACEBACK.broken(3, "", output="\n".join(texts), printed=printed)
    shown = [found.evidence for found in occurrences_in([failed("exit", EPOCH, both)])]
    assert [finding.output for finding in shown] == texts
    assert shown[1].message == "a traceback was printed: OSError: x"


def test_errors_after_one_trigger_have_one_id_together_or_apart():
    results = [
        failed(text, AFTER_A_BREAK, error(5, text)) for text in ("KeyError: a", "OSError: b")
    ]
    found = [group(occurrences_in(some)) for some in (results, results[:1], results[1:])]
    assert len({one.id for groups in found for one in groups}) == 1


def test_lost_message_has_one_id_whichever_error_comes_instead():
    def id_with(text):
        lost = error(2, text, Rule.LOST_MESSAGE)
        return group(occurrences_in([failed("raises", EPOCH, lost, failing=(1,))]))[0].id

    assert id_with("BrokenPool: a process has ended") == id_with("BrokenPool: it is not usable")


def test_thread_that_dies_of_any_provoked_error_is_one_bug_and_of_its_own_error_another():
    def after_death(rule):
        return rule.broken(2, "", dead_thread="a.py:fill", output=DIED)

    printed = Rule.TRACEBACK.broken(
        2, "", output=DIED, printed=[PrintedError("TypeError", "a.py:collate")]
    )
    short = after_death(Rule.SHORT_EPOCH)
    results = [
        failed("raises", EPOCH, after_death(Rule.LOST_ERROR), failing=(1,)),
        failed("blank", EPOCH, short, printed, blank=(1,)),
        failed("dies", EPOCH, short, options=WORKERS, exiting=(1,)),
        failed("pickle", EPOCH, short, options=WORKERS, unpicklable=(1,)),
    ]
    unprovoked = failed("unprovoked", AFTER_A_BREAK, replace(short, step=5))
    assert bugs(*results, unprovoked) == [["blank", "dies", "pickle", "raises"], ["unprovoked"]]
    (one,) = group(occurrences_in(results))
    assert all(map(one.pattern.covers, one.occurrences))
    assert not one.pattern.covers(occurrences_in([unprovoked])[0])
    assert {group(occurrences_in([alone]))[0].id for alone in results[1:]} == {one.id}


def test_messages_are_told_apart_by_their_words_and_not_by_their_numbers():
    texts = {"a": "OSError: pid 12 died", "b": "OSError: pid 345 died", "c": "OSError: closed"}
    assert bugs(*(failed(n, EPOCH, error(2, t)) for n, t in texts.items())) == [["a", "b"], ["c"]]


def conditions_at_the_end(scenario):
    return conditions_at(scenario, len(scenario.program) - 1)


@pytest.fixture(scope="module")
def catalogued():
    swept = [
        sweep.case({**sweep.plainest, "num_workers": 1, axis: value})
        for sweep in SWEEPS
        for axis, values in sweep.axes.items()
        for value in values[:8]
    ]
    every = [*scenarios_by_id().values(), *filter(None, swept)]
    return [(scenario, conditions_at_the_end(scenario)) for scenario in every]


@pytest.mark.parametrize("condition", sorted(set(Condition) - {Condition.RACE}, key=str), ids=str)
def test_each_condition_is_in_the_catalogue_and_its_variation_lacks_it(condition, catalogued):
    def holds(scenario):
        return condition in conditions_at_the_end(scenario)

    having = [scenario for scenario, conditions in catalogued if condition in conditions]
    varied = list(filter(None, (without(condition, each) for each in having)))
    assert having
    assert condition is Condition.SAVED_AT_END or not all(map(holds, varied))


def test_error_with_no_message_is_not_taken_for_a_printed_one_of_its_type():
    printed = Rule.TRACEBACK.broken(2, "", printed=[PrintedError("AssertionError")])
    raised = failed("raised", EPOCH, error(2, "AssertionError"))
    assert bugs(raised, failed("printed", EPOCH, printed)) == [["raised"], ["printed"]]
