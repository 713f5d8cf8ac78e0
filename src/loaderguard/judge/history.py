"""The history: all that one run of a scenario showed. Checkers read nothing else."""

import enum
import functools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar

import msgspec

from ..core.fields import as_json
from ..core.stacks import Frame, Stack
from ..protocol.events import (
    EVENT_TYPES,
    LOADING,
    Event,
    Held,
    LineRan,
    LoadFailed,
    Raised,
    Read,
    Started,
)
from ..scenario import Scenario
from ..steps import Step
from .capabilities import Capabilities
from .observations import Deadlocked as Deadlocked
from .observations import Observation as Observation
from .observations import Outlived as Outlived
from .observations import PassedDeadline as PassedDeadline

E = TypeVar("E", bound=Event)


@dataclass(frozen=True)
class Idle(Event):
    """The loader has read as far ahead as it will."""

    children: int = 0
    threads: int = 0
    descriptors: int = 0
    """The threads and descriptors are the consumer's."""


@dataclass(frozen=True)
class Released(Event):
    gate: str


@dataclass(frozen=True)
class Signalled(Event):
    to_group: bool


class CtrlCSent(Event):
    """The consumer was waiting for a held read."""


class WorkersAwaited(Event):
    """The worker processes have ended, or have had `linger` to do so."""


class NoWorkerToKill(Event):
    pass


@dataclass(frozen=True)
class GaveUp(Event):
    """The supervisor could not follow the run to its end."""

    reason: str


class Resource(enum.StrEnum):
    THREADS = "threads"
    PROCESSES = "child processes"
    DESCRIPTORS = "descriptors"
    MEMORY = "MiB of memory"
    SHARED_FILES = "shared-memory files"
    TASKS = "asyncio tasks"
    ITERATORS = "dropped iterators"


@dataclass(frozen=True)
class Counted(Event):
    counts: dict[Resource, int]


class Overdue(Observation):
    """The consumer still waited for a held read long after its timeout. The read was let go."""


class Slept(Observation):
    """There was no read and no batch for longer than the contract allows."""


@dataclass(frozen=True)
class Spun(Observation):
    cores: float


@dataclass(frozen=True)
class KeptReading(Observation):
    """One step has seen far more reads than the dataset has samples."""

    reads: int


@dataclass(frozen=True)
class PassedOutputLimit(Observation):
    LIMIT_MIB = 16
    mib: int


@dataclass(frozen=True)
class PassedMemoryLimit(Observation):
    mib: int


class StillGrowing(Observation):
    """The stacks at a last census that is higher than the one before."""


@dataclass(frozen=True)
class Machine:
    """What the run had to work with."""

    shared_memory_bytes: int = 1 << 40
    free_temporary_bytes: int = 1 << 40
    """As it was when the run ended."""
    descriptor_limit: int = 1024


@dataclass
class History:
    scenario: Scenario
    capabilities: Capabilities = field(default_factory=Capabilities)
    events: list[Event] = field(default_factory=list)
    status: int | None = None
    """The subject's exit status. It is None if the supervisor ended the subject."""
    output: dict[int, str] = field(default_factory=dict)
    """The end of what all processes printed, by step."""
    frames: dict[str, Frame] = field(default_factory=dict)
    """The frames that errors and printed tracebacks name, by `frame_key`."""
    left_in_shared_memory: list[str] = field(default_factory=list)
    machine: Machine = field(default_factory=Machine)
    working_folder: str = ""
    caveat: str | None = None
    """What the kernel did not show."""
    skipped: float = 0.0
    """The seconds of sleep that were skipped. The times of events include them."""
    ranks: dict[int, int] = field(default_factory=dict)
    """The rank of each process that acted as one."""

    @functools.cached_property
    def program(self) -> list[Step]:
        return self.scenario.program

    def all(self, kind: type[E]) -> Iterator[E]:
        return (event for event in self.events if isinstance(event, kind))

    def first(self, kind: type[E]) -> E | None:
        return next(self.all(kind), None)

    def has(self, *kinds: type[Event]) -> bool:
        return any(isinstance(event, kinds) for event in self.events)

    def has_at(self, step: int, *kinds: type[Event]) -> bool:
        return any(isinstance(event, kinds) and event.step == step for event in self.events)

    @property
    def last_step(self) -> int:
        return self.events[-1].step if self.events else LOADING

    def is_in_a_child(self, event: Event) -> bool:
        return event.pid != self.events[0].pid and event.pid not in self.ranks

    def is_in_background(self, event: Read | Held | LineRan) -> bool:
        started = self.first(Started)
        return started is None or self.is_in_a_child(event) or event.thread != started.main_thread

    def errors(self) -> list[Raised]:
        """The errors that reached the consumer, and any that kept the target from loading."""
        return [*self.all(Raised), *(event.error for event in self.all(LoadFailed))]

    def printed(self) -> str:
        return "".join(self.output.values())

    def frame(self, file: str, line: int, function: str) -> Frame:
        return self.frames.get(frame_key(file, line, function)) or Frame(file, line, function)

    def stack_of(self, error: Raised) -> Stack:
        return Stack("raised in the main process", [self.frame(*at) for at in error.frames])

    def to_json(self) -> dict[str, Any]:
        events = [{"event": type(event).__name__, **as_json(event)} for event in self.events]
        return {**as_json(self), "scenario": self.scenario.to_json(), "events": events}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        # Steps and events are subclasses, which msgspec cannot tell apart by itself.
        bare = {**data, "scenario": {"name": "", "steps": []}, "events": []}
        history = msgspec.convert(bare, cls, str_keys=True)
        history.scenario = Scenario.from_json(data["scenario"])
        history.events = [event_from_json(event) for event in data["events"]]
        return history


def event_from_json(data: dict[str, Any]) -> Event:
    return msgspec.convert(data, EVENT_TYPES[data["event"]])


def frame_key(file: str, line: int, function: str) -> str:
    return f"{file}:{line}:{function}"
