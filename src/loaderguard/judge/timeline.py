"""Cuts a history down to the marks of its timeline."""

import itertools
from collections.abc import Iterator

from ..core.timeline import CONSUMER, Mark, MarkType
from ..protocol import events
from . import history as seen
from .history import History

_MOST_TICKS = 600
_STUCK = (seen.Deadlocked, seen.PassedDeadline, seen.Slept, seen.Outlived)


def timeline_of(history: History) -> list[Mark]:
    started = history.first(events.Started)
    return _Timeline(history, started).marks() if started and history.has(events.StepBegan) else []


class _Timeline:
    def __init__(self, history: History, started: events.Started) -> None:
        self._history = history
        self._steps = list(history.all(events.StepBegan))
        self._origin = min(began.time for began in self._steps)
        self._end = max(event.time for event in history.events)
        self._consumer, self._thread = started.pid, started.main_thread
        self._lanes = {(started.pid, started.main_thread): CONSUMER}

    def marks(self) -> list[Mark]:
        ticks = list(self._ticks())[-_MOST_TICKS:]
        return [*self._step_spans(), *ticks, *self._holds(), *self._last_observation()]

    def _lane(self, pid: int, thread: int) -> str:
        number = sum(known == pid for known, _ in self._lanes)
        process = CONSUMER if pid == self._consumer else f"worker {pid}"
        if pid in self._history.ranks:
            process = f"rank {self._history.ranks[pid]}"
        return self._lanes.setdefault(
            (pid, thread), f"{process}, thread {number}" if number else process
        )

    def _lane_of(self, event: events.Event) -> str:
        """That of the consumer, which may be one of several ranks."""
        return self._lane(event.pid, self._thread) if event.pid in self._history.ranks else CONSUMER

    def _at(self, time: float) -> float:
        return round(max(0.0, time - self._origin), 5)

    def _mark(
        self, lane: str, what: MarkType, event: events.Event, label: str, end: float | None = None
    ) -> Mark:
        start = self._at(event.time)
        return Mark(lane, what, start, start if end is None else self._at(end), label, event.step)

    def _step_spans(self) -> Iterator[Mark]:
        for began, following in itertools.zip_longest(self._steps, self._steps[1:]):
            end = following.time if following and following.pid == began.pid else self._end
            label = str(self._history.program[began.step])
            yield self._mark(self._lane_of(began), MarkType.STEP, began, label, end)

    def _ticks(self) -> Iterator[Mark]:
        for event in self._history.events:
            match event:
                case events.Read():
                    lane = self._lane(event.pid, event.thread)
                    yield self._mark(lane, MarkType.READ, event, f"read sample {event.sample}")
                case events.Batch():
                    label = f"batch of samples {(event.arrays or event.texts)[:12]}"
                    yield self._mark(self._lane_of(event), MarkType.BATCH, event, label)
                case events.Raised():
                    yield self._mark(
                        self._lane_of(event), MarkType.ERROR, event, event.message[:200]
                    )

    def _holds(self) -> Iterator[Mark]:
        for held in self._history.all(events.Held):
            end = next(
                (event.time for event in self._history.events if _ends_hold(event, held)), self._end
            )
            lane = self._lane(held.pid, held.thread)
            yield self._mark(lane, MarkType.HELD, held, f"held at {held.gate}", end)

    def _last_observation(self) -> Iterator[Mark]:
        for last in list(self._history.all(seen.Observation))[-1:]:
            start, end = self._at(last.time - last.seconds), self._at(last.time)
            what = MarkType.STUCK if isinstance(last, _STUCK) else MarkType.SEEN
            for stack in reversed(last.stacks):
                if frame := stack.place or next(iter(stack.frames), None):
                    lane = self._lane(stack.pid, stack.ident)
                    label = f"{frame.function}: {frame.source}"
                    yield Mark(lane, what, start, end, label, last.step)


def _ends_hold(event: events.Event, held: events.Held) -> bool:
    is_release = isinstance(event, seen.Released) and event.gate == held.gate
    is_death = isinstance(event, events.WorkerDied) and event.victim == held.pid
    return event.time >= held.time and (is_release or is_death)
