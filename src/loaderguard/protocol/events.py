"""The events that a subject's processes report. `judge/history.py` adds the supervisor's."""

from __future__ import annotations

import copy
from dataclasses import dataclass, field
from typing import Any, TypeVar

LOADING = -1
"""The step number while the target is being imported."""
REQUIRED, ANY_KEYWORD = "", "**"
"""In `Loaded.parameters`, these mark a parameter with no default, and `**kwargs`."""
EVENT_TYPES: dict[str, type[Event]] = {}

E = TypeVar("E", bound="Event")


@dataclass(frozen=True)
class Event:
    """The supervisor fills in the step, and the reporting process the time and the pid."""

    step: int = field(default=LOADING, init=False)
    time: float = field(default=0.0, init=False)
    pid: int = field(default=0, init=False)

    def __init_subclass__(cls) -> None:
        EVENT_TYPES[cls.__name__] = cls

    def at(self: E, **stamps: float) -> E:
        """A copy with the given `step`, `time` or `pid`."""
        stamped = copy.copy(self)
        vars(stamped).update(stamps)
        return stamped


@dataclass(frozen=True)
class Started(Event):
    main_thread: int
    stdlib: str
    python: str


@dataclass(frozen=True)
class Loaded(Event):
    supported: dict[str, list[str]]
    own_adapter: bool
    contract: dict[str, Any]
    frameworks: dict[str, str]
    not_installed: dict[str, str]
    has_tensors: bool = False
    base: str | None = None
    """The built-in target whose loader the user's class is a subclass of."""
    parameters: dict[str, str] = field(default_factory=dict)
    inheritable: list[str] = field(default_factory=list)
    framework_for_streams: str | None = None
    has_gloo: bool = False
    has_global_seed: bool = False
    examples: str | None = None
    dependencies: dict[str, str] = field(default_factory=dict)
    presets: list[dict[str, str]] = field(default_factory=list)


@dataclass(frozen=True)
class Imported(Event):
    """In the preflight, the consumer has imported a module, and not as part of another."""

    module: str
    seconds: float
    parts: list[str]
    """The modules that it imported directly."""


@dataclass(frozen=True)
class Raised(Event):
    """An exception reached the consumer. It is text, as the object would keep frames alive."""

    type: str
    message: str
    full_text: str = ""
    frames: list[tuple[str, int, str]] = field(default_factory=list)
    """The file, line and function of each, innermost first."""


@dataclass(frozen=True)
class LoadFailed(Event):
    error: Raised
    advice: str | None


@dataclass(frozen=True)
class StepBegan(Event):
    number: int
    output_offset: int = 0


@dataclass(frozen=True)
class Built(Event):
    methods: list[str]
    """The methods that the loader has, of all that may be called."""
    rebuilt_each_epoch: bool
    required: dict[str, Any]
    is_asynchronous: bool = False
    cannot_rewind: bool = False


@dataclass(frozen=True)
class Iterating(Event):
    closable: bool


@dataclass(frozen=True)
class Batch(Event):
    """The ids that a batch's arrays and its texts carry, in order. None marks a damaged leaf."""

    arrays: list[int | None]
    texts: list[int | None]
    shown: str | None = None
    """The start of its repr, if it carries no id."""
    form: str = field(default="", compare=False)
    """Its types, dtypes and shapes."""
    axes: int | None = field(default=None, compare=False)
    """How deep its arrays' numbers lie, counting containers and axes. None if that is not known."""

    @property
    def samples(self) -> list[int]:
        return [sample for sample in self.arrays or self.texts if sample is not None]


class EndOfEpoch(Event):
    pass


@dataclass(frozen=True)
class Answered(Event):
    """An iterator or a loader that had been ended was asked for a batch, and raised no error."""

    with_a_batch: bool


@dataclass(frozen=True)
class Overwritten(Event):
    """A batch that the consumer kept has changed."""

    before: Batch
    now: Batch


@dataclass(frozen=True)
class ArraysSeen(Event):
    """The plain numpy arrays of the kept batches."""

    arrays: int
    read_only: int = 0
    writable_without_workers: bool = False
    """Whether a loader with no workers gave only writable ones. It is tried if some are not."""


@dataclass(frozen=True)
class ViewsSeen(Event):
    """What has become of the views that one sample of a kept batch carries."""

    overlap: bool
    """Whether a tensor and its slice still share memory."""
    is_expanded: bool
    """Whether an expanded tensor still stores one element."""


