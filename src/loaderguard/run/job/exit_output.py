"""Keeps what a job prints as it exits, and leaves out the tracebacks of its working life."""

import re
import time
from collections.abc import Sequence

from ...core.stacks import Stack
from ...judge.history import frame_key
from ...judge.job.history import PrintedAtExit
from ...judge.tracebacks import printed_frames, tracebacks_in
from ...judge.waits import is_at_exit
from ...observe.py_spy import resolve
from .output import Output
from .pacer import Pacer
from .stacks import JobStacks

_EXIT_SECONDS = 10.0
"""A traceback that is older than this at the job's end was not printed at its exit."""
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_HEADING = re.compile(rb"Exception i|Error in atexit|Process |Fatal Python|terminate called")
_OUTERMOST_AT_WORK = ("<module>", "_run_module_as_main", "_bootstrap")


class ExitOutput:
    def __init__(self, output: Output, stacks: JobStacks) -> None:
        self._output, self._stacks = output, stacks
        self._pacer = Pacer()
        self._read_until = self._at_work_until = 0.0
        self._pids: Sequence[int] = ()

    def follow(self, pids: Sequence[int]) -> None:
        """If a traceback has come and every process is still at work, it is none of the exit's."""
        self._output.catch_up()
        has_lost_one, self._pids = not set(self._pids) <= set(pids), pids
        since, now = self._read_until, time.monotonic()
        self._read_until = now
        if has_lost_one or not self._pacer.is_due:
            return
        if not any(printed.has_heading for printed in tracebacks_in(self._text_since(since))):
            return
        with self._pacer.spending():
            mains = [stack for stack in self._stacks.read(pids) if stack.is_main]
        if mains and all(map(_is_at_work, mains)):
            self._at_work_until = now

    def at_exit(self, ended_at: float) -> PrintedAtExit:
        text = self._text_since(max(self._at_work_until, ended_at - _EXIT_SECONDS))
        return PrintedAtExit(text, {frame_key(*at): resolve(*at) for at in printed_frames(text)})

    def _text_since(self, since: float) -> str:
        """Most output has no traceback, and is not worth decoding."""
        data = self._output.printed_since(since)
        return _COLOUR.sub("", data.decode(errors="replace")) if _HEADING.search(data) else ""


def _is_at_work(main: Stack) -> bool:
    is_in_its_program = bool(main.frames) and main.frames[-1].function in _OUTERMOST_AT_WORK
    return is_in_its_program and not is_at_exit(main)
