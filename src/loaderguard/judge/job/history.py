"""The history of a watched job: all that was seen of it, from outside."""

from dataclasses import dataclass, field

from ...core.stacks import Frame
from ...protocol.events import Event
from ..observations import Observation


class OnlySlept(Observation):
    """Nothing moves, but a thread wakes from its sleeps. That may be polling, or may be steps."""


class MovedAgain(Event):
    """The job has made progress since it was last seen to be stuck."""


class ToldToEnd(Event):
    """The job got a signal that asks it to end, and that it does not ignore."""


class Killing(Event):
    """`--kill` has begun to end the job, or what it left."""


@dataclass(frozen=True)
class Exited(Event):
    status: int
    """The command's own, negative for a signal."""


@dataclass(frozen=True)
class PrintedAtExit(Event):
    """The end of standard error, from when the job was last seen at work."""

    text: str
    frames: dict[str, Frame] = field(default_factory=dict)
    """The frames that its tracebacks name, by `frame_key`."""


@dataclass(frozen=True)
class LeftSharedMemory(Event):
    paths: list[str]


@dataclass
class JobHistory:
    events: list[Event] = field(default_factory=list)
    working_folder: str = ""

    @property
    def status(self) -> int | None:
        """The command's own status. It is None unless the command ended without `--kill`."""
        ends = (event for event in self.events if isinstance(event, Exited | Killing))
        first = next(ends, None)
        return first.status if isinstance(first, Exited) else None
