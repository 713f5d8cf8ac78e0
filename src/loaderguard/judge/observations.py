"""What the monitor sees from outside, of a scenario and of a user's job alike."""

from dataclasses import dataclass, field

from ..core.stacks import Stack
from ..protocol.events import Event


@dataclass(frozen=True)
class ProcessFacts:
    """What the kernel showed beside the stacks. Threads are named by `Stack.ident`."""

    parents: dict[int, int] = field(default_factory=dict)
    locked: list[int] = field(default_factory=list)
    """The processes in which every thread waits for one of that process's own locks."""
    has_a_dead_child: bool = False
    spawned: list[int] = field(default_factory=list)
    """The processes that are known to be no copy of their parent."""
    sleepers: list[int] = field(default_factory=list)
    """The threads that are asleep, or that wake by the clock."""
    on_files: list[int] = field(default_factory=list)
    on_sockets: list[int] = field(default_factory=list)
    """The threads that wait to read or write one."""


@dataclass(frozen=True, kw_only=True)
class Observation(Event):
    """Something unusual that was seen from outside, with every thread's stack."""

    seconds: float = 0.0
    """For how long it had been going on."""
    stacks: list[Stack] = field(default_factory=list)
    facts: ProcessFacts = field(default_factory=ProcessFacts)


class Deadlocked(Observation):
    """Every thread is in a wait with no timeout, and nothing outside can end one."""


@dataclass(frozen=True)
class PassedDeadline(Observation):
    busy: bool = False
    """Whether the threads were mostly running, so that their stacks show a place by chance."""


@dataclass(frozen=True)
class Outlived(Observation):
    """Processes were still there after the program had ended and `linger` had passed."""

    processes: int
