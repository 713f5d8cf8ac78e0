"""Checks on what the batches hold."""

import itertools
from collections.abc import Sequence
from functools import partial

from ... import steps
from ...core.details import Clue
from ...findings import Rule
from ...judge.expectation import expectation
from ...judge.inspection import Layout
from .access import Access
from .check import Check
from .error_checks import allowing_a_refusal, raising_is_the_bug
from .order_checks import compares_orders, length_check, order_check
from .plan import NoScriptError, Plan, block
from .ranks import test_of_shares


def data_check(plan: Plan, access: Access) -> Check:
    finding, last = plan.finding, plan.finding.step
    if finding.rule is Rule.LENGTH:
        return length_check(plan, reads_by_epoch(plan.program[: last + 1])[-1])
    numbers = _numbers(plan)
    if finding.rule is Rule.OVERWRITTEN:
        return _kept_batches(plan, numbers)
    if finding.rule in (Rule.RANKS, Rule.UNEQUAL_RANKS):
        return Check(last, body=_ranks(plan, access, numbers))
    if compares_orders(plan):
        return order_check(plan, numbers)
    if isinstance(plan.program[last], steps.Fork):
        read = [f"got = [n for batch in {access.build(0)} for n in {numbers}]"]
        return Check(last, each_batch={last: [*read, *_whole_epoch(plan)]})
    epochs = reads_by_epoch(plan.program[: last + 1])
    reads = next(each for each in epochs if last in each)
    if test := _test_of_each_batch(plan, numbers):
        before = {reads[0]: ["short = []"] * (finding.rule is Rule.SHORT_BATCH)}
        each_batch = dict.fromkeys(reads if before[reads[0]] else [last], test)
        return Check(
            last,
            before,
            each_batch,
            wrapped_from=last,
            wrap=partial(_around_the_last_read, plan, []),
        )
    if finding.rule is Rule.DRAWS:
        reads = sorted(itertools.chain(*epochs))
    before = {reads[0]: ["got = []"]}
    each_batch = {number: [f"got += {numbers}", *_test_so_far(plan)] for number in reads}
    after, reads_to_the_end = _test_of_the_epoch(plan, reads)
    if plan.scenario.dataset.shuffles == "each-pass" and steps.Load() in plan.program[:last]:
        check = Check(last, before, each_batch, after, reads_to_the_end=reads_to_the_end)
        return allowing_a_refusal(check, plan)
    wrap = partial(_around_the_last_read, plan, after)
    return Check(last, before, each_batch, [], last, wrap, reads_to_the_end)


def reads_by_epoch(played: Sequence[steps.Step]) -> list[list[int]]:
    """The steps that take each epoch's batches. A resumed epoch has those from before the save."""
    epochs: list[list[int]] = []
    reading: dict[int, list[int]] = {}
    saved: list[int] = []
    upcoming: list[int] = []
    for number, step in enumerate(played):
        if isinstance(step, steps.Iter | steps.Reset):
            epochs.append(upcoming)
            reading[step.iterator], upcoming = upcoming, []
        elif isinstance(step, steps.Next | steps.Finish):
            reading[step.iterator].append(number)
        elif isinstance(step, steps.Save):
            saved = list(upcoming or (epochs[-1] if epochs else []))
            saved = [] if any(isinstance(played[each], steps.Finish) for each in saved) else saved
        elif isinstance(step, steps.Load):
            upcoming = list(saved)
        elif isinstance(step, steps.ResumeElsewhere):
            epochs.append([*saved, number])
    return [each for each in epochs if each]


def _numbers(plan: Plan) -> str:
    """The samples in `batch`."""
    dataset, inspection = plan.scenario.dataset, plan.inspection
    layout = _layout(plan, inspection.texts if dataset.structure == "text" else inspection.numbers)
    return layout.expression(without=dataset.blank_as if dataset.blank else None)


def _layout(plan: Plan, layout: Layout | None) -> Layout:
    is_wide = plan.scenario.dataset.array_bytes > 8 and layout is plan.inspection.numbers
    if layout is None or (is_wide and not layout.to_leaf):
        raise NoScriptError("no simple indexing finds the samples in this loader's batches")
    return layout


