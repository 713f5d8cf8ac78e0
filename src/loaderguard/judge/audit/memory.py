"""Do the workers copy the dataset's Python objects by reading them?"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...core.details import Clue
from ...findings import Finding, Rule
from ...subject.audit.events import Copied
from ..doubt import Doubt
from ..history import Resource
from .play import Play

_LEAST_MIB = 48
_LEAST_PAGES = 4
"""A worker's own allocations may land on a page or two of the collection."""
_USE_ARRAYS = (
    "Reading a Python object writes its reference count, which copies its page into the worker. "
    "Keep the items in a numpy array that is not of objects, in Arrow, or packed into one buffer."
)


def check_copies(trial: Play) -> Iterator[Finding | Doubt]:
    first = trial.epochs[0]
    readers = {each.pid for each in first.reads}
    series: dict[str, dict[int, list[Copied]]] = defaultdict(lambda: defaultdict(list))
    for each in first.copies:
        series[each.attribute][each.pid].append(each)
    if not first.reads:
        yield Doubt("no dataset was found in the loader, so its memory was not measured")
    for attribute, by_worker in series.items():
        measured = list(by_worker.values())
        size, so_far = measured[0][0].size >> 20, sum(each[-1].copied for each in measured) >> 20
        length = len(first.reads) if first.has_ended else trial.dataset and trial.dataset.length
        reads = (length or 0) / len(readers)
        projected = int(sum(_projected(each, reads) for each in measured)) >> 20
        if projected >= _LEAST_MIB:
            finding = Rule.CENSUS.broken(
                0,
                f"worker memory grows by copy-on-read of {attribute}",
                f"its {size} MiB of Python objects stay shared with the workers",
                f"{so_far} MiB copied after {sum(each[-1].reads for each in measured)} samples, "
                f"and about {projected} MiB in a whole epoch {trial.label}",
                stacks=trial.definition(),
                resources=[Resource.MEMORY.value],
                subject=attribute,
                clues=[Clue.COPY_ON_READ],
            )
            yield replace(finding, advice=_USE_ARRAYS)
        elif not first.has_ended and size * len(readers) >= _LEAST_MIB:
            yield Doubt(
                f"{attribute} has {size} MiB of Python objects, and too little of the epoch was "
                "read to say whether the workers copy them"
            )


def _projected(measured: Sequence[Copied], reads: float) -> float:
    """One worker's bytes after so many reads. The start is left out of the rate, as warm-up."""
    last = measured[-1]
    early = next(each for each in measured if each.reads >= last.reads / 8)
    if last.pages - early.pages < _LEAST_PAGES:
        return last.copied
    rate = (last.copied - early.copied) / (last.reads - early.reads)
    return min(last.size, last.copied + rate * max(0, reads - last.reads))
