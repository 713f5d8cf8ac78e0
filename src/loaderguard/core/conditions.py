"""The circumstances that a bug may need. Bugs are told apart, and described, by these."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import ClassVar, Union

from .fields import StrEnum


class Role(enum.Enum):
    TRIGGER = enum.auto()
    """Something happens to the loader. One symptom with two different triggers is two bugs."""
    SETTING = enum.auto()
    """The loader is set up in some way. One bug may show under many settings."""
    TIMING = enum.auto()
    """A state that other scenarios also reach by chance, so it never tells two bugs apart."""


class Condition(StrEnum):
    """The value is its name in a baseline. `words` follows "only", or the symptom in a title."""

    role: Role
    words: str

    def __new__(cls, value: str, role: Role = Role.TRIGGER, words: str = "") -> Condition:
        member = str.__new__(cls, value)
        member._value_, member.role, member.words = value, role, words
        return member

    NO_WORKERS = "no-workers", Role.SETTING, "with no workers"
    WORKERS = "workers", Role.SETTING, "with workers"
    THREADS = "thread-workers", Role.SETTING, "with thread workers"
    PERSISTENT = "persistent-workers", Role.SETTING, "with persistent workers"
    SPAWN = "spawned-workers", Role.SETTING, "with workers that are not forked"
    SHUFFLE = "shuffle", Role.SETTING, "with shuffle"
    SEEDED = "seeded", Role.SETTING, "with a seed"
    DROP_LAST = "drop-last", Role.SETTING, "with drop_last"
    RANKS = "ranks", Role.SETTING, "with several ranks"
    ITERABLE = "iterable", Role.SETTING, "with an iterable dataset"
    PIECES = "chunks-or-shards", Role.SETTING, "with a dataset in chunks or shards"
    SMALL_PREFETCH = "small-prefetch", Role.SETTING, "with prefetch_factor=1"
    LARGE = "large-batches", Role.SETTING, "with large batches"
    UNORDERED = "unordered", Role.SETTING, "with in_order=False"
    REMAINDER = "short-last-batch", Role.SETTING, "with a short last batch"

    RAISES = "dataset-raises", Role.TRIGGER, "when the dataset raises"
    STOP_ITERATION = "stop-iteration", Role.TRIGGER, "when the dataset raises StopIteration"
    TWO_ARGUMENTS = "error-with-arguments", Role.TRIGGER, "when an exception takes two arguments"
    UNPICKLABLE_ERROR = "unpicklable-error", Role.TRIGGER, "when an exception cannot be pickled"
    UNPICKLABLE_SAMPLE = "unpicklable-sample", Role.TRIGGER, "when a sample cannot be pickled"
    TENSORS = "tensors", Role.TRIGGER, "when samples hold tensors"
    SUBCLASS = "dict-subclass", Role.TRIGGER, "when samples are a subclass of dict"
    REWINDS = "rewinding-iterator", Role.TRIGGER, "when the dataset's iterator can start over"
    EMPTY = "empty-dataset", Role.TRIGGER, "when the dataset is empty"
    NEEDS_MODE = "execution-mode", Role.TRIGGER, "when a transform needs what an exit hook ends"
    WORKER_DIES = "worker-dies", Role.TRIGGER, "after a worker has died"
    WORKER_STUCK = "worker-stuck", Role.TRIGGER, "when a worker is stuck in a read"
    CTRL_C = "ctrl-c", Role.TRIGGER, "on Ctrl-C"
    INTERRUPTED = "interrupted-next", Role.TRIGGER, "when a waiting next() is interrupted"
    SIGTERM = "handled-sigterm", Role.TRIGGER, "on a SIGTERM that the program handles"
    KILLED = "program-killed", Role.TRIGGER, "when the program is killed"
    NEW_EPOCH = "later-epoch", Role.TRIGGER, "in a later epoch"
    UNFINISHED = "unfinished-epoch", Role.TRIGGER, "after an epoch was left unfinished"
    CYCLE = "reference-cycle", Role.TRIGGER, "when the iterator is in a reference cycle"
    ASKED_AGAIN = "next-after-the-end", Role.TRIGGER, "after the end of the epoch"
    KEPT = "kept-batches", Role.TRIGGER, "when the consumer keeps batches"
    TWO_ITERATORS = "two-iterators", Role.TRIGGER, "with two live iterators"
    LOADER_DROPPED = "loader-dropped", Role.TRIGGER, "when the iterator outlives its loader"
    STOPPED_START = "stopped-start", Role.TRIGGER, "when it is stopped while its workers start"
    FORK = "fork", Role.TRIGGER, "after a fork"
    RESUMED = "resumed-epoch", Role.TRIGGER, "in a resumed epoch"
    AFTER_RESUME = "after-a-resume", Role.TRIGGER, "in the epochs that follow a resumed one"
    SAVED_AT_END = "saved-at-the-end", Role.TRIGGER, "from a state saved after an epoch's end"
    NEW_PROCESS = "new-process", Role.TRIGGER, "in a new process"
    TWO_LOADERS = "two-loaders", Role.TRIGGER, "with two live loaders"
    CLOSED_AND_KEPT = "closed-and-kept", Role.TRIGGER, "when it is closed but not dropped"
    TIMEOUT = "timeout", Role.TRIGGER, "when a read outlasts the timeout"
    FAILED_START = "failed-start", Role.TRIGGER, "when a worker cannot be started"
    BLANK = "blank-sample", Role.TRIGGER, "when a sample is None or empty"
    TEXT = "text-samples", Role.TRIGGER, "when samples are bare strings"
    CACHED = "cached-samples", Role.TRIGGER, "when the dataset keeps its samples"
    HOOK_RAISES = "hook-raises", Role.TRIGGER, "when an epoch hook raises"
    LATE_END = "late-end", Role.TRIGGER, "when a stream is slow to end"
    NATIVE = "native-read", Role.TRIGGER, "when a read is in native code"
    POOL_USED = "native-pool", Role.TRIGGER, "after the program has used a native thread pool"
    READ_COLLECTS = "read-collects", Role.TRIGGER, "when garbage is collected during a read"
    HOOK_SHUFFLES = "set-epoch-shuffles", Role.TRIGGER, "when the dataset shuffles in set_epoch()"
    UNREPEATABLE = "unrepeatable-stream", Role.TRIGGER, "when each pass of a stream has a new order"
    UNCOLLATED = "uncollated-arrays", Role.TRIGGER, "when arrays are not collated"
    EXTRA_VALUES = "extra-values", Role.TRIGGER, "with certain values in the samples"
    SEPARATE_RANKS = "separate-ranks", Role.TRIGGER, "when the ranks are separate interpreters"
    OWN_SAMPLER = "own-sampler", Role.TRIGGER, "with the program's own sampler"
    UNBATCHED = "unbatched", Role.TRIGGER, "with batch_size=None"
    CALLBACK_RAISES = "callback-raises", Role.TRIGGER, "when a collate_fn or worker_init_fn raises"
    CALLBACK = "callback", Role.TRIGGER, "with a collate_fn or worker_init_fn"
    GENERATOR = "own-generator", Role.TRIGGER, "with the program's own generator"
    BATCHED_READS = "batched-reads", Role.TRIGGER, "when the dataset has __getitems__()"
    EDITED = "edited-batches", Role.TRIGGER, "after the consumer has written into a batch"
    MANY_FILES = "many-files", Role.TRIGGER, "when the program has over 1,024 files open"
    MANY_OBJECTS = "many-objects", Role.TRIGGER, "when the program holds many objects"
    BUSY_THREAD = "busy-thread", Role.TRIGGER, "when the program has a busy thread"

    SEVERAL_WORKERS = "several-workers", Role.TIMING, "with two workers or more"
    FULL_PREFETCH = "full-prefetch", Role.TIMING, "with a full prefetch"
    SLOW_READ = "slow-read", Role.TIMING, "with a slow read"
    RACE = "race", Role.TIMING, "with a thread that is preempted at one line"

    @property
    def implies(self) -> frozenset[Condition]:
        """The conditions that go without saying once this one is named."""
        return frozenset(weaker for weaker, stronger in _IMPLIED.items() if self in stronger)


@dataclass(frozen=True)
class OptionValue:
    """One of the values that `--option` gave for a keyword of the target's own."""

    value: str
    """Such as `use_shared_memory=False`."""
    role: ClassVar[Role] = Role.SETTING
    implies: ClassVar[frozenset[Condition]] = frozenset()

    @property
    def words(self) -> str:
        return f"with {self.value}"


