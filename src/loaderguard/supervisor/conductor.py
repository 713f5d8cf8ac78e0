"""Does the supervisor's steps, bounds every hold, and decides when a subject is stuck."""

import contextlib
import enum
import math
import os
import signal
from collections.abc import Callable
from dataclasses import replace

from .. import steps
from ..checkers.leaks import MEMORY, growing
from ..contract import Contract
from ..history import LOADING
from ..subject import sweep
from ..subject.link import LAST_HOOK_GATE, line_gate, sample_gate, step_gate
from . import procfs
from .census import take_census
from .gates import Gates
from .lull import SPIN_SECONDS, Lull
from .watch import PlayOver, Watch

_DEADLOCK_SECONDS = 0.25
_RESTLESS_SECONDS = 0.5
"""How long to wait for rest before taking it that the subject will never rest."""
_IMPORT_SECONDS = 120.0
_SIGNAL_SECONDS = 1.0
_SHUTDOWN_STEPS = (steps.Break, steps.Close, steps.DropLoader, steps.Collect, steps.Exit)


class Manner(enum.Enum):
    """How a scenario is played."""

    THOROUGH = enum.auto()
    UP_TO_THE_EXIT = enum.auto()
    PROFILED = enum.auto()
    """Also record each line of the loader's own code that runs."""
    HASTY = enum.auto()
    """End at the first stall. For shrinking, whose result is confirmed thoroughly."""


