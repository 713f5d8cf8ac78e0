"""Follows one subject, and writes what it reports and what is seen of it into the history."""

import json
import os
import time
from dataclasses import replace
from typing import Any, NoReturn

from ..judge import history as seen
from ..judge.history import History, event_from_json, frame_key
from ..judge.tracebacks import printed_frames
from ..observe.clock import Clock
from ..observe.frames import FrameResolver
from ..observe.idle import IdlePeriod
from ..observe.linux import procfs
from ..observe.snapshot import Snapshot
from ..observe.stacks import StackReader
from ..observe.tree import ProcessTree
from ..protocol import events
from ..protocol.folder import RunFolder
from . import monitor
from .package_links import HARNESS_CODE, real_path
from .ranks import RankSteps
from .reaper import ReaperHandle

_WALL_SECONDS = 180.0
_BRIEF_SECONDS = 0.04
"""Most steps and exits take less, so no snapshot is taken before. Each costs a millisecond."""
_OUTPUT_KEPT = 1 << 20
_OUTPUT_CAP_MIB = seen.PassedOutputLimit.LIMIT_MIB
_MEASURE_EVERY_SECONDS = 0.05
_SUSPENDED_SECONDS = 1.0
"""A tick this long means that the supervisor was not running, and maybe the whole machine."""


class RunOver(Exception):  # noqa: N818 - not an error
    """There is nothing more to learn from this subject."""


