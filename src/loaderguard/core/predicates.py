"""What a correct loader does where a finding's loader did not, as plain data.

A checker puts one predicate on each finding, and `render/scripts` turns it into the script's test.
Only the checker knows what was owed, so a script needs no model of epochs and knows no rule.
"""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .fields import as_json

INDEX, EPOCH = "index", "epoch"


class Measure(enum.Enum):
    """A number that a script can take. What either happens or does not counts as 1 or 0."""

    # These are taken of the batches that the predicate's steps deliver.
    SAMPLES = "samples"
    DISTINCT_SAMPLES = "distinct-samples"
    BATCH_SIZE = "batch-size"
    SHORT_BATCHES = "short-batches"
    DAMAGED_BATCHES = "damaged-batches"
    MIXED_BATCHES = "mixed-batches"
    FOREIGN_BATCHES = "foreign-batches"
    OVERWRITTEN_BATCHES = "overwritten-batches"
    CHANGED_VALUES = "changed-values"
    CHANGED_DTYPES = "changed-dtypes"
    DIFFERENT_AXES = "different-axes"
    LENGTH_ERROR = "length-error"
    # These are taken of an endless stream.
    JUMPS = "jumps"
    SPREAD_OF_COUNTS = "spread-of-counts"
    REPEATED_PASSES = "repeated-passes"
    # These are taken over all ranks.
    DIFFERENT_BATCH_COUNTS = "different-batch-counts"
    SAMPLES_ON_NO_RANK = "samples-on-no-rank"
    REPEATS_AMONG_RANKS = "repeats-among-ranks"
    # These are taken of the arrays in kept batches.
    CHANGED_BY_A_CHILD = "changed-by-a-child"
    READ_ONLY_ARRAYS = "read-only-arrays"
    SEPARATED_VIEWS = "separated-views"
    COPIED_EXPANSIONS = "copied-expansions"
    # The dataset takes these.
    READS = "reads"
    READS_TOO_FAR = "reads-too-far"
    HOOK_CALLS = "hook-calls"
    READS_BEFORE_HOOK = "reads-before-hook"
    SAMPLES_BETWEEN_HOOKS = "samples-between-hooks"
    READERS_OF_ONE_FILE = "readers-of-one-file"
    READING_PROCESSES = "reading-processes"
    FORKED_READERS = "forked-readers"
    CALLBACK_CALLS = "callback-calls"
    READS_BEFORE_CALLBACK = "reads-before-callback"
    UNFINISHED_BLOCKS = "unfinished-blocks"
    LATE_TRANSFORMS = "late-transforms"
    # The program takes these of itself.
    WORKERS = "workers"
    IDLE_CPU_SECONDS = "idle-cpu-seconds"
    WAITING_CPU_SECONDS = "waiting-cpu-seconds"
    RESEEDINGS = "reseedings"
    CLOSED_DESCRIPTORS = "closed-descriptors"
    ANSWERS = "answers"
    SURVIVED_SIGNALS = "survived-signals"
    # A parent takes these of the program.
    OUTPUT_FLOODS = "output-floods"
    PASSED_MEMORY_CAP = "passed-memory-cap"
    SHARED_FILES_LEFT = "shared-files-left"
    ORPHANS = "orphans"


@dataclass(frozen=True)
class Predicate:
    """A script runs the scenario up to the finding's step, and then tests this."""

    def to_json(self) -> dict[str, Any]:
        return {"type": type(self).__name__, **as_json(self)}

    @staticmethod
    def from_json(data: dict[str, Any]) -> Predicate:
        fields = {
            name: tuple(value) if isinstance(value, list) else value for name, value in data.items()
        }
        if "measure" in fields:
            fields["measure"] = Measure(data["measure"])
        return _TYPES[str(fields.pop("type"))](**fields)


@dataclass(frozen=True)
class Reading(Predicate):
    """The base of the predicates that look at what some steps deliver."""

    steps: Sequence[int] = ()
    """Numbers in the scenario's program."""
    holding: str = INDEX
    """What each sample holds: its index, the dataset's epoch, or a draw of the generator named."""
    to_the_end: bool = False
    """Whether the last step takes the rest of the epoch, however many batches it names."""
    may_not_end: bool = False
    """Whether the faulty loader's epoch may be endless."""
    may_be_refused: bool = False
    """Whether the epoch is a resume for which any error will do."""


@dataclass(frozen=True)
class Equals(Reading):
    samples: Sequence[int] = ()
    taken_as: str = "list"
    """What is compared with the samples: the "list" delivered, that list "sorted", or its "set"."""
    may_be_padded: bool = False
    may_stop_early: bool = False
    """Whether any start of the list will do, as when an interrupt may end the epoch."""


@dataclass(frozen=True)
class NoRepeats(Reading):
    """No two samples hold the same number."""


@dataclass(frozen=True)
class SameOrder(Reading):
    earlier: Sequence[int] | None = None
    """The steps that deliver the order to compare with. None stands for the dataset's order."""


@dataclass(frozen=True)
class OtherOrder(Reading):
    """The opposite of `SameOrder`, as far as both orders were read."""

    earlier: Sequence[int] | None = None


@dataclass(frozen=True)
class Bounded(Reading):
    measure: Measure = Measure.SAMPLES
    least: float | None = None
    most: float | None = None
    of: str = ""
    """The hook, generator, resource or file that the measure is of, where it needs one."""


def never(measure: Measure, steps: Sequence[int] = (), of: str = "") -> Bounded:
    return Bounded(tuple(steps), measure=measure, most=0, of=of)


@dataclass(frozen=True)
class Steady(Predicate):
    """The bug's resource stops growing when the steps between two censuses are repeated."""

    in_some_cycles: bool = False
    """Whether the leak is so rare that it takes many rounds to show."""


@dataclass(frozen=True)
class Raises(Predicate):
    """The dataset's error reaches the consumer within the epoch."""

    with_its_message: bool = False
    """Whether the bug is that an error does come, but without the dataset's message."""


@dataclass(frozen=True)
class Succeeds(Predicate):
    """The step raises nothing."""

    after_one_failure: bool = False
    """Whether the dataset fails only once, so that an error in a later epoch is an old one."""
    after_a_signal: bool = False
    """Whether no step may raise from the scenario's first signal on."""


@dataclass(frozen=True)
class Returns(Predicate):
    within: float
    """Seconds, besides those for which the script itself holds a read."""


@dataclass(frozen=True)
class Exits(Predicate):
    """The program gets to its end, and has the status that it means to have."""


@dataclass(frozen=True)
class NeverPrints(Predicate):
    """The traceback of the bug's error is not printed."""


@dataclass(frozen=True)
class AsRecorded(Predicate):
    """An aspect of the loader's behaviour comes to the words that the baseline has for it."""

    aspect: str
    words: str


_TYPES: dict[str, type[Predicate]] = {
    kind.__name__: kind for kind in (*Predicate.__subclasses__(), *Reading.__subclasses__())
}
