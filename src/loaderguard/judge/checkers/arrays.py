"""Are the arrays of a kept batch the consumer's own, and as the dataset made them?"""

from collections.abc import Iterator

from ...core.predicates import Measure, never
from ...findings import Finding, Rule
from ...protocol.events import ArraysSeen, ChildWrote, Read, ViewsSeen
from ..history import History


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