class EventReader:
    def __init__(
        self,
        reaper: ReaperHandle,
        clock: Clock,
        folder: RunFolder,
        history: History,
        memory_cap: int,
    ) -> None:
        self.reaper = reaper
        self.history = history
        self.tree = ProcessTree(clock)
        looks = monitor.Tree(
            lambda: procfs.snapshot(clock.root),
            lambda pids: self._stacks.read(procfs.snapshot_of(list(pids))),
            lambda: reaper.subject,
        )
        self.monitor = monitor.Monitor(looks, monitor.SCENARIO)
        self.step = events.LOADING
        self.consumer_waits = False
        """Whether the consumer is waiting for the supervisor."""
        self.in_last_hook = False
        self.held: dict[str, events.Held] = {}
        """For each closed gate, the latest thread to stop at it."""
        self.readers: dict[int, None] = {}
        """The processes that have read a sample, the latest last."""
        self.reads_in_step = 0
        self.objects = events.ObjectsCounted(0)
        """As at the latest census."""
        self.idle: IdlePeriod | None = None
        """The current idle period, or None while the subject is making progress."""
        self._clock = clock
        """Events are stamped with its time, in the subject and here."""
        self._folder = folder
        self._memory_cap = memory_cap
        self._stacks = StackReader(folder.stacks, FrameResolver("<none>", HARNESS_CODE, real_path))
        self._log = open(folder.events, "rb")  # noqa: SIM115 - closed by close()
        self._partial = b""
        self._ranks = RankSteps(history.scenario)
        self._started = self._measured = time.monotonic()
        self._progress_time = clock.now()
        self._slow_read_until = 0.0
        self._least_pause = 0.002
        self._output_start = 0
        self._output_end: int | None = None

    def close(self) -> None:
        self._log.close()

    def tick(self) -> IdlePeriod | None:
        """Wait a moment, then look. The longer the subject has been idle, the longer the wait."""
        quiet_for = self._clock.now() - self._progress_time
        pause = min(0.05, max(self._least_pause, quiet_for / 3))
        if self._skip(pause):
            self._give_up_if_hopeless()
            return self.idle
        began = self._clock.now()
        self.reaper.listen(self._clock.pause(pause))
        self._clock.catch_up()
        self._give_up_if_hopeless()
        self._end_if_past_a_limit()
        if self._read_events() or self._clock.now() < self._slow_read_until:
            self.note_progress()
            return None
        is_awaited = self.consumer_waits or self.held or self.reaper.status is not None
        if not is_awaited and quiet_for < _BRIEF_SECONDS:
            return None
        now = self.tree.snapshot()
        if (
            self._read_events()  # An event from just before the snapshot is still progress.
            or self.tree.has_a_process_starting(now, {self.reaper.subject, *self.readers})
            or now.time - began > _SUSPENDED_SECONDS
        ):
            self.note_progress()
            return None
        if self.idle is None:
            self.idle = IdlePeriod(now)
        else:
            self.idle.extend(now)
        return self.idle

    def _skip(self, seconds: float) -> bool:
        """Let the time pass at once, if the subject would sleep through it."""
        if self.idle is None or self.step == events.LOADING:
            return False
        latest = self.idle.latest
        if self.reaper.subject not in latest.resident and self.reaper.status is None:
            return False  # The reaper is about to report the exit.
        if now := self._clock.skip(seconds, latest, self.threads_at_gates(latest)):
            self.idle.extend(now)
        return now is not None

    def threads_at_gates(self, now: Snapshot) -> int:
        waiting = [event.pid for event in self.held.values()]
        if self.consumer_waits:
            waiting.append(self.reaper.subject)
        return sum(pid in now.resident for pid in waiting)

    def note_progress(self) -> None:
        self.idle = None
        self._progress_time = self._clock.now()
        self._clock.disturb()

    def record(self, act: events.Event) -> None:
        """Put an act of the supervisor into the history."""
        self._read_events()
        self._append(act)
        self.note_progress()

    def observe(self, observation: seen.Observation, busiest: int | None = None) -> None:
        """Put an observation into the history, with the stacks of this moment."""
        now = self.idle.latest if self.idle else self.tree.snapshot()
        self._append(replace(observation, stacks=self._stacks.read(now, busiest)))
        self._clock.disturb()

    def end_with(self, observation: seen.Observation, busiest: int | None = None) -> NoReturn:
        """What is printed from now on is not judged, as faulthandler can crash on a busy thread."""
        self._output_end = os.path.getsize(self._folder.output)
        self.observe(observation, busiest)
        raise RunOver

    def observe_sleep(self, seconds: float) -> None:
        """A step has at most one such observation, which has its longest sleep."""
        listed = self.history.events
        for position in reversed(range(len(listed))):
            if (old := listed[position]).step != self.step:
                break
            if isinstance(old, seen.Slept):
                longer = replace(old, seconds=max(old.seconds, seconds))
                listed[position] = longer.at(step=old.step, time=self._clock.now())
                return
        self.observe(seen.Slept(seconds=seconds))

    def finish(self) -> None:
        """Record what is left in the folder, so that the history needs no file to be judged."""
        self._read_events()
        if self._has_flooded() and not self.history.has(seen.Observation):
            self._append(seen.PassedOutputLimit(_OUTPUT_CAP_MIB))
        self._complete(self.history, self._output_end)

    def _complete(self, history: History, output_end: int | None) -> None:
        history.skipped = self._clock.skipped
        history.output = self._output_by_step(history, output_end)
        if history.ranks:  # The checkers read one rank's steps after another's.
            history.events.sort(key=lambda event: event.step)
        named = set(printed_frames(history.printed()))
        named.update(frame for error in history.errors() for frame in error.frames)
        history.frames = {frame_key(*place): self._stacks.resolver.frame(*place) for place in named}

    def _append(self, event: events.Event) -> None:
        self.history.events.append(event.at(step=self.step, time=self._clock.now()))

    def _output_by_step(self, history: History, end_offset: int | None) -> dict[int, str]:
        with open(self._folder.output, "rb") as file:
            size = file.seek(0, os.SEEK_END) if end_offset is None else end_offset
            skipped = file.seek(max(self._output_start, size - _OUTPUT_KEPT))
            output = file.read(size - skipped)
        starts = {events.LOADING: 0}
        for began in history.all(events.StepBegan):
            starts[began.number] = max(0, began.output_offset - skipped)
        ends = [*list(starts.values())[1:], len(output)]
        return {
            step: output[start:end].decode(errors="replace")
            for (step, start), end in zip(starts.items(), ends, strict=True)
            if start < end
        }

    def _give_up_if_hopeless(self) -> None:
        if not self.reaper.alive:
            reason = "the test process's parent was killed"
        elif time.monotonic() - self._started > _WALL_SECONDS:
            reason = f"no verdict in {_WALL_SECONDS:g} s: the machine or the loader is too slow"
        else:
            return
        self._append(seen.GaveUp(reason))
        raise RunOver

    def _end_if_past_a_limit(self) -> None:
        """A subject that makes progress could still fill the disk or the memory."""
        if time.monotonic() - self._measured < _MEASURE_EVERY_SECONDS:
            return
        self._measured = time.monotonic()
        observation: seen.Observation
        if self._has_flooded():
            observation = seen.PassedOutputLimit(_OUTPUT_CAP_MIB)
        elif self.tree.largest_mib() >= self._memory_cap:
            observation = seen.PassedMemoryLimit(self._memory_cap)
        else:
            return
        self._read_events()
        self.idle = None
        self.end_with(observation)

    def _has_flooded(self) -> bool:
        return os.path.getsize(self._folder.output) >> 20 >= _OUTPUT_CAP_MIB

    def _read_events(self) -> bool:
        """Whether any shows progress. A thread that only polls runs lines too."""
        has_moved = False
        *lines, self._partial = (self._partial + self._log.read()).split(b"\n")
        for line in filter(None, lines):
            try:
                data = json.loads(line)
            except ValueError:  # Its writer was killed half way.
                continue
            self._take(data)
            has_moved |= data["event"] != events.LineRan.__name__
        return has_moved

    def _take(self, data: dict[str, Any]) -> None:
        rank = data.get("of_rank")
        step = self.step if rank is None else self._ranks.step_of(rank)
        event = event_from_json({**data, "step": step})
        if isinstance(event, events.StepBegan):
            self.step, self.consumer_waits, self.reads_in_step = event.number, False, 0
            event = event.at(step=event.number)
        if rank is not None:
            self._ranks.follow(rank, event)
            self.step = self._ranks.current
        self.history.events.append(event)
        self._follow(event)

    def _follow(self, event: events.Event) -> None:
        match event:
            case events.Started():
                resolver = replace(self._stacks.resolver, stdlib=event.stdlib)
                self._stacks = StackReader(
                    self._stacks.file,
                    resolver,
                    event.pid,
                    event.main_thread,
                    self.history.ranks,
                    self._folder.tasks,
                )
            case events.RankStarted():
                self.history.ranks[event.pid] = event.rank
            case events.ObjectsCounted():
                self.objects = event
            case events.Read():
                self.reads_in_step += 1
                self.readers.pop(event.pid, None)
                self.readers[event.pid] = None
                dataset = self.history.scenario.dataset
                if event.sample in dataset.slow + dataset.native:
                    self._slow_read_until = self._clock.now() + dataset.slow_seconds
            case events.Held() if os.path.exists(self._folder.gate(event.gate)):
                self.held[event.gate] = event
            case events.Waiting():
                self.consumer_waits = True
            case events.LastHook():
                self.in_last_hook = True