def _around_the_last_read(plan: Plan, after: Sequence[str], lines: list[str]) -> list[str]:
    """If the loader may raise, then it is at fault only if it does not."""
    if plan.has_faults:
        return block("with contextlib.suppress(Exception):", *lines, *after)
    # Timing may decide whether one bug gives a wrong batch or an error.
    return [*(raising_is_the_bug(plan, lines) if plan.errors else lines), *after]


def _test_of_each_batch(plan: Plan, numbers: str) -> list[str]:
    rule, dataset = plan.finding.rule, plan.scenario.dataset
    size = plan.scenario.options.batch_size
    if rule is Rule.MIXED:
        texts = _layout(plan, plan.inspection.texts).expression()
        fail = plan.fail("the arrays of samples {arrays} came with the texts of {texts}")
        return [f"arrays = {numbers}", f"texts = {texts}", *block("if arrays != texts:", fail)]
    if rule is Rule.SHORT_BATCH:
        most = expectation(plan.scenario, plan.capabilities).short_batches
        fail = plan.fail("these batches are short: {short}")
        read = [f"got = {numbers}", f"short += [got] if len(got) < {size} else []"]
        return [*read, *block(f"if len(short) > {most}:", fail)]
    if rule is Rule.FOREIGN:
        is_second = getattr(plan.occurrence.step, "iterator", 0)
        test = f"min(got) < {dataset.length}" if is_second else f"max(got) >= {dataset.length}"
        fail = plan.fail("samples {got} are from the other loader's dataset")
        return [f"got = {numbers}", *block(f"if {test}:", fail)]
    if rule is Rule.BATCH_SIZE:
        return [f"got = {numbers}", *block(f"if len(got) > {size}:", plan.fail("a batch of {got}"))]
    if rule not in (Rule.NO_SAMPLE, Rule.DAMAGED):
        return []
    test = f"got and max(got) < {dataset.length}"
    layout = _layout(plan, plan.inspection.numbers)
    if rule is Rule.DAMAGED and layout.to_leaf.endswith("[0]"):
        rows = Layout(layout.to_samples, layout.to_leaf.removesuffix("[0]")).expression(
            "{}.tolist()"
        )
        test += f" and {rows} == [[n] * {dataset.array_bytes // 8} for n in got]"
    return [
        "is_whole = False",
        *block(
            "with contextlib.suppress(LookupError, TypeError):",
            f"got = {numbers}",
            f"is_whole = {test}",
        ),
        *block("if not is_whole:", plan.fail("this is no batch of whole samples: {batch!r:.300}")),
    ]


def _test_so_far(plan: Plan) -> list[str]:
    """A careful script leaves at the first wrong batch, as the loader may raise before the end."""
    expected, contract = expectation(plan.scenario, plan.capabilities), plan.capabilities.contract
    is_due = plan.is_cautious and plan.finding.rule is Rule.OUT_OF_ORDER and expected.ordered
    if not is_due or plan.has_faults or contract.endless or contract.pads_last_batch:
        return []
    fail = plan.fail("expected the samples from 0 on, got {got}")
    return block("if got != list(range(len(got))):", fail)


