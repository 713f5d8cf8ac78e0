"""Did each sample's extra value arrive as it was read?

A loader may refuse a value, if it does so with no workers too. The same goes for making a float32
of one of Python's floats, which has no dtype. To round any other number, it needs a contract.
"""

from collections.abc import Iterator

from ...core.predicates import Measure, Succeeds, never
from ...core.values import ARRAYS, DRAWN
from ...findings import Finding, Rule
from ...protocol.events import Raised, ReadWithoutWorkers, ValuesSeen
from ..history import History


def check_dtypes(history: History) -> Iterator[Finding]:
    """Many loaders cast by design, so only a contract forbids it."""
    contract, kind = history.capabilities.contract, history.scenario.dataset.extra
    every = list(history.all(ValuesSeen))
    if not contract.keeps_dtypes or contract.rounds_to_float32 or any(s.changed for s in every):
        return
    if seen := next((seen for seen in every if seen.new_dtype), None):
        yield Rule.DTYPE.broken(
            seen.step,
            f"values of the kind {kind} arrive in another dtype",
            "their own dtype",
            str(seen.new_dtype),
            subject=kind,
            predicate=never(Measure.CHANGED_DTYPES, [seen.step]),
        )


def check_values(history: History) -> Iterator[Finding]:
    if (kind := history.scenario.dataset.extra) == "nothing":
        return
    alone = history.first(ReadWithoutWorkers) if history.scenario.options.num_workers else None
    is_exact = kind in (*ARRAYS, "int", DRAWN)  # A drawn float of Python's fits a float32.
    may_round = history.capabilities.contract.rounds_to_float32 or not is_exact
    may_round &= not (alone and alone.is_exact)
    for seen in history.all(ValuesSeen):
        if seen.changed and not (seen.is_only_rounded and may_round):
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
