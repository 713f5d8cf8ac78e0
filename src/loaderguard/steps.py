"""The steps of a scenario. A step is data; the subject or the supervisor carries it out."""

from __future__ import annotations

import signal
from dataclasses import asdict, dataclass, field
from typing import Any, ClassVar

STEP_TYPES: dict[str, type[Step]] = {}


def one_of(default: str, *others: str) -> Any:
    return field(default=default, metadata={"choices": (default, *others)})


def between(low: float, high: float, *, default: float | None) -> Any:
    return field(default=default, metadata={"range": (low, high)})


@dataclass(frozen=True)
class Step:
    name: ClassVar[str]
    text: ClassVar[str]

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            STEP_TYPES[cls.name] = cls

    def __str__(self) -> str:
        return self.text.format(**asdict(self))

    def to_json(self) -> dict[str, Any]:
        return {"step": self.name, **asdict(self)}

    @staticmethod
    def from_json(data: dict[str, Any]) -> Step:
        return STEP_TYPES[data["step"]](**{k: v for k, v in data.items() if k != "step"})


class Build(Step):
    """Every scenario starts with this step, unlisted. A later one makes a new loader."""

    name, text = "build", "build the loader"


class Close(Step):
    """`loader.close()`; if only its iterators have that, each of theirs."""

    name, text = "close", "close the loader"


class DropLoader(Step):
    name, text = "drop-loader", "drop the loader"


class Collect(Step):
    name, text = "collect", "collect garbage"


class Save(Step):
    """`loader.state_dict()`, kept as a pickle. It describes the latest epoch."""

    name, text = "save", "save the loader's state"


class Load(Step):
    """`loader.load_state_dict(...)`. The next epoch must be the rest of the saved one."""

    name, text = "load", "load the saved state"


@dataclass(frozen=True)
class SetEpoch(Step):
    """`loader.set_epoch(n)`, where it has that."""

    name, text = "set-epoch", "set the epoch to {epoch}"
    epoch: int = between(0, 1_000_000, default=1)


@dataclass(frozen=True)
class Fork(Step):
    """Start a `multiprocessing` child by fork, as a checkpoint writer would, and wait for it."""

    name, text = "fork", "fork a child that collects garbage and ends"
    reads: bool = False

    def __str__(self) -> str:
        return "fork a child that reads an epoch from a new loader" if self.reads else self.text


class IteratorStep(Step):
    iterator: int

    def __str__(self) -> str:
        keeping = ", keeping what it gives" if getattr(self, "keep", False) else ""
        return super().__str__() + keeping + (" (second iterator)" if self.iterator else "")


@dataclass(frozen=True)
class _WholeIteratorStep(IteratorStep):
    iterator: int = between(0, 1, default=0)


class Iter(_WholeIteratorStep):
    name, text = "iter", "start an epoch"


class Reset(_WholeIteratorStep):
    """`it = iter(loader)` again: the old iterator lives until the new one exists."""

    name, text = "reset", "start a new epoch over the old iterator"


@dataclass(frozen=True)
class Next(IteratorStep):
    name, text = "next", "take {batches} batches"
    batches: int = between(1, 100_000, default=1)
    iterator: int = between(0, 1, default=0)
    keep: bool = False
    """Hold on to the batches, and look at them again after each later step."""

    def __str__(self) -> str:
        return super().__str__().replace("take 1 batches", "take a batch")


@dataclass(frozen=True)
class Finish(_WholeIteratorStep):
    name, text = "finish", "finish the epoch"
    keep: bool = False


@dataclass(frozen=True)
class Break(_WholeIteratorStep):
    name, text = "break", "break, dropping the iterator"
    cycle: bool = False
    """Leave it in a reference cycle, as a kept exception does, for the collector to find."""

    def __str__(self) -> str:
        return super().__str__() + (" into a reference cycle" if self.cycle else "")


class SupervisorStep(Step):
    """The consumer stands still while the supervisor does this."""


class Fill(SupervisorStep):
    name, text = "fill", "wait until prefetch is full"


@dataclass(frozen=True)
class Pause(SupervisorStep):
    name, text = "pause", "pause, and measure CPU use"
    seconds: float = between(0, 60, default=0.5)


@dataclass(frozen=True)
class Hold(SupervisorStep):
    """Close a gate inside the read of one sample.

    A sound loader may wait for it, so the supervisor lets the read go on when the consumer has
    waited `seconds` for it, or at once when that wait has no timeout.
    """

    name, text = "hold", "hold the read of sample {sample} at its {at}"
    sample: int = between(0, 999_999, default=0)
    at: str = one_of("start", "end")
    seconds: float = between(0, 60, default=0.25)
    stuck: bool = False
    """A worker process is not let go for the sake of a shutdown: it has to be stopped."""

    def __str__(self) -> str:
        return super().__str__() + (", through any shutdown" if self.stuck else "")


@dataclass(frozen=True)
class Delay(SupervisorStep):
    """Preempt one thread, in any process, just before a line of the loader's own code.

    It is the first to get there for the `hit`-th time from this step on. It is let go as a held
    read is, so the window of a race stays open for as long as the rest of the program can move.
    """

    name, text = "delay", "delay the thread that reaches {file}:{line} in {function} (hit {hit})"
    file: str = ""
    """From the root of the import path."""
    function: str = ""
    line: int = between(1, 1_000_000, default=1)
    hit: int = between(1, 100_000, default=1)
    seconds: float = between(0, 60, default=0.1)


class Release(SupervisorStep):
    name, text = "release", "release whatever is held or delayed"


class KillWorker(SupervisorStep):
    """SIGKILL a worker process: one with a held read, or else the last that read a sample."""

    name, text = "kill-worker", "kill a worker process"


@dataclass(frozen=True)
class Signal(SupervisorStep):
    """The consumer handles the signal and carries on."""

    name, text = "signal", "send {signal} to the {to}, and handle it"
    signal: str = one_of("SIGINT", "SIGTERM")
    to: str = one_of("consumer", "group")


class Census(SupervisorStep):
    """Growth from each census to the next, over three or more, is a leak."""

    name, text = "census", "count threads, processes, descriptors and memory"


@dataclass(frozen=True)
class Exit(Step):
    """The ending. Whatever no step has dropped is still held in a global."""

    name, text = "exit", "exit by {how}"
    how: str = one_of("return", "raise", "sys.exit", "SIGINT", "SIGTERM", "SIGKILL")
    """SIGINT goes to the whole group, as Ctrl-C does. The other two go to the consumer alone."""

    @property
    def status(self) -> int:
        """As `subprocess` gives it: negative for a signal."""
        if self.how.startswith("SIG"):
            return -signal.Signals[self.how].value
        return {"return": 0, "raise": 1, "sys.exit": 7}[self.how]