AnyCondition = Union[Condition, OptionValue]


def condition_named(value: str) -> AnyCondition:
    return OptionValue(value) if "=" in value else Condition(value)


UNCOMMON: frozenset[str] = frozenset(
    [
        *(Condition.CTRL_C, Condition.INTERRUPTED, Condition.SIGTERM, Condition.KILLED),
        *(Condition.WORKER_DIES, Condition.FORK, Condition.FAILED_START, Condition.STOPPED_START),
        *(Condition.WORKER_STUCK, Condition.TIMEOUT, Condition.CYCLE, Condition.READ_COLLECTS),
        *(Condition.STOP_ITERATION, Condition.TWO_ARGUMENTS, Condition.UNPICKLABLE_ERROR),
        *(Condition.UNPICKLABLE_SAMPLE, Condition.BLANK),
    ]
)
"""Signals, kills, raw forks, failed starts, stuck reads, and what needs special handling."""

_IMPLIED = {
    Condition.WORKERS: (
        *(Condition.THREADS, Condition.PERSISTENT, Condition.SPAWN, Condition.SEVERAL_WORKERS),
        *(
            Condition.WORKER_DIES,
            Condition.WORKER_STUCK,
            Condition.STOPPED_START,
            Condition.FAILED_START,
        ),
        *(Condition.SMALL_PREFETCH, Condition.PIECES, Condition.UNORDERED),
    ),
    Condition.RAISES: (
        Condition.STOP_ITERATION,
        Condition.TWO_ARGUMENTS,
        Condition.UNPICKLABLE_ERROR,
    ),
    Condition.ITERABLE: (Condition.REWINDS, Condition.LATE_END, Condition.UNREPEATABLE),
    Condition.SLOW_READ: (Condition.WORKER_STUCK, Condition.TIMEOUT, Condition.INTERRUPTED),
    Condition.NEW_EPOCH: (Condition.AFTER_RESUME, Condition.TWO_ITERATORS),
    Condition.UNFINISHED: (Condition.CYCLE, Condition.WORKER_STUCK, Condition.CLOSED_AND_KEPT),
    Condition.RESUMED: (Condition.SAVED_AT_END,),
    Condition.RANKS: (Condition.SEPARATE_RANKS,),
    Condition.SEEDED: (Condition.GENERATOR,),
    Condition.KEPT: (Condition.EDITED,),
}
