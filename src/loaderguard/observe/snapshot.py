"""The state of every thread of a process tree at one moment."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Thread:
    pid: int
    state: str
    """The letter that `ps` shows: R is ready to run, S asleep, and D waiting for a disk."""
    cpu: float
    starved: float
    """Seconds spent ready to run, but waiting for a core."""
    runs: int
    """How often it has been given a core. It is 0 where the kernel does not say."""
    untimed_call: str | None
    """The system call that it is in, if no timeout will end that."""
    in_long_poll: bool = False
    call: str | None = None
    """The system call that it is in, with or without a timeout."""
    descriptor: int | None = None
    """The one that this call reads or writes."""
    in_private_wait: bool = False
    """Whether it waits, with no timeout, for something that only its own process can release."""


@dataclass(frozen=True)
class Snapshot:
    time: float
    threads: dict[int, Thread]
    """The living threads, by their id."""
    resident: dict[int, int]
    """Bytes, for each living process."""
    zombies: int
    late: float = 0.0
    """The seconds, so far, by which waits overran because the observer was late to end them."""

    @property
    def activity(self) -> dict[int, tuple[object, ...]]:
        """If this is the same in two snapshots, no thread ran in between."""
        return {
            tid: (thread.state, thread.runs, thread.cpu) for tid, thread in self.threads.items()
        }

    def threads_of(self, pid: int) -> dict[int, Thread]:
        return {tid: thread for tid, thread in self.threads.items() if thread.pid == pid}
