"""The history: all that one play of a scenario showed. Checkers read nothing else."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from time import monotonic
from typing import Any, Literal

from .scenario import Scenario
from .stacks import Frame, Stack

LOADING = -1
"""The step number while the target is being imported."""
Sight = Literal[
    "deadlock", "deadline", "stall", "spin", "runaway", "flood", "glut", "orphans", "leak"
]


@dataclass(frozen=True, slots=True)
class Event:
    """Something that a process of the subject reported, or that the supervisor did to it."""

    kind: str
    step: int
    time: float
    pid: int
    data: dict[str, Any]

    def __getitem__(self, key: str) -> Any:
        return self.data[key]


@dataclass(frozen=True)
class Sighting:
    """Something that the supervisor saw from outside: a deadlock, a spin, an orphan."""

    what: Sight
    step: int
    seconds: float = 0.0
    amount: float = 0.0
    """Cores for a spin, processes for orphans, reads for a runaway, MiB for a flood or a glut."""
    stacks: list[Stack] = field(default_factory=list)
    time: float = field(default_factory=monotonic)


@dataclass
class History:
    scenario: Scenario
    events: list[Event] = field(default_factory=list)
    sightings: list[Sighting] = field(default_factory=list)
    status: int | None = None
    """The subject's exit status; None if the supervisor ended it."""
    output: bytes = b""
    """The end of the standard output and error of every process."""
    output_start: int = 0
    left_in_shared_memory: list[str] = field(default_factory=list)
    caveat: str | None = None
    """What the kernel did not show."""
    doubt: str | None = None
    """Why the play proves nothing either way."""
    inexpressible: str | None = None
    """Why a step turned out to make no sense for this target."""

    def of_kind(self, *kinds: str) -> Iterator[Event]:
        return (event for event in self.events if event.kind in kinds)

    def first(self, *kinds: str) -> Event | None:
        return next(self.of_kind(*kinds), None)

    @property
    def last_step(self) -> int:
        return self.events[-1].step if self.events else LOADING

    def frame(self, file: str, line: int, function: str) -> Frame:
        started = self.first("started")
        return Frame.at(file, line, function, started["stdlib"] if started else "<unknown>")

    def stack_of(self, error: Event) -> Stack:
        return Stack("raised in the consumer", [self.frame(*frame) for frame in error["frames"]])