class Conductor:
    def __init__(self, watch: Watch, gates: Gates, contract: Contract, manner: Manner) -> None:
        self._manner = manner
        self._watch = watch
        self._gates = gates
        self._contract = contract
        self._history = watch.history
        self._program = watch.history.scenario.program
        self._deadline = contract.deadline(watch.history.scenario.options.num_workers)
        self._holds: dict[str, steps.Hold | steps.Delay] = {}
        self._old_shared_memory = sweep.shared_memory()
        for number, step in enumerate(self._program):
            if isinstance(step, steps.SupervisorStep | steps.Exit):
                gates.shut(step_gate(number))
            if isinstance(step, steps.Hold | steps.Delay):
                gates.shut(LAST_HOOK_GATE)

    def conduct(self) -> None:
        watch, judge_exit = self._watch, self._manner is not Manner.UP_TO_THE_EXIT
        while watch.launcher.status is None:
            lull = self._tick()
            if not judge_exit and watch.step == len(self._program) - 1:
                return
            if watch.standing:
                number = watch.step
                self._perform(self._program[number])
                watch.standing = False
                self._gates.open(step_gate(number))
                watch.restart_lull()
            elif watch.in_last_hook:
                self._play_out_held_reads()
            elif lull is not None and (gates := self._held_for_now()):
                self._bound_holds(lull, gates)
            elif lull is not None:
                self._judge(lull)
        self._history.status = watch.launcher.status
        if judge_exit:
            self._look_for_orphans()

    def _tick(self) -> Lull | None:
        lull = self._watch.tick()
        scenario = self._history.scenario
        if self._watch.reads_in_step > 10_000 + scenario.dataset.length * (
            scenario.options.num_workers + 4
        ):
            self._watch.sight("runaway", amount=self._watch.reads_in_step)
            raise PlayOver
        return lull

    def _wait_for(self, condition: Callable[[Lull], object]) -> Lull:
        while (lull := self._tick()) is None or not condition(lull):
            if self._watch.launcher.status is not None:
                self._history.status = self._watch.launcher.status
                raise PlayOver
        return lull

    def _settle(self) -> Lull:
        return self._wait_for(lambda lull: lull.at_rest or lull.seconds >= _RESTLESS_SECONDS)

    def _judge(self, lull: Lull) -> None:
        watch, sightings = self._watch, self._history.sightings
        if not lull.latest.threads:
            return
        if self._is_deadlock(lull):
            watch.sight("deadlock", lull.seconds)
            raise PlayOver
        if watch.step == LOADING:
            if lull.asleep_seconds < self._deadline and lull.seconds < _IMPORT_SECONDS:
                return
        elif lull.seconds < self._deadline:
            is_building = isinstance(self._program[watch.step], steps.Build)  # may be slow by right
            if is_building or lull.asleep_seconds < self._contract.stall_after:
                return
            if sightings and (sightings[-1].what, sightings[-1].step) == ("stall", watch.step):
                seconds = max(sightings[-1].seconds, lull.seconds)
                sightings[-1] = replace(sightings[-1], seconds=seconds, time=lull.latest.time)
            else:
                watch.sight("stall", lull.seconds)
            if self._manner is Manner.HASTY:
                raise PlayOver
            return
        self._history.caveat = procfs.caveat(watch.launcher.subject)
        watch.sight("deadline", lull.seconds)
        raise PlayOver

    def _is_deadlock(self, lull: Lull) -> bool:
        if lull.frozen_seconds < _DEADLOCK_SECONDS:
            return False
        watch, now = self._watch, lull.latest
        at_our_gates = sum(event.pid in now.resident for event in watch.held.values())
        if watch.standing and watch.launcher.subject in now.resident:
            at_our_gates += 1
        return not procfs.may_be_woken_from_outside(now, at_our_gates)

    def _held_for_now(self) -> list[str]:
        """The gates that a waiting consumer gets opened. A stuck process it must stop by itself."""
        watch = self._watch
        return [
            gate
            for gate, event in watch.held.items()
            if not getattr(self._holds[gate], "stuck", False)
            or event.pid == watch.launcher.subject
            or not isinstance(self._program[watch.step], _SHUTDOWN_STEPS)
        ]

    def _bound_holds(self, lull: Lull, gates: list[str]) -> None:
        """The consumer is waiting, maybe for a held read. Let the earliest go, then judge."""
        # A delayed thread goes last: its window should see all that can happen without it.
        gate = min(gates, key=lambda name: getattr(self._holds[name], "sample", math.inf))
        patience = self._holds[gate].seconds
        if self._waits_for_current_read(gate):
            self._end_if_spinning(lull)
            patience_if_busy = patience + 2 * SPIN_SECONDS
        else:
            patience_if_busy = patience + _RESTLESS_SECONDS
        if lull.frozen or lull.seconds >= (patience if lull.at_rest else patience_if_busy):
            self._release(gate)

    def _waits_for_current_read(self, gate: str) -> bool:
        """As opposed to winding up an old epoch, where a short busy wait does no harm."""
        if isinstance(self._holds[gate], steps.Delay):
            return False
        since_held = self._program[self._watch.held[gate].step + 1 : self._watch.step + 1]
        return isinstance(self._program[self._watch.step], steps.Next | steps.Finish) and not any(
            isinstance(step, steps.Iter | steps.Reset) for step in since_held
        )

    def _end_if_spinning(self, lull: Lull) -> None:
        if spin := lull.spin:
            self._watch.sight(
                "spin", spin.seconds, spin.cores, max(spin.cpu, key=spin.cpu.__getitem__)
            )
            raise PlayOver

    def _release(self, *gates: str) -> None:
        for gate in gates:
            self._watch.record("released", gate=gate)
            self._gates.open(gate)
            self._watch.held.pop(gate, None)
            del self._holds[gate]

    def _play_out_held_reads(self) -> None:
        self._watch.in_last_hook = False
        if self._holds:
            self._release(*self._holds)
            self._settle()
        self._gates.open(LAST_HOOK_GATE)
        self._watch.restart_lull()

    def _perform(self, step: steps.Step) -> None:
        match step:
            case steps.Fill():
                self._settle()
                self._watch.record("filled")
            case steps.Pause():
                self._end_if_spinning(
                    self._wait_for(
                        lambda lull: (
                            lull.frozen
                            or lull.spin
                            or (lull.at_rest and lull.seconds >= step.seconds)
                        )
                    )
                )
                self._watch.record("filled")
            case steps.Hold() | steps.Delay():
                gate = (
                    sample_gate(step.sample, step.at)
                    if isinstance(step, steps.Hold)
                    else line_gate(self._watch.step)
                )
                self._holds[gate] = step
                self._gates.shut(gate)
            case steps.Release():
                self._release(*self._holds)
            case steps.KillWorker():
                self._kill_worker()
            case steps.Signal():
                self._signal(step)
            case steps.Census():
                self._census()
            case steps.Exit():
                self._let_the_signal_act()

    def _let_the_signal_act(self) -> None:
        """The consumer has signalled itself, and a handler may end it from another thread."""
        while self._watch.launcher.status is None and not self._watch.in_last_hook:
            if (lull := self._tick()) is None:
                continue
            if gates := self._held_for_now():
                self._bound_holds(lull, gates)
            elif lull.seconds >= _SIGNAL_SECONDS:
                return

    def _kill_worker(self) -> None:
        watch = self._watch
        living = self._settle().latest.resident
        candidates = [*(event.pid for event in watch.held.values()), *reversed(watch.readers)]
        victim = next(
            (pid for pid in candidates if pid in living and pid != watch.launcher.subject), None
        )
        if victim is None:
            self._history.inexpressible = "no worker process is there to kill"
            raise PlayOver
        watch.record("killed", victim=victim)
        with contextlib.suppress(ProcessLookupError):
            os.kill(victim, signal.SIGKILL)
        watch.held = {gate: event for gate, event in watch.held.items() if event.pid != victim}
        self._wait_for(lambda lull: victim not in lull.latest.resident)
        self._settle()

    def _signal(self, step: steps.Signal) -> None:
        self._settle()
        self._watch.record("signalled", to=step.to)
        send = os.killpg if step.to == "group" else os.kill
        with contextlib.suppress(ProcessLookupError):
            send(self._watch.launcher.subject, signal.Signals[step.signal])
        self._settle()

    def _census(self) -> None:
        """The last one gives what has grown every time as long as the contract allows to go."""
        watch = self._watch
        earlier = [event["counts"] for event in self._history.of_kind("census")]
        is_last = not any(
            isinstance(step, steps.Census) for step in self._program[watch.step + 1 :]
        )

        def count(lull: Lull) -> dict[str, int]:
            new_shared_memory = sweep.shared_memory() - self._old_shared_memory
            counts = take_census(
                lull.latest, watch.launcher.subject, new_shared_memory, set(watch.readers)
            )
            if self._history.scenario.keeps and not self._history.scenario.leak_check:
                del counts[MEMORY]  # the batches that are kept take some by right
            return counts

        lull = self._settle()
        if is_last:
            lull = self._wait_for(
                lambda lull: not growing([*earlier, count(lull)]) or self._has_had_time(lull)
            )
        counts = count(lull)
        if is_last and growing([*earlier, counts]):
            watch.sight("leak")
        watch.record("census", counts=counts)

    def _has_had_time(self, lull: Lull) -> bool:
        return self._is_deadlock(lull) or lull.seconds >= self._contract.linger

    def _look_for_orphans(self) -> None:
        self._release(*self._holds)
        while self._watch.snapshot().threads:
            lull = self._tick()
            if lull is not None and lull.latest.threads and self._has_had_time(lull):
                self._watch.sight("orphans", lull.seconds, len(lull.latest.resident))
                return