@dataclass(frozen=True)
class ChildWrote(Event):
    """A forked child has written into its copies of the kept arrays."""

    arrays: int
    changed: int
    """How many of them the consumer then found changed."""


@dataclass(frozen=True)
class Edited(Event):
    """The consumer has written into so many arrays of the batches that it kept."""

    arrays: int


class Crowded(Event):
    """The program has become as large or as busy as its step asks."""


@dataclass(frozen=True)
class ValuesSeen(Event):
    """What has become of the extra values of a batch's samples."""

    changed: str | None = None
    """The first value that did not arrive as it was read."""
    arrived: str = ""
    is_only_rounded: bool = False
    """Whether the values are right to the precision of float32."""
    new_dtype: str | None = None
    """The dtype that right values arrived in, if it is not their own."""


@dataclass(frozen=True)
class ReadWithoutWorkers(Event):
    """A loader with no workers has read the whole dataset, and raised nothing."""

    is_exact: bool


class BlockEntered(Event):
    """The dataset has entered a `try` block."""


class BlockLeft(Event):
    """The `finally` of such a block has run."""


class Decoding(Event):
    """The consumer is still searching a large batch, which is not the loader's time."""


@dataclass(frozen=True)
class Read(Event):
    sample: int
    thread: int = 0
    epoch: int = 0
    """The number that the copy of the dataset which was read had last been given."""
    draws: dict[str, float] = field(default_factory=dict)
    """A number from each global random generator."""
    stands_for: int = 1
    """A long dataset reports one read for many."""
    workers: int = 1
    """The number of workers that an iterable dataset was told of."""
    opened_by: int = 0
    """The process that opened the file through which it was read, if the dataset has one."""
    in_a_fork: bool = False
    """Whether the reader is a fork of the consumer, and not a new interpreter."""


@dataclass(frozen=True)
class Held(Event):
    """A thread has reached a closed gate."""

    gate: str
    thread: int = 0


@dataclass(frozen=True)
class TransformFailed(Event):
    sample: int
    message: str


@dataclass(frozen=True)
class PickleRefused(Event):
    """Something tried to pickle a sample that does not allow it."""

    sample: int


@dataclass(frozen=True)
class Logged(Event):
    """The loader passed an exception that it was handling to `logging`."""

    type: str


class EpochSet(Event):
    """Some copy of the dataset had `set_epoch` called."""


@dataclass(frozen=True)
class WorkerDied(Event):
    """The scenario ended a worker process, by a signal or from inside a read."""

    victim: int


class StartBroken(WorkerDied):
    """The dataset was pickled for a worker in a way that keeps that worker from starting."""


@dataclass(frozen=True)
class HookCalled(Event):
    name: str


@dataclass(frozen=True)
class LengthGiven(Event):
    batches: int


@dataclass(frozen=True)
class Evaluated(Event):
    """What an example gave or raised, in words."""

    outcome: str


@dataclass(frozen=True)
class Reseeded(Event):
    """One of the program's global generators has left the sequence of the program's seed."""

    generator: str


class CtrlCHandled(Event):
    """Python has run the handler, so the consumer's wait has been interrupted."""


@dataclass(frozen=True)
class LineRan(Event):
    thread: int
    file: str
    function: str
    line: int
    after: str = ""
    """The function that another thread was in, if that one ran the line before this."""
    source: str = ""


class StartStopped(Event):
    """An interrupt, a close or a failed fork came just after a worker process had started."""


class Interrupted(Event):
    """Ctrl-C or a cancellation has ended a wait for a batch."""


@dataclass(frozen=True)
class ObjectsCounted(Event):
    """What only the consumer can count for a census."""

    iterators: int
    tasks: int | None = None


@dataclass(frozen=True)
class RankStarted(Event):
    rank: int


class RankEnded(Event):
    """A rank has run its steps, and waits for the other ranks."""


@dataclass(frozen=True)
class NoGroup(Event):
    """A rank could not join the process group."""

    message: str


@dataclass(frozen=True)
class Waiting(Event):
    """The consumer is waiting for the supervisor."""

    threads: int = 1
    """The process's threads that Python started. Native pools are no workers."""


class ModeLeft(Event):
    """The exit hook that leaves the execution mode has run."""


class LastHook(Event):
    """Every other exit hook has run."""


class Survived(Event):
    """The program is still alive after the signal that should have ended it."""


class DescriptorsClosed(Event):
    """Something has closed the program's own descriptors."""
