"""A history, cut down to what each thread was doing when: the picture in a report."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from .history import Event, History

CONSUMER = "consumer"
_MOST_TICKS = 600
_STUCK = ("deadlock", "deadline", "stall", "orphans")


@dataclass(frozen=True)
class Mark:
    lane: str
    what: Literal["step", "read", "batch", "error", "held", "stuck", "seen"]
    start: float
    """Seconds from the first step."""
    end: float
    label: str
    step: int


def timeline_of(history: History) -> list[Mark]:
    return _Timeline(history).marks() if history.first("step") else []


class _Timeline:
    def __init__(self, history: History) -> None:
        self._history = history
        self._steps = list(history.of_kind("step"))
        self._origin = self._steps[0].time
        self._end = max([history.events[-1].time, *(each.time for each in history.sightings)])
        started = history.events[0]
        self._consumer = started.pid
        self._lanes = {(started.pid, started["main_thread"]): CONSUMER}

    def marks(self) -> list[Mark]:
        ticks = list(self._ticks())[-_MOST_TICKS:]
        return [*self._step_spans(), *ticks, *self._holds(), *self._sightings()]

    def _lane(self, pid: int, thread: int) -> str:
        number = sum(known == pid for known, _ in self._lanes)
        process = CONSUMER if pid == self._consumer else f"worker {pid}"
        return self._lanes.setdefault(
            (pid, thread), f"{process}, thread {number}" if number else process
        )

    def _at(self, time: float) -> float:
        return round(max(0.0, time - self._origin), 5)

    def _step_spans(self) -> Iterator[Mark]:
        program = self._history.scenario.program
        ends = [*(each.time for each in self._steps[1:]), self._end]
        for event, end in zip(self._steps, ends, strict=True):
            label = str(program[event.step])
            yield Mark(CONSUMER, "step", self._at(event.time), self._at(end), label, event.step)

    def _ticks(self) -> Iterator[Mark]:
        for event in self._history.of_kind("read", "batch", "error"):
            at = self._at(event.time)
            if event.kind == "read":
                lane = self._lane(event.pid, event["thread"])
                yield Mark(lane, "read", at, at, f"read sample {event['sample']}", event.step)
            elif event.kind == "batch":
                label = f"batch of samples {(event['arrays'] or event['texts'])[:12]}"
                yield Mark(CONSUMER, "batch", at, at, label, event.step)
            else:
                yield Mark(CONSUMER, "error", at, at, event["message"][:200], event.step)

    def _holds(self) -> Iterator[Mark]:
        for held in self._history.of_kind("held"):
            ends = (each for each in self._history.events if _ends_hold(each, held))
            end = next((each.time for each in ends), self._end)
            lane, label = self._lane(held.pid, held["thread"]), f"held at {held['gate']}"
            yield Mark(lane, "held", self._at(held.time), self._at(end), label, held.step)

    def _sightings(self) -> Iterator[Mark]:
        for sighting in self._history.sightings[-1:]:
            start, end = self._at(sighting.time - sighting.seconds), self._at(sighting.time)
            what: Literal["stuck", "seen"] = "stuck" if sighting.what in _STUCK else "seen"
            for stack in reversed(sighting.stacks):
                if frame := stack.place or next(iter(stack.frames), None):
                    label = f"{frame.function}: {frame.source}"
                    yield Mark(
                        self._lane(stack.pid, stack.ident), what, start, end, label, sighting.step
                    )


def _ends_hold(event: Event, held: Event) -> bool:
    is_release = event.kind == "released" and event["gate"] == held["gate"]
    return event.time >= held.time and (
        is_release or (event.kind == "killed" and event["victim"] == held.pid)
    )
