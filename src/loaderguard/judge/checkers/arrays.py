"""Are the arrays of a kept batch the consumer's own, and as the dataset made them?"""

from collections.abc import Iterator

from ...core.predicates import Bounded, Measure, never
from ...findings import Finding, Rule
from ...protocol.events import ArraysSeen, Batch, ChildWrote, Read, ViewsSeen
from ..history import History


def check_axes(history: History) -> Iterator[Finding]:
    """However many samples a batch has, a model must be able to index it in the same way."""
    if history.scenario.dataset.has_odd_samples:
        return
    first_of_step: dict[int, Batch] = {}
    for batch in history.all(Batch):
        if batch.axes is None or not batch.samples:
            continue
        first = first_of_step.setdefault(batch.step, batch)
        if batch.axes != first.axes:
            yield Rule.AXES.broken(
                batch.step,
                "two batches of one epoch differ in their number of axes",
                f"{first.form}, for n = {len(first.samples)}",
                f"{batch.form}, for n = {len(batch.samples)}",
                predicate=Bounded((batch.step,), measure=Measure.DIFFERENT_AXES, most=1),
            )
            return


def check_private_batches(history: History) -> Iterator[Finding]:
    for edit in history.all(ChildWrote):
        if edit.changed:
            yield Rule.SHARED_BATCH.broken(
                edit.step,
                "a forked child's writes changed a batch that the consumer kept",
                "arrays that a fork copies",
                f"{edit.changed} of {edit.arrays} arrays changed",
                predicate=never(Measure.CHANGED_BY_A_CHILD),
            )


def check_writable(history: History) -> Iterator[Finding]:
    """A loader whose arrays are read-only with no workers too has chosen that."""
    from_a_process = any(map(history.is_in_a_child, history.all(Read)))
    is_promised = history.capabilities.contract.writable_arrays and from_a_process
    for seen in history.all(ArraysSeen):
        if seen.read_only and (is_promised or seen.writable_without_workers):
            yield Rule.READ_ONLY.broken(
                seen.step,
                "arrays from a worker are read-only",
                "writable arrays" + ("" if is_promised else ", as with no workers"),
                f"{seen.read_only} of {seen.arrays} are read-only",
                predicate=never(Measure.READ_ONLY_ARRAYS),
            )


def check_views(history: History) -> Iterator[Finding]:
    if not history.capabilities.contract.keeps_views:
        return
    for seen in history.all(ViewsSeen):
        if not seen.overlap:
            message = "two views of one tensor no longer share memory"
            yield Rule.VIEWS_COPIED.broken(
                seen.step,
                message,
                "one storage",
                "a copy for each",
                predicate=never(Measure.SEPARATED_VIEWS),
            )
            return
        if not seen.is_expanded:
            message = "an expanded tensor was copied out in full"
            yield Rule.VIEWS_COPIED.broken(
                seen.step,
                message,
                "one element",
                "every element",
                predicate=never(Measure.COPIED_EXPANSIONS),
            )
            return
