"""Turns a finding's predicate into the script's check."""

import builtins
from collections.abc import Sequence
from functools import partial

from ... import steps
from ...core import predicates
from ...core.predicates import INDEX, Measure
from ...steps.ending import SCRIPT_STATUS
from . import measures
from .access import Access
from .check_lines import CheckLines
from .parent import is_judged_from_outside, status_of
from .plan import BAD_SAMPLE, Plan, block

_NO_ERROR = "with contextlib.suppress(Exception):"


def check_for(plan: Plan, access: Access) -> CheckLines:
    if check := _of_the_whole_program(plan):
        return check
    match plan.predicate:
        case predicates.Bounded() as bound:
            return _bounded(plan, access, bound)
        case predicates.Equals() as equals:
            return _equals(plan, access, equals)
        case predicates.NoRepeats() as reading:
            what = "samples come twice" if reading.holding == INDEX else "numbers repeat"
            test = plan.fail_if("len(set(got)) < len(got)", what + ": {got}")
            return _over_samples(plan, access, reading, test, so_far=test)
        case predicates.SameOrder() | predicates.OtherOrder() as order:
            return _order(plan, access, order)
        case predicates.Raises() as raises:
            return _raises(plan, raises)
        case predicates.Succeeds() as succeeds:
            return _succeeds(plan, succeeds)
        case predicates.Returns():
            return _returns(plan)
    raise ValueError(f"no check for {plan.predicate}")


def _of_the_whole_program(plan: Plan) -> CheckLines | None:
    """A parent, the dataset or the last line sees these bugs, so all steps are run."""
    last = len(plan.program) - 1
    ends_early = isinstance(plan.predicate, predicates.Exits) and plan.finding.step < last
    if ends_early and status_of(plan) == SCRIPT_STATUS:
        return CheckLines(last - 1, after=[f"sys.exit({SCRIPT_STATUS})  # It got to the end."])
    if plan.measures(Measure.OUTPUT_FLOODS, Measure.PASSED_MEMORY_CAP):
        return CheckLines(last, {last: ["time.sleep(10)  # It may go on meanwhile."]})
    if is_judged_from_outside(plan) or plan.measures(Measure.LATE_TRANSFORMS):
        return CheckLines(last)
    if plan.measures(Measure.SURVIVED_SIGNALS):
        return CheckLines(last, after=[plan.fail("the signal did not end the program")])
    if plan.measures(Measure.CLOSED_DESCRIPTORS):
        test = ["try:", "    os.fstat(own), os.fstat(2)", "except OSError:", "    os._exit(1)"]
        return CheckLines(last - 1, {0: ["own = os.open(os.devnull, os.O_RDONLY)"]}, after=test)
    return None


def _bounded(plan: Plan, access: Access, bound: predicates.Bounded) -> CheckLines:
    if gauge := measures.gauge_of_samples(plan, bound):
        return _over_samples(plan, access, bound, gauge.test(plan, bound))
    if gauge := measures.gauge_of_a_batch(plan, bound):
        each_batch = dict.fromkeys(plan.own(bound.steps), gauge.test(plan, bound))
        return _reading(plan, access, bound, gauge.start, each_batch, [])
    gauge = measures.other_gauge(plan, bound)
    if bound.measure in measures.OF_RANKS:
        ranks = range(plan.scenario.options.world_size)
        shares = [f"[{plan.samples} for batch in {access.build(rank)}]," for rank in ranks]
        body = [*block("ranks = [", *shares), "]", *gauge.test(plan, bound)]
        return CheckLines(plan.finding.step, body=body)
    watched, test = plan.own(bound.steps), gauge.test(plan, bound)
    lines, after = (test, []) if gauge.is_read_at_each_batch else (gauge.each_batch, test)
    before = dict.fromkeys(watched[:1], gauge.start)
    return CheckLines(plan.finding.step, before, dict.fromkeys(watched, lines), after)


def _equals(plan: Plan, access: Access, equals: predicates.Equals) -> CheckLines:
    samples = list(equals.samples)
    wanted = said = str(samples)
    if samples and samples == list(range(len(samples))):
        wanted, said = f"list(range({len(samples)}))", f"0 to {len(samples) - 1}"
    got = f"got[:{len(samples)}]" if equals.may_be_padded else "got"
    what = "samples" if equals.holding == INDEX else f"the {equals.holding}"
    so_far = []
    if equals.taken_as == "list":
        message = f"expected {what} {said}, but it began with {{got}}"
        so_far = plan.fail_if(f"{got} != {wanted}[:len(got)]", message)
    else:
        got = f"sorted({got})" if equals.taken_as == "sorted" else f"sorted(set({got}))"
    if equals.may_stop_early and so_far:
        return _over_samples(plan, access, equals, so_far, so_far=so_far)
    test = plan.fail_if(f"{got} != {wanted}", f"expected {what} {said}, got {{{got}}}")
    return _over_samples(plan, access, equals, test, so_far=so_far)


