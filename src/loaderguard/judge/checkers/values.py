"""Did each sample's extra value arrive as it was read?

A loader may refuse a value, or round it to float32, if it does so with no workers too.
"""

from collections.abc import Iterator

from ...core.predicates import Measure, Succeeds, never
from ...findings import Finding, Rule
from ...protocol.events import Raised, ReadWithoutWorkers, ValuesSeen
from ..history import History


def check_values(history: History) -> Iterator[Finding]:
    if (kind := history.scenario.dataset.extra) == "nothing":
        return
    alone = history.first(ReadWithoutWorkers) if history.scenario.options.num_workers else None
    for seen in history.all(ValuesSeen):
        if seen.changed and (not seen.is_only_rounded or (alone and alone.is_exact)):
            how = "rounded" if seen.is_only_rounded else "changed"
            yield Rule.VALUES.broken(
                seen.step,
                f"values of the kind {kind} are {how}",
                seen.changed,
                f"a batch with {seen.arrived}",
                subject=kind,
                predicate=never(
                    Measure.CHANGED_VALUES, [seen.step], "" if seen.is_only_rounded else "float32"
                ),
            )
            return
    if alone and (error := history.first(Raised)):
        yield Rule.UNPROVOKED_ERROR.broken(
            error.step,
            f"the loader raised {error.type} for a value that it delivers with no workers",
            "no error",
            error.message,
            stacks=[history.stack_of(error)],
            error=error.message,
            predicate=Succeeds(),
        )
