"""Checks on time and on resources: hangs, stalls, spins, reading ahead, and leaks."""

from collections.abc import Callable, Sequence

from ... import steps
from ...core.details import Clue
from ...findings import Kind, Rule
from ...judge.checkers.leaks import TIMES_TOO_MANY
from ...judge.history import Resource
from . import linux
from .check import Check
from .dataset import too_far_ahead
from .plan import SPIN_SECONDS, Plan, block

_DEADLOCK_SECONDS = 4.0
_ROUNDS = 8


def stuck_check(plan: Plan) -> Check:
    last = plan.finding.step
    timer = f"faulthandler.dump_traceback_later({patience(plan):g}, exit=True)"
    is_exit = isinstance(plan.program[last], steps.Exit)
    before = [f"{timer}  # BUG: {'the exit' if is_exit else 'what follows'} takes longer."]
    after = [] if is_exit else ["faulthandler.cancel_dump_traceback_later()"]
    if isinstance(plan.program[last], steps.TimeOut):
        suppress = "with contextlib.suppress(Exception):  # The timeout's error is what is wanted."
        return Check(last, {last: before}, {}, after, last, lambda lines: block(suppress, *lines))
    return Check(last, {last: before}, after=after)


def patience(plan: Plan) -> float:
    contract, scenario = plan.capabilities.contract, plan.scenario
    if plan.waits_on:
        return (scenario.options.timeout or 0) + _DEADLOCK_SECONDS + plan.start_seconds
    held = sum(plan.holds.values()) + plan.start_seconds
    if plan.finding.kind is Kind.STALL:
        return round(contract.stall_after + min(held, 1), 1)
    # A mended loader may notice a dead or stuck worker only after a bounded wait.
    may_wait = plan.loses_a_worker or any(getattr(each, "stuck", False) for each in plan.holds)
    if plan.finding.rule is Rule.DEADLOCK and not may_wait:
        return round(held + max(_DEADLOCK_SECONDS, contract.stall_after), 1)
    return round(held + contract.deadline(scenario.options.num_workers), 1)


def spin_check(plan: Plan) -> Check:
    last, clock = plan.finding.step, "cpu_seconds()" if plan.in_processes else "time.process_time()"
    start, used = f"before = {clock}", f"used = {clock} - before"
    if isinstance(plan.program[last], steps.Pause):
        fail = plan.fail(f"it used {{used:.1f}} s of CPU in {SPIN_SECONDS:g} idle seconds")
        test = block("if used > 0.15:", fail)
        return Check(last, after=[start, f"time.sleep({SPIN_SECONDS:g})", used, *test])
    # Workers may be gone after the last batch, so the time is taken at each one.
    test = block("if used > 0.4:", plan.fail("it used {used:.1f} s of CPU while it waited"))
    return Check(last, {last: [start]}, {last: [used, *test]})


def read_ahead_check(plan: Plan) -> Check:
    fail = plan.fail(f"it has read as far as sample {too_far_ahead(plan)}")
    return Check(plan.finding.step, after=["time.sleep(3)", *block("if note.read():", fail)])


def worker_count_check(plan: Plan) -> Check:
    asked, what = plan.scenario.options.num_workers, Resource(plan.finding.details.resources[0])
    count = "threading.active_count() - 1" if what is Resource.THREADS else linux.COUNTS[what]
    fail = plan.fail(f"it runs {{count}} {what} for num_workers={asked}")
    test = block(f"if count >= {TIMES_TOO_MANY * asked}:", fail)
    return Check(plan.finding.step, after=[f"count = {count}", *test])


def leak_check(plan: Plan, lines_of: Callable[[Sequence[int]], list[str]]) -> Check:
    """The steps between the first two censuses are the loop, and any before those the start."""
    program = plan.program
    first, second, *_ = (at for at, step in enumerate(program) if step == steps.Census())
    cycle = [at for at in range(first + 1, second) if program[at] != steps.Collect()]
    played = [program[at] for at in cycle]
    period = next(
        (n for n in range(1, len(cycle)) if played == played[:n] * (len(cycle) // n)), None
    )
    rounds = _ROUNDS if period else 3
    what = Resource(_leaking(plan))
    least = (rounds - 1) * 3 if what is Resource.MEMORY else max(2, rounds // 2)
    if Clue.IN_SOME_CYCLES in plan.finding.details.clues:
        rounds, least = rounds * 5, 3
    linger = f"time.sleep({plan.capabilities.contract.linger:g})  # What lingers is no leak."
    body = [
        *lines_of(range(first - (second - first - 1))),
        "counts = []",
        *block(
            f"for _ in range({rounds}):",
            *lines_of(cycle[:period]),
            "gc.collect()",
            f"counts.append({linux.COUNTS[what]})",
        ),
        linger,
        *block(
            f"if {linux.COUNTS[what]} - counts[0] >= {least}:",
            plan.fail(f"{what} pile up: {{counts}}"),
        ),
    ]
    return Check(plan.finding.step, body=body)


def _leaking(plan: Plan) -> str:
    named = [each for each in plan.finding.details.resources if each in plan.occurrence.symptoms[0]]
    return (named or plan.finding.details.resources)[0]
