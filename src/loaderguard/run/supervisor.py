"""Does the supervisor's steps, bounds every hold, and ends a run that is stuck."""

import contextlib
import enum
import math
import os
import signal
from collections.abc import Callable

from .. import steps
from ..judge import history as seen
from ..judge.checkers.leaks import growing, have_risen
from ..judge.history import Resource
from ..observe.idle import SPIN_SECONDS, WINDOW, IdlePeriod, Usage
from ..observe.linux import outside, procfs
from ..protocol.events import LOADING, CtrlCHandled, WorkerDied
from ..protocol.gates import LAST_HOOK_GATE, line_gate, sample_gate, step_gate
from ..steps.supervised import Actions
from .event_reader import EventReader, RunOver
from .gates import Gates

_BUSY_SECONDS = 0.5
"""A subject that has not become idle in this time is taken never to."""
_IMPORT_SECONDS = 120.0
_SIGNAL_SECONDS = 1.0
_POLL_SECONDS = 6.0
"""A loader may look at the time only between two polls of 5 s."""


class Mode(enum.Enum):
    """How a scenario is run."""

    FULL = enum.auto()
    SHORT_EXIT = enum.auto()
    """In full, but for a teardown that is cut short. This is for shrinking a bug of the steps."""
    STOP_BEFORE_EXIT = enum.auto()
    RECORD_LINES = enum.auto()
    """Also record each line of the loader's own code that runs."""
    RECORD_NEW_LINES = enum.auto()
    """The same, but only the first run of each line, and of each switch between threads."""
    STOP_AT_FIRST_STALL = enum.auto()
    """A suspect gets no second look. This is for shrinking, whose result is run in full."""