def _order(
    plan: Plan, access: Access, order: predicates.SameOrder | predicates.OtherOrder
) -> CheckLines:
    is_the_same = isinstance(order, predicates.SameOrder)
    if order.earlier is None and is_the_same:
        test = plan.fail_if("got != sorted(got)", "the samples are out of order: {got}")
        return _over_samples(plan, access, order, test, so_far=test)
    if order.earlier is None:
        test = plan.fail_if("got == sorted(got)", "the samples come in index order: {got}")
    elif is_the_same:
        test = plan.fail_if("got != earlier", "expected {earlier} again, got {got}")
    else:
        is_repeated = "got and all(a == b for a, b in zip(earlier, got))"
        test = plan.fail_if(is_repeated, "expected a change, but both epochs gave {got}")
    return _over_samples(plan, access, order, test, earlier=order.earlier or ())


def _over_samples(
    plan: Plan,
    access: Access,
    reading: predicates.Reading,
    test: Sequence[str],
    *,
    so_far: Sequence[str] = (),
    earlier: Sequence[int] = (),
) -> CheckLines:
    """`test` finds the samples in `got`, and those of the earlier steps in `earlier`.

    `so_far` tests an unfinished `got`. It is used where the loader may raise before the end.
    """
    at_once = so_far if plan.is_cautious or plan.has_faults else ()
    each_batch = {step: [f"earlier += {plan.samples}"] for step in plan.own(earlier)}
    each_batch |= {step: [f"got += {plan.samples}", *at_once] for step in plan.own(reading.steps)}
    start = ["earlier, got = [], []" if earlier else "got = []"]
    return _reading(plan, access, reading, start, each_batch, [] if at_once == test else test)


def _reading(
    plan: Plan,
    access: Access,
    reading: predicates.Reading,
    start: Sequence[str],
    each_batch: dict[int, list[str]],
    test: Sequence[str],
) -> CheckLines:
    last = plan.finding.step
    if isinstance(plan.program[last], steps.Fork):  # The child reads a loader of its own.
        loop = block(f"for batch in {access.build(0)}:", *each_batch[last])
        return CheckLines(last, each_batch={last: [*start, *loop, *test]})

    def wrap(lines: list[str]) -> list[str]:
        if reading.may_be_refused:
            return block(f"{_NO_ERROR}  # A refusal to resume is no bug.", *lines, *test)
        if plan.has_faults:  # A loader that may raise is at fault only if it does not.
            return block(_NO_ERROR, *lines, *test)
        # Timing may decide whether one bug gives a wrong batch or an error.
        return [*(_raising_is_the_bug(plan, lines) if plan.errors else lines), *test]

    first = plan.program.index(steps.Save()) if reading.may_be_refused else last
    return CheckLines(
        last, {min(each_batch): start}, each_batch, [], first, wrap, reading.to_the_end
    )


def _raises(plan: Plan, raises: predicates.Raises) -> CheckLines:
    def wrap(lines: list[str]) -> list[str]:
        if not raises.with_its_message:
            fail = plan.fail("the dataset raised, but the epoch ended with no error")
            return block(_NO_ERROR, *lines, fail)
        is_lost = f'"{BAD_SAMPLE}" not in traceback.format_exc()'
        test = plan.fail_if(is_lost, "the dataset's error arrived as {error!r}")
        return [*block("try:", *lines), *block("except Exception as error:", *test)]

    first = _start_of_the_epoch(plan)
    return CheckLines(plan.finding.step, wrapped_from=first, wrap=wrap, reads_to_the_end=True)


def _succeeds(plan: Plan, succeeds: predicates.Succeeds) -> CheckLines:
    first = last = plan.finding.step
    if succeeds.after_a_signal:  # A handler may notice the death at once, or a later read does.
        first = next(at for at, step in enumerate(plan.program) if isinstance(step, steps.Signal))
        last = max(last, len(plan.program) - 2)
    elif plan.in_processes and not plan.has_faults:
        first = _start_of_the_epoch(plan)  # A worker's fault may be noticed in any step of it.
    return CheckLines(last, wrapped_from=first, wrap=partial(_raising_is_the_bug, plan))


def _start_of_the_epoch(plan: Plan) -> int:
    last = plan.finding.step
    return max((at for at in range(last + 1) if plan.program[at].starts_epoch), default=last)


def _raising_is_the_bug(plan: Plan, lines: list[str]) -> list[str]:
    """Where the error's type is known, another one ends the script with status 2."""
    names = sorted(plan.errors)
    caught = "Exception"
    if names and all(hasattr(builtins, name) for name in names):
        caught = names[0] if len(names) == 1 else f"({', '.join(names)})"
    fail = plan.fail("expected no error, got {traceback.format_exc()}")
    return [*block("try:", *lines), *block(f"except {caught}:", fail)]


def _returns(plan: Plan) -> CheckLines:
    last = plan.finding.step
    is_exit = isinstance(plan.program[last], steps.Exit)
    before = {last: [plan.timer("the exit" if is_exit else "what follows")]}
    after = [] if is_exit else ["faulthandler.cancel_dump_traceback_later()"]
    if isinstance(plan.program[last], steps.TimeOut):
        head = f"{_NO_ERROR}  # The timeout's error is what is wanted."
        return CheckLines(last, before, {}, after, last, lambda lines: block(head, *lines))
    return CheckLines(last, before, after=after)
