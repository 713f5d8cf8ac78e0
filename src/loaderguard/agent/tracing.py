"""Traces the reading of one batch: the time of each line of the user's, and errors it catches."""

from __future__ import annotations

import sys
import time
from collections import defaultdict
from typing import Any

from .. import linux
from ..protocol.records import Trace
from .places import frame_at
from .reach import is_the_users
from .safety import safely

_MOST_EVENTS = 5000
_LINES_KEPT = 5
_CONTROL_FLOW = (StopIteration, StopAsyncIteration, GeneratorExit)


class Tracer:
    def __init__(self, reads: Any) -> None:
        """`reads` is the code of the dataset's `__getitem__`, or None for a stream."""
        self._trace, self._reads = Trace(), reads
        self._read: Any = None
        """The frame of the read that is going on."""
        self._index: int | None = None
        """What that read was asking for when it first met an error."""
        self._seconds: dict[tuple[Any, int], float] = defaultdict(float)
        self._line: tuple[Any, int] | None = None
        self._events = 0
        # The clock is read inside the other two, so that a wait for a core never counts as sleep.
        self._began = (linux.seconds_starved(), time.thread_time(), time.perf_counter())[::-1]
        self._since = time.perf_counter()
        sys.settrace(self._on_call)

    @staticmethod
    def is_possible() -> bool:
        """A debugger or a coverage tool keeps its own trace function."""
        return sys.gettrace() is None

    def finish(self) -> Trace:
        if sys.gettrace() == self._on_call:
            sys.settrace(None)
        self._read = self._index = None
        trace = self._trace
        now = time.perf_counter(), time.thread_time(), linux.seconds_starved()
        passed, busy, starved = (end - start for start, end in zip(self._began, now))
        trace.asleep = max(0.0, passed - busy - starved)
        trace.seconds = busy + trace.asleep
        slowest = sorted(self._seconds.items(), key=lambda item: -item[1])[:_LINES_KEPT]
        trace.lines = [frame_at(*line) for line, _ in slowest]
        trace.line_seconds = [seconds * trace.seconds / passed for _, seconds in slowest]
        return trace

    def _on_call(self, frame: Any, event: str, argument: Any) -> Any:
        code = frame.f_code
        self._events += 1
        if self._events > _MOST_EVENTS and self._read is None:
            sys.settrace(None)
            return None
        if code is self._reads:
            safely(self._enter_read, frame)
        elif not is_the_users(code.co_filename):
            return None
        return self._on_event

    def _on_event(self, frame: Any, event: str, argument: Any) -> Any:
        self._events += 1
        if self._events > 2 * _MOST_EVENTS:  # One read may loop over every pixel.
            sys.settrace(None)
            return None
        now = time.perf_counter()
        if self._line is not None:
            self._seconds[self._line] += now - self._since
        self._line = frame.f_code, frame.f_lineno
        if event == "exception" and not issubclass(argument[0], _CONTROL_FLOW):
            safely(self._note_error, frame, argument[0])
        elif event == "return":
            caller = frame.f_back
            is_traced = caller is not None and caller.f_trace is not None
            self._line = (caller.f_code, caller.f_lineno) if is_traced else None
            if frame is self._read:
                safely(self._leave_read, frame)
        self._since = time.perf_counter()
        return self._on_event

    def _enter_read(self, frame: Any) -> None:
        if self._read is None:
            self._read = frame
            self._trace.reads += 1
        elif _index_of(frame) != self._index:
            self._note_replacement()

    def _leave_read(self, frame: Any) -> None:
        if _index_of(frame) != self._index:
            self._note_replacement()
        self._read = None

    def _note_replacement(self) -> None:
        trace, number = self._trace, self._trace.reads - 1
        if trace.caught[-1:] == [number] and trace.replaced[-1:] != [number]:
            trace.replaced.append(number)

    def _note_error(self, frame: Any, kind: type) -> None:
        """An error that is not caught fails the batch, and then the trace is not kept."""
        trace = self._trace
        if not trace.error:
            trace.error, trace.caught_at = kind.__name__, frame_at(frame.f_code, frame.f_lineno)
        if self._read is not None and trace.caught[-1:] != [trace.reads - 1]:
            trace.caught.append(trace.reads - 1)
            self._index = _index_of(self._read)


def _index_of(frame: Any) -> int | None:
    names = frame.f_code.co_varnames
    index = frame.f_locals.get(names[1]) if frame.f_code.co_argcount > 1 else None
    is_a_number = isinstance(index, int) or type(index).__name__ in ("int32", "int64")
    return int(index) if is_a_number else None  # type: ignore[arg-type]
