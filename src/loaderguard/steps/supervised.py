"""Steps that the supervisor does from outside, while the consumer waits."""

from __future__ import annotations

import signal
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

from ..core.fields import between, one_of
from .base import Consumer, ScriptContext, State, Step


class Actions(ABC):
    """What a step can ask of the supervisor."""

    @abstractmethod
    def wait_until_idle(self) -> None: ...

    @abstractmethod
    def measure_cpu(self, seconds: float) -> None:
        """Wait until the subject has been idle for so long, or is seen to spin."""

    @abstractmethod
    def hold(self, step: Hold | Delay) -> None:
        """Close the step's gate."""

    @abstractmethod
    def release_all(self) -> None: ...

    @abstractmethod
    def await_workers(self) -> None:
        """Wait, for `linger` at most, until the worker processes that have read are gone."""

    @abstractmethod
    def kill_worker(self) -> None: ...

    @abstractmethod
    def send_signal(self, number: int, *, to_group: bool) -> None: ...

    @abstractmethod
    def count_resources(self) -> None: ...


class SupervisorStep(Step):
    def execute(self, consumer: Consumer) -> None:
        consumer.wait_for_supervisor()

    @abstractmethod
    def supervise(self, supervisor: Actions) -> None: ...


def _sleep(context: ScriptContext) -> list[str]:
    return [f"time.sleep({context.fill_seconds:g})  # Prefetch fills."]


class Fill(SupervisorStep):
    name, text = "fill", "wait until prefetch is full"

    def supervise(self, supervisor: Actions) -> None:
        supervisor.wait_until_idle()

    def script(self, context: ScriptContext) -> list[str]:
        return _sleep(context)


@dataclass(frozen=True)
class Pause(SupervisorStep):
    name, text = "pause", "pause, and measure CPU use"
    seconds: float = between(0, 60, default=0.5)

    def supervise(self, supervisor: Actions) -> None:
        supervisor.measure_cpu(self.seconds)

    def script(self, context: ScriptContext) -> list[str]:
        return _sleep(context)


@dataclass(frozen=True)
class Hold(SupervisorStep):
    """Close a gate inside the read of one sample.

    A correct loader may wait for that read. So the supervisor opens the gate once the consumer has
    waited `seconds`, or at once if that wait has no timeout.
    """

    name, text = "hold", "hold the read of sample {sample} at its {at}"
    sample: int = between(0, 999_999, default=0)
    at: str = one_of("start", "end")
    seconds: float = between(0, 60, default=0.25)
    stuck: bool = False
    """During a shutdown the gate stays shut for a worker process, so the loader has to kill it."""

    def __str__(self) -> str:
        return super().__str__() + (", through any shutdown" if self.stuck else "")

    def effect(self, state: State) -> State:
        return replace(state, holding=True)

    def supervise(self, supervisor: Actions) -> None:
        supervisor.hold(self)

    def script(self, context: ScriptContext) -> list[str]:
        return []  # The dataset sleeps instead.


@dataclass(frozen=True)
class Delay(SupervisorStep):
    """Preempt one thread, in any process, just before a line of the loader's own code.

    From this step on, the thread that makes the line's `hit`-th run stops there. It is released
    as a held read is, so the window of a race stays open while the rest of the program can move.
    """

    name, text = "delay", "delay the thread that reaches {file}:{line} in {function} (hit {hit})"
    file: str = ""
    """The path from the root of the import path."""
    function: str = ""
    line: int = between(1, 1_000_000, default=1)
    hit: int = between(1, 100_000, default=1)
    seconds: float = between(0, 60, default=0.1)
    collects: bool = False
    """The garbage collector then runs on that thread, as it may at any line."""
    source: str = ""
    """The line's text. With it, the function's lines that read so count, wherever they now are."""

    def __str__(self) -> str:
        return super().__str__() + (", and collect garbage there" if self.collects else "")

    def effect(self, state: State) -> State:
        return replace(state, holding=True)

    def supervise(self, supervisor: Actions) -> None:
        supervisor.hold(self)

    def script(self, context: ScriptContext) -> list[str]:
        return [f"armed[{context.delays}] = 1  # From now on, `trace` counts."]


class Release(SupervisorStep):
    name, text = "release", "release whatever is held or delayed"

    def effect(self, state: State) -> State:
        return replace(state, holding=False)

    def supervise(self, supervisor: Actions) -> None:
        supervisor.release_all()

    def script(self, context: ScriptContext) -> list[str]:
        return ["armed[:] = bytes(len(armed))  # Held threads go on."] if context.delays else []


class AwaitWorkers(SupervisorStep):
    """A loader may stop its workers in the background. What they leave undone is judged here."""

    name, text = "await-workers", "release what is held, and wait for the worker processes to end"

    def objection(self, state: State) -> str | None:
        is_held = (state.has_loader or state.iterators) and not state.closed
        return "a loader or an iterator is still in use" if is_held or state.second else None

    def effect(self, state: State) -> State:
        return replace(state, holding=False)

    def supervise(self, supervisor: Actions) -> None:
        supervisor.release_all()
        supervisor.await_workers()

    def script(self, context: ScriptContext) -> list[str]:
        return []


class KillWorker(SupervisorStep):
    """SIGKILL a worker process: one with a held read, or else the last that read a sample."""

    name, text = "kill-worker", "kill a worker process"

    def supervise(self, supervisor: Actions) -> None:
        supervisor.kill_worker()

    def script(self, context: ScriptContext) -> list[str]:
        wait = ["while not os.path.getsize(note.name):", "    time.sleep(0.1)", *_sleep(context)]
        return [*wait, "os.kill(int(note.read()), signal.SIGKILL)", "time.sleep(0.5)"]


@dataclass(frozen=True)
class Signal(SupervisorStep):
    """The consumer handles the signal and carries on."""

    name, text = "signal", "send {signal} to the {to}, and handle it"
    signal: str = one_of("SIGINT", "SIGTERM")
    to: str = one_of("consumer", "group")

    def execute(self, consumer: Consumer) -> None:
        number = signal.Signals[self.signal]
        previous = signal.signal(number, lambda *_: None)
        super().execute(consumer)
        signal.signal(number, signal.SIG_DFL if previous is None else previous)

    def supervise(self, supervisor: Actions) -> None:
        supervisor.send_signal(signal.Signals[self.signal], to_group=self.to == "group")

    def script(self, context: ScriptContext) -> list[str]:
        # The supervisor waits first too. What a worker is doing as it dies decides the error.
        kill = f"kill -{self.signal[3:]} {'-' if self.to == 'group' else ''}{{os.getpid()}}"
        return [
            *_sleep(context),
            f"signal.signal(signal.{self.signal}, lambda *_: None)",
            "# Another process sends it, as a worker may treat a signal from its parent apart.",
            f'subprocess.run(f"{kill}", shell=True, start_new_session=True)',
            "time.sleep(0.5)",
        ]


class Census(SupervisorStep):
    """Growth from each census to the next, over three or more, is a leak."""

    name, text = "census", "count threads, processes, descriptors and memory"
    LEAST = 3

    def execute(self, consumer: Consumer) -> None:
        consumer.prepare_for_census()
        super().execute(consumer)

    def supervise(self, supervisor: Actions) -> None:
        supervisor.count_resources()

    def script(self, context: ScriptContext) -> list[str]:
        return []
