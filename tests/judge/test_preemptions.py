"""Which cases the sweep of preemptions makes of a run."""

from dataclasses import replace

from loaderguard.findings import Result, Rule, Verdict
from loaderguard.judge.history import Released
from loaderguard.protocol.events import Held, LineRan
from loaderguard.scenario import Options
from loaderguard.steps import Break, Delay, Fill, Iter, Next, Release
from loaderguard.sweeps.preemptions import LINES, PAIRS, PROFILES, Preemptions

CONSUMER, PRODUCER = 0, 7
LOOKS, COUNTS, STOPS = "if self.running:", "n = n + 1", "self.running = False"


def ran(thread, source, pid=None):
    event = LineRan(thread, "mine.py", f"f{thread}", len(source), source=source)
    return event.at(step=0, time=0, pid=pid) if pid else event


def stopping(history, **producer):
    """The producer looks at a flag, and the consumer clears it."""
    produces = [ran(PRODUCER, source, **producer) for source in (COUNTS, LOOKS)]
    return history(Fill(), Iter(), *produces, Break(), ran(CONSUMER, STOPS), Release())


def passed(run):
    return Result("test", run.scenario, Verdict.PASS)


def after(profile, result=None, **share):
    sweep = Preemptions([profile.scenario], **share)
    sweep.learn(next(iter(sweep)), result or passed(profile), profile)
    return sweep


def held_in(case):
    return [step.source for step in case.scenario.steps if isinstance(step, Delay)]


def test_each_line_is_held_and_those_that_share_a_name_come_first(history):
    *shared, last = map(held_in, after(stopping(history)))
    assert (sorted(shared), last) == ([[LOOKS], [STOPS]], [COUNTS])


def test_processes_share_no_name_but_a_channel(history):
    assert not any(case.held.shared for case in after(stopping(history, pid=2)))
    ends = [ran(PRODUCER, "theirs.send(batch)", pid=2), ran(CONSUMER, "ours.recv()")]
    cases = after(history(Fill(), Iter(), *ends, Release()))
    assert [case.held.shared for case in cases] == [{"<queue>"}] * 2


def test_one_thread_alone_is_not_held(history):
    assert not list(after(history(Fill(), Iter(), ran(CONSUMER, STOPS), Release())))


def test_scene_that_fails_by_itself_is_not_varied(history):
    profile = stopping(history)
    failed = replace(passed(profile), findings=[Rule.DEADLOCK.broken(3, "stuck")])
    assert not list(after(profile, failed))


def test_first_and_last_runs_of_a_line_are_held(history):
    rounds = [item for _ in range(6) for item in (Next(), ran(PRODUCER, LOOKS))]
    profile = history(Fill(), Iter(), *rounds, Break(), ran(CONSUMER, STOPS), Release())
    assert {case.held.hit for case in after(profile) if held_in(case) == [LOOKS]} == {1, 5, 6}


def test_searches_share_the_lines_out(history):
    shares = [after(stopping(history), share=share, shares=2) for share in range(2)]
    held = [source for sweep in shares for case in sweep for source in held_in(case)]
    assert sorted(held) == sorted([LOOKS, COUNTS, STOPS])


def test_second_thread_is_held_where_it_touched_the_same_name_meanwhile(history):
    sweep = after(stopping(history))
    (case,) = (case for case in sweep if held_in(case) == [LOOKS])
    fill, delay, *_ = case.scenario.steps
    waits = [ran(PRODUCER, LOOKS), Held("line-2", thread=PRODUCER)]
    meanwhile = [Break(), ran(CONSUMER, "x = 1"), ran(CONSUMER, STOPS)]
    run = history(fill, delay, Iter(), *waits, *meanwhile, Release(), Released("line-2"))
    assert sweep.learn(case, passed(run), run) == {PAIRS: 1}
    assert [held_in(pair) for pair in sweep] == [[LOOKS, STOPS]]


def test_setup_that_runs_no_new_line_is_profiled_late(history):
    profile = stopping(history)
    scenes = [
        replace(profile.scenario, name=name, options=Options(num_workers=workers))
        for workers, name in [(2, "first"), (1, "same-code"), (1, "late")]
    ]
    sweep, order = Preemptions(scenes), []
    for case in sweep:
        order.append(case.scenario.name if case.stage == PROFILES else case.stage)
        sweep.learn(case, passed(profile), profile)
    assert order[:4].count(LINES) == 2
    assert order.index("late") > 3
