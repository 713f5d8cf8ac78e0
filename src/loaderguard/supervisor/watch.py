"""Follows one subject: its events, its threads, and how long since anything happened."""

import json
import os
import time
from typing import Any

from ..history import LOADING, Event, History, Sight, Sighting
from ..scenario import Scenario
from ..subject.link import Link
from . import procfs
from .dumps import dump_stacks
from .launcher import LauncherHandle
from .lull import Lull

_WALL_SECONDS = 180.0
_BRIEF_SECONDS = 0.04
"""Most steps and exits take less, and a snapshot costs a millisecond."""
_OUTPUT_KEPT = 1 << 20
OUTPUT_CAP_MIB = 16
_MEASURE_EVERY_SECONDS = 0.05
_SUSPENDED_SECONDS = 1.0
"""A tick this long means that the supervisor stood still, and maybe the whole machine."""
_STARTUP_SECONDS = 60.0
_STARTUP_GROWTH = 1 << 18


class PlayOver(Exception):  # noqa: N818 - not an error
    """There is nothing more to learn from this subject."""


class Watch:
    def __init__(
        self, launcher: LauncherHandle, link: Link, scenario: Scenario, memory_cap: int
    ) -> None:
        self.launcher = launcher
        self.link = link
        self.history = History(scenario, caveat=procfs.caveat(launcher.pid))
        self._memory_cap = memory_cap
        self.step = LOADING
        self.standing = False
        """Whether the consumer is waiting for the supervisor."""
        self.in_last_hook = False
        self.held: dict[str, Event] = {}
        """For each gate at which a read has stopped, the latest to do so."""
        self.readers: dict[int, None] = {}
        """The processes that have read a sample, the latest last."""
        self.reads_in_step = 0
        self.lull: Lull | None = None
        """None while the subject is making progress."""
        self._log = open(link.events, "rb")  # noqa: SIM115 - closed by close()
        self._partial = b""
        self._started = self._progress_time = self._measured = time.monotonic()
        self._slow_read_until = 0.0
        self._starting: dict[int, tuple[float, int]] = {}

    def close(self) -> None:
        self._log.close()

    def tick(self) -> Lull | None:
        """Wait a moment, then look. The longer the lull, the less often."""
        began = time.monotonic()
        quiet_for = began - self._progress_time
        self.launcher.listen(min(0.05, max(0.002, quiet_for / 3)))
        self._give_up_if_hopeless()
        self._end_if_excessive()
        if self._read_events() or time.monotonic() < self._slow_read_until:
            self.restart_lull()
            return None
        is_awaited = self.standing or self.held or self.launcher.status is not None
        if not is_awaited and quiet_for < _BRIEF_SECONDS:
            return None
        now = self.snapshot()
        # Again: an event from just before the snapshot must not count as part of a lull.
        was_suspended = now.time - began > _SUSPENDED_SECONDS
        if self._read_events() or self._a_worker_is_starting(now) or was_suspended:
            self.restart_lull()
            return None
        if self.lull is None:
            self.lull = Lull(now)
        else:
            self.lull.extend(now)
        return self.lull

    def restart_lull(self) -> None:
        self.lull = None
        self._progress_time = time.monotonic()

    def snapshot(self) -> procfs.Snapshot:
        return procfs.snapshot(self.launcher.pid)

    def record(self, kind: str, **data: Any) -> None:
        """Put an act of the supervisor into the history."""
        self._read_events()
        self.history.events.append(Event(kind, self.step, time.monotonic(), 0, data))
        self.restart_lull()

    def sight(
        self, what: Sight, seconds: float = 0.0, amount: float = 0.0, busiest: int | None = None
    ) -> None:
        now = self.lull.latest if self.lull else self.snapshot()
        stacks = dump_stacks(self.link, self.history, now, busiest)
        self.history.sightings.append(Sighting(what, self.step, seconds, amount, stacks))

    def keep_output(self) -> None:
        self._read_events()
        if self._has_flooded() and not self.history.sightings:  # between two measurements
            self.history.sightings.append(Sighting("flood", self.step, amount=OUTPUT_CAP_MIB))
        with open(self.link.output, "rb") as output:
            self.history.output_start = max(0, output.seek(0, os.SEEK_END) - _OUTPUT_KEPT)
            output.seek(self.history.output_start)
            self.history.output = output.read(_OUTPUT_KEPT)

    def _give_up_if_hopeless(self) -> None:
        if not self.launcher.alive:
            self.history.doubt = "the launcher was killed"
        elif time.monotonic() - self._started > _WALL_SECONDS:
            self.history.doubt = (
                f"no verdict in {_WALL_SECONDS:g} s: the machine or the loader is too slow"
            )
        if self.history.doubt:
            raise PlayOver

    def _end_if_excessive(self) -> None:
        """Before the subject fills the disk or the memory, however much progress it makes."""
        if time.monotonic() - self._measured < _MEASURE_EVERY_SECONDS:
            return
        self._measured = time.monotonic()
        what: Sight
        if self._has_flooded():
            what, limit = "flood", OUTPUT_CAP_MIB
        elif procfs.largest_resident(self.launcher.pid) >> 20 >= self._memory_cap:
            what, limit = "glut", self._memory_cap
        else:
            return
        self._read_events()
        self.lull = None
        self.sight(what, amount=limit)
        raise PlayOver

    def _has_flooded(self) -> bool:
        return os.path.getsize(self.link.output) >> 20 >= OUTPUT_CAP_MIB

    def _read_events(self) -> bool:
        *lines, self._partial = (self._partial + self._log.read()).split(b"\n")
        for line in filter(None, lines):
            try:
                data = json.loads(line)
            except ValueError:  # its writer was killed half way
                continue
            if data["kind"] == "step":
                self.step, self.standing, self.reads_in_step = data["number"], False, 0
            event = Event(data.pop("kind"), self.step, data.pop("time"), data.pop("pid"), data)
            self.history.events.append(event)
            self._note(event)
        return bool(lines)

    def _note(self, event: Event) -> None:
        if event.kind == "read":
            self.reads_in_step += 1
            self.readers.pop(event.pid, None)
            self.readers[event.pid] = None
            dataset = self.history.scenario.dataset
            if event["sample"] in dataset.slow:
                self._slow_read_until = time.monotonic() + dataset.slow_seconds
        elif event.kind == "held" and os.path.exists(self.link.gate(event["gate"])):
            self.held[event["gate"]] = event
        elif event.kind == "standing":
            self.standing = True
        elif event.kind == "last-hook":
            self.in_last_hook = True

    def _a_worker_is_starting(self, now: procfs.Snapshot) -> bool:
        """A spawned worker imports for seconds before its first read. Its memory shows that."""
        growing = False
        for pid, resident in now.resident.items():
            born, peak = self._starting.setdefault(pid, (now.time, resident))
            starved = now.threads[pid].starved if pid in now.threads else 0.0
            is_new = (
                pid != self.launcher.subject
                and pid not in self.readers
                and now.time - born - starved < _STARTUP_SECONDS
            )
            if is_new and resident > peak + _STARTUP_GROWTH:
                self._starting[pid] = born, resident
                growing = True
        return growing