class Supervisor(Actions):
    def __init__(self, reader: EventReader, gates: Gates, mode: Mode) -> None:
        self._mode = mode
        self._reader = reader
        self._reaper = reader.reaper
        self._gates = gates
        self._contract = reader.history.capabilities.contract
        self._deadline = self._contract.deadline(self._history.scenario.options.num_workers)
        self._holds: dict[str, steps.Hold | steps.Delay] = {}
        self._excused_sleep: IdlePeriod | None = None
        for number, step in enumerate(self._program):
            if isinstance(step, steps.SupervisorStep | steps.Exit):
                gates.close_gate(step_gate(number))
            if isinstance(step, steps.Hold | steps.Delay):
                gates.close_gate(LAST_HOOK_GATE)

    @property
    def _history(self) -> seen.History:
        """A subject that runs many scenarios has one for each."""
        return self._reader.history

    @property
    def _program(self) -> list[steps.Step]:
        return self._history.program

    def supervise(self) -> None:
        reader, runs_exit = self._reader, self._mode is not Mode.STOP_BEFORE_EXIT
        while self._reaper.status is None:
            idle = self._tick()
            if not runs_exit and reader.step == len(self._program) - 1:
                return
            if reader.consumer_waits:
                self._do_step(reader.step)
            elif reader.in_last_hook:
                self._finish_held_reads()
            elif idle is not None:
                self._watch_the_wait(idle)
        self._history.status = self._reaper.status
        if runs_exit:
            self._look_for_orphans()

    def _watch_the_wait(self, idle: IdlePeriod) -> None:
        if self._waits_to_be_interrupted():
            self._interrupt(idle)
        elif self._waits_for_the_background(steps.TimeOut):
            self._await_the_timeout(idle)
        elif gates := self._gates_we_may_open():
            self._bound_holds(idle, gates)
        else:
            self._end_if_stuck(idle)

    def wait_until_idle(self) -> None:
        now = self._settle().latest
        found = self._reader.tree.resources(now, self._reaper.subject, set(self._reader.readers))
        self._reader.record(seen.Idle(len(now.resident) - 1, found.threads, found.descriptors))

    def measure_cpu(self, seconds: float) -> None:
        self._end_if_spinning(
            self._wait_for(
                lambda idle: (
                    idle.frozen or self._spin(idle) or (idle.is_idle and idle.seconds >= seconds)
                )
            )
        )
        self._reader.record(seen.Idle())

    def hold(self, step: steps.Hold | steps.Delay) -> None:
        if isinstance(step, steps.Hold):
            gate = sample_gate(step.sample, step.at)
        else:
            gate = line_gate(self._reader.step)
        self._holds[gate] = step
        self._gates.close_gate(gate)

    def release_all(self) -> None:
        for gate in list(self._holds):
            self._release(gate)

    def await_workers(self) -> None:
        workers = self._reader.readers.keys() - {self._reaper.subject}
        self._wait_for(
            lambda idle: workers.isdisjoint(idle.latest.resident) or self._has_lingered(idle)
        )
        self._reader.record(seen.WorkersAwaited())

    def kill_worker(self) -> None:
        reader = self._reader
        living = self._settle().latest.resident
        candidates = [*(event.pid for event in reader.held.values()), *reversed(reader.readers)]
        victim = next((p for p in candidates if p in living and p != self._reaper.subject), None)
        if victim is None:
            reader.record(seen.NoWorkerToKill())
            raise RunOver
        reader.record(WorkerDied(victim))
        with contextlib.suppress(ProcessLookupError):
            os.kill(victim, signal.SIGKILL)
        reader.held = {gate: event for gate, event in reader.held.items() if event.pid != victim}
        self._wait_for(lambda idle: victim not in idle.latest.resident)
        self._settle()

    def send_signal(self, number: int, *, to_group: bool) -> None:
        self._settle()
        self._reader.record(seen.Signalled(to_group))
        with contextlib.suppress(ProcessLookupError):
            (os.killpg if to_group else os.kill)(self._reaper.subject, number)
        self._settle()

    def count_resources(self) -> None:
        """At the final count, wait up to `linger` seconds for growing resources to be released."""
        reader, history = self._reader, self._history
        is_final = steps.Census() not in self._program[reader.step + 1 :]
        idle = self._settle()
        if is_final:
            idle = self._wait_for(
                lambda idle: not have_risen(history, self._count(idle)) or self._has_lingered(idle)
            )
        counts = self._count(idle)
        if is_final and growing(history, counts):
            reader.observe(seen.StillGrowing())
        reader.record(seen.Counted(counts))

    def _count(self, idle: IdlePeriod) -> dict[Resource, int]:
        reader = self._reader
        found = reader.tree.resources(idle.latest, self._reaper.subject, set(reader.readers))
        return {
            Resource.THREADS: found.threads,
            Resource.PROCESSES: found.child_processes,
            Resource.DESCRIPTORS: found.descriptors,
            Resource.MEMORY: found.memory_mib,
            Resource.SHARED_FILES: found.shared_files,
            Resource.ITERATORS: reader.objects.iterators,
            Resource.TASKS: reader.objects.tasks or 0,
        }

    def _do_step(self, number: int) -> None:
        step = self._program[number]
        if isinstance(step, steps.SupervisorStep):
            step.supervise(self)
        else:
            self._let_the_signal_act()
        self._reader.consumer_waits = False
        self._gates.open_gate(step_gate(number))
        self._reader.note_progress()

    def _tick(self) -> IdlePeriod | None:
        idle, scenario = self._reader.tick(), self._history.scenario
        most_reads = 10_000 + scenario.dataset.length * (scenario.options.num_workers + 4)
        if self._reader.reads_in_step > most_reads:
            self._reader.end_with(seen.KeptReading(self._reader.reads_in_step))
        return idle

    def _wait_for(self, condition: Callable[[IdlePeriod], object]) -> IdlePeriod:
        while (idle := self._tick()) is None or not condition(idle):
            if self._reaper.status is not None:
                self._history.status = self._reaper.status
                raise RunOver
        return idle

    def _settle(self) -> IdlePeriod:
        return self._wait_for(lambda idle: idle.is_idle or idle.seconds >= _BUSY_SECONDS)

    def _end_if_stuck(self, idle: IdlePeriod) -> None:
        reader = self._reader
        if not idle.latest.threads:
            return
        if deadlock := self._deadlock(idle):
            reader.end_with(deadlock)
        if self._is_past_deadline(idle):
            self._history.caveat = procfs.caveat(self._reaper.subject)
            is_busy = idle.asleep_seconds < 0.9 * idle.seconds
            reader.end_with(
                seen.PassedDeadline(is_busy, seconds=idle.seconds, facts=reader.monitor.facts)
            )
        # Importing and building may be slow for good reasons.
        builds = steps.Build | steps.BuildSecond
        may_be_slow = reader.step == LOADING or isinstance(self._program[reader.step], builds)
        if may_be_slow or idle.asleep_seconds < self._contract.stall_after:
            return
        # Another program's slowness is no stall of the loader's. The deadline still applies.
        if idle is self._excused_sleep or outside.waits_for_another_program(idle.latest):
            self._excused_sleep = idle
            return
        reader.observe_sleep(idle.seconds)
        if self._mode is Mode.STOP_AT_FIRST_STALL:
            raise RunOver

    def _is_past_deadline(self, idle: IdlePeriod) -> bool:
        if self._reader.step == LOADING:
            return idle.asleep_seconds >= self._deadline or idle.seconds >= _IMPORT_SECONDS
        return idle.seconds >= self._deadline

    def _deadlock(self, idle: IdlePeriod) -> seen.Deadlocked | None:
        reader = self._reader
        return reader.monitor.deadlock(idle, reader.threads_at_gates(idle.latest))

    def _waits_for_the_background(self, step: type[steps.Step]) -> bool:
        """A read on the consumer's own thread is no wait."""
        held = self._reader.held.values()
        is_due = isinstance(self._program[self._reader.step], step)
        return is_due and bool(held) and all(map(self._history.is_in_background, held))

    def _waits_to_be_interrupted(self) -> bool:
        """An event loop cancels by itself."""
        history = self._history
        return (
            self._waits_for_the_background(steps.Interrupt)
            and not history.capabilities.is_asynchronous
            and not history.has_at(self._reader.step, CtrlCHandled)
        )

    def _await_the_timeout(self, idle: IdlePeriod) -> None:
        """The read is let go in the end, as a loader may wait for it before it raises."""
        timeout = self._history.scenario.options.timeout or 0
        if idle.seconds >= timeout + _POLL_SECONDS or self._deadlock(idle):
            self._reader.observe(seen.Overdue(seconds=idle.seconds))
            self.release_all()

    def _interrupt(self, idle: IdlePeriod) -> None:
        """The read stays held, so a wait that Ctrl-C does not end is a hang."""
        reader = self._reader
        if self._history.has_at(reader.step, seen.CtrlCSent):
            self._end_if_stuck(idle)
        elif idle.is_idle or idle.seconds >= _BUSY_SECONDS:
            reader.record(seen.CtrlCSent())
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._reaper.subject, signal.SIGINT)

    def _gates_we_may_open(self) -> list[str]:
        """During a shutdown, a stuck worker's gate stays shut."""
        reader = self._reader
        return [
            gate
            for gate, held in reader.held.items()
            if not getattr(self._holds[gate], "stuck", False)
            or held.pid == self._reaper.subject
            or not self._program[reader.step].shuts_down
        ]

    def _bound_holds(self, idle: IdlePeriod, gates: list[str]) -> None:
        """The consumer may be waiting for a held read, so release the earliest in due time."""
        # A delayed thread goes last, so that all else that can happen does so inside its window.
        gate = min(gates, key=lambda name: getattr(self._holds[name], "sample", math.inf))
        patience = self._holds[gate].seconds
        if isinstance(self._holds[gate], steps.Delay) and idle.only_polls:
            patience = min(patience, WINDOW)
        if self._waits_for_current_read(gate):
            self._end_if_spinning(idle)
            patience_if_busy = math.inf if idle.suspect else patience + 2 * SPIN_SECONDS
        else:
            patience_if_busy = patience + _BUSY_SECONDS
        if idle.frozen or idle.seconds >= (patience if idle.is_idle else patience_if_busy):
            self._release(gate)

    def _waits_for_current_read(self, gate: str) -> bool:
        """False while an old epoch is being wound up, where a short busy wait does no harm."""
        if isinstance(self._holds[gate], steps.Delay):
            return False
        now = self._reader.step
        since_held = self._program[self._reader.held[gate].step + 1 : now + 1]
        return isinstance(self._program[now], steps.Next | steps.Finish) and not any(
            isinstance(step, steps.Iter | steps.Reset) for step in since_held
        )

    def _spin(self, idle: IdlePeriod) -> Usage | None:
        return idle.suspect if self._mode is Mode.STOP_AT_FIRST_STALL else idle.spin

    def _end_if_spinning(self, idle: IdlePeriod) -> None:
        if spin := self._spin(idle):
            busiest = max(spin.cpu, key=spin.cpu.__getitem__)
            self._reader.end_with(seen.Spun(spin.cores, seconds=spin.seconds), busiest)

    def _release(self, gate: str) -> None:
        self._reader.record(seen.Released(gate))
        self._gates.open_gate(gate)
        self._reader.held.pop(gate, None)
        del self._holds[gate]

    def _finish_held_reads(self) -> None:
        self._reader.in_last_hook = False
        if self._holds:
            self.release_all()
            self._settle()
        self._gates.open_gate(LAST_HOOK_GATE)
        self._reader.note_progress()

    def _let_the_signal_act(self) -> None:
        """The consumer has signalled itself, and a handler may end it from another thread."""
        while self._reaper.status is None and not self._reader.in_last_hook:
            if (idle := self._tick()) is None:
                continue
            if gates := self._gates_we_may_open():
                self._bound_holds(idle, gates)
            elif idle.seconds >= _SIGNAL_SECONDS:
                return

    def _has_lingered(self, idle: IdlePeriod) -> bool:
        at_gates = self._reader.threads_at_gates(idle.latest)
        return self._reader.monitor.has_lingered(idle, self._contract.linger, at_gates)

    def _look_for_orphans(self) -> None:
        """A read stays stuck if the contract says that a killed program takes its workers along."""
        stays_stuck = self._contract.survives_signals and self._history.scenario.is_killed
        for gate, hold in list(self._holds.items()):
            if not (stays_stuck and getattr(hold, "stuck", False)):
                self._release(gate)
        while self._reader.tree.snapshot().threads:
            idle = self._tick()
            if idle and (outlived := self._reader.monitor.orphans(idle, self._contract.linger)):
                self._reader.end_with(outlived)