def _test_of_the_epoch(plan: Plan, reads: list[int]) -> tuple[list[str], bool]:
    """The lines, and whether they need the epoch to be read to its end."""
    rule, options = plan.finding.rule, plan.scenario.options
    told = [each.epoch for each in plan.program[: reads[-1]] if isinstance(each, steps.SetEpoch)]
    number, least = (told or [0])[-1], plan.finding.details.least_samples
    tests: dict[Rule | None, tuple[str, str]] = {
        Rule.DRAWS: ("len(set(got)) < len(got)", "random numbers repeat: {sorted(got)}"),
        Rule.NOT_SHUFFLED: ("got == sorted(got)", "the samples are not shuffled: {got}"),
        Rule.EPOCH_NUMBER: (
            f"set(got) != {{{number}}}",
            f"epoch {number} was read as {{set(got)}}",
        ),
        Rule.LOST_AFTER_ERROR: (f"len(got) < {least}", "it gave only {got}"),
        Rule.REPEATED: ("len(set(got)) < len(got)", "samples come twice: {got}"),
    }
    expected, last = expectation(plan.scenario, plan.capabilities), plan.program[reads[-1]]
    if plan.capabilities.contract.endless and not plan.has_faults:
        tests |= _tests_of_a_stream(plan)
    elif rule is Rule.REPEATED and expected.ordered and not plan.has_faults:
        del tests[rule]
    is_skipped = Clue.SKIPPED in plan.finding.details.clues
    if plan.has_faults and rule is Rule.OUT_OF_ORDER and not is_skipped:
        tests[rule] = "got != sorted(got)", "the samples are out of order: {got}"
    if rule in tests:
        return block(f"if {tests[rule][0]}:", plan.fail(tests[rule][1])), False
    if isinstance(last, steps.Next) and expected.ordered and expected.batch_size:
        batches = sum(
            getattr(plan.program[each], "batches", len(expected.samples)) for each in reads
        )
        return _compared(plan, "got", expected.samples[: batches * options.batch_size]), False
    return _whole_epoch(plan), True


def _tests_of_a_stream(plan: Plan) -> dict[Rule | None, tuple[str, str]]:
    """It may begin anywhere, as a new `iter()` need not start it again."""
    length = plan.scenario.dataset.length
    jumps = f"any(b != (a + 1) % {length} for a, b in zip(got, got[1:]))"
    uneven = f"max(map(got.count, got)) - min(map(got.count, range({length}))) > 1"
    return {
        Rule.OUT_OF_ORDER: (jumps, "the stream does not repeat the dataset: {got}"),
        Rule.REPEATED: (uneven, "some samples come more often than others: {got}"),
        Rule.SHORT_EPOCH: (
            f"len(got) < {2 * length} or len(set(got)) < {length}",
            "it gave only {got}",
        ),
        Rule.RESHUFFLE: (
            f"got[:{length}] == got[{length}:{2 * length}]",
            "two passes have one order: {got}",
        ),
    }


def _whole_epoch(plan: Plan) -> list[str]:
    expected = expectation(plan.scenario, plan.capabilities)
    if expected.ordered:
        return _compared(plan, "got", expected.samples)
    if not plan.scenario.options.drop_last:
        return _compared(plan, "sorted(got)", expected.samples)
    count = len(expected.samples)
    fail = plan.fail(f"expected {count} different samples, got {{got}}")
    return block(f"if not len(got) == len(set(got)) == {count}:", fail)


def _compared(plan: Plan, got: str, samples: Sequence[int]) -> list[str]:
    is_plain = list(samples) == list(range(len(samples)))
    wanted = f"list(range({len(samples)}))" if is_plain else str(list(samples))
    if plan.capabilities.contract.pads_last_batch:
        got = got.replace("got", f"got[:{len(samples)}]")
    said = f"0 to {len(samples) - 1}" if is_plain and samples else wanted
    return block(f"if {got} != {wanted}:", plan.fail(f"expected samples {said}, got {{{got}}}"))


def _kept_batches(plan: Plan, numbers: str) -> Check:
    keeping = [at for at, step in enumerate(plan.program) if getattr(step, "keep", False)]
    fail = plan.fail("a batch of samples {was} now holds {now}")
    after = block("for batch, was in kept:", f"now = {numbers}", *block("if now != was:", fail))
    each_batch = {number: [f"kept.append((batch, {numbers}))"] for number in keeping}
    return Check(plan.finding.step, {keeping[0]: ["kept = []"]}, each_batch, after)


def _ranks(plan: Plan, access: Access, numbers: str) -> list[str]:
    ranks = range(plan.scenario.options.world_size)
    shares = [f"[{numbers} for batch in {access.build(each)}]," for each in ranks]
    return [*block("ranks = [", *shares), "]", *test_of_shares(plan)]
