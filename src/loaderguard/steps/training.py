"""What the rest of a training program does beside its loader."""

from __future__ import annotations

import contextlib
import os
import resource
import threading
import time
from dataclasses import dataclass

from ..core.fields import one_of
from ..core.native import native_call
from .base import Consumer, ConsumerStep, ScriptContext

_CROWDS = {
    "files": (
        "open over 1,024 files",
        "hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]",
        "resource.setrlimit(resource.RLIMIT_NOFILE, (4096, hard))",
        "crowd = [os.open(os.devnull, os.O_RDONLY) for _ in range(1030)]",
    ),
    "objects": ("hold half a million objects", "crowd = [[n] for n in range(500_000)]"),
    "thread": (
        "start a busy thread of its own",
        "def work():",
        "    while sum(range(2000)):",
        "        time.sleep(0.001)",
        "threading.Thread(target=work, daemon=True).start()",
    ),
}
"""For each way to be large or busy: its words, and then the code that the step and a script run."""


class Compute(ConsumerStep):
    """Starts the framework's native thread pool, which a later fork copies without threads."""

    name, text = "compute", "run a parallel native operation, as a model does"

    def perform(self, consumer: Consumer) -> None:
        native_call(in_parallel=True)

    def script(self, context: ScriptContext) -> list[str]:
        threads = ["torch.set_num_threads(2)"] if context.native_call.startswith("torch.") else []
        return [*threads, context.native_call]


class Draw(ConsumerStep):
    """The first seeds the global generators. In a later one they must go on from that seed."""

    name, text = "draw", "draw from the program's own random generators"

    def perform(self, consumer: Consumer) -> None:
        consumer.check_generators()

    def script(self, context: ScriptContext) -> list[str]:
        return []


@dataclass(frozen=True)
class Crowd(ConsumerStep):
    """A real program is not as small and idle as a test. This one stays so until its end."""

    name, text = "crowd", "make the program large or busy"
    by: str = one_of(*_CROWDS)

    def __str__(self) -> str:
        return f"let the program {_CROWDS[self.by][0]}"

    def perform(self, consumer: Consumer) -> None:
        names = {module.__name__: module for module in (os, resource, threading, time)}
        consumer.set_aside.append(names)
        with contextlib.suppress(ValueError):  # The hard limit may allow too few files.
            exec("\n".join(_CROWDS[self.by][1:]), names)
            consumer.report_crowding()

    def script(self, context: ScriptContext) -> list[str]:
        return list(_CROWDS[self.by][1:])


class Seed(ConsumerStep):
    name, text = "seed", "seed the program's global random generators"
    seed = 7

    def perform(self, consumer: Consumer) -> None:
        consumer.seed_generators(self.seed)

    def script(self, context: ScriptContext) -> list[str]:
        return [
            f"random.seed({self.seed})",
            f'"numpy" in sys.modules and sys.modules["numpy"].random.seed({self.seed})',
            f'"torch" in sys.modules and sys.modules["torch"].manual_seed({self.seed})',
        ]
