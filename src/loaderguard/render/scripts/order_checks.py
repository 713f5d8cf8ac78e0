"""Checks that compare two orders, or that count batches."""

from ... import steps
from ...findings import Rule
from .check import Check
from .error_checks import allowing_a_refusal
from .plan import Plan, block

_IS_THE_BUG = {
    Rule.RESHUFFLE: ("one_order", "both epochs have the order {got}"),
    Rule.SEED_IGNORED: ("one_order", "both seeds give the order {got}"),
    Rule.SEED: ("got != earlier", "one seed gives {earlier} and {got}"),
    Rule.ORDER_CHANGES: ("got != earlier", "one epoch is {earlier}, and the next {got}"),
    Rule.RESUMED_ORDER: ("got != earlier", "unbroken it gives {earlier}, and resumed {got}"),
    Rule.COUNT_UNDONE: ("got == earlier", "the dataset's count is {set(got)} in both epochs"),
    Rule.EPOCH_REPEATED: ("got == earlier", "the finished epoch is served again: {got}"),
}
_ONE_ORDER = "all(a == b for a, b in zip(earlier, got))"


def compares_orders(plan: Plan) -> bool:
    return plan.finding.rule in _IS_THE_BUG and not plan.capabilities.contract.endless


def order_check(plan: Plan, numbers: str) -> Check:
    last = plan.finding.step
    first, middle, second = (last - back for back in plan.finding.details.steps_back)
    spans = {"earlier": range(first, middle + 1), "got": range(second, last + 1)}
    each_batch = {
        at: [f"{name} += {numbers}"]
        for name, span in spans.items()
        for at in span
        if _reads_the_first(plan.program[at])
    }
    assert plan.finding.rule is not None
    test, message = _IS_THE_BUG[plan.finding.rule]
    is_a_repeat = plan.finding.rule is Rule.EPOCH_REPEATED
    if is_a_repeat and plan.capabilities.sets_epoch:
        test = "got"  # The loader was told the finished epoch's number, so any batch is too many.
    after = block(f"if {test.replace('one_order', _ONE_ORDER)}:", plan.fail(message))
    check = Check(last, {min(each_batch): ["earlier, got = [], []"]}, each_batch, after)
    return allowing_a_refusal(check, plan) if is_a_repeat else check


def _reads_the_first(step: steps.Step) -> bool:
    is_a_read = isinstance(step, steps.Next | steps.Finish) and not step.iterator
    return is_a_read or isinstance(step, steps.ResumeElsewhere)


def length_check(plan: Plan, reads: list[int]) -> Check:
    fail = plan.fail("len(loader) is {length}, and the epoch has {batches} batches")
    asked = max(at for at in range(reads[0]) if plan.program[at] == steps.Length())
    before = {asked: ["length = len(loader)"], reads[0]: ["batches = 0"]}
    each_batch = {at: ["batches += 1"] for at in reads}
    return Check(plan.finding.step, before, each_batch, block("if batches != length:", fail))
