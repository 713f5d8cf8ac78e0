"""Finds the tracebacks that a job prints as it exits, and leaves out those of its working life."""

import re
import time
from collections.abc import Iterator, Sequence

from ..core.stacks import Stack, place_of
from ..findings import Rule
from ..judge.checkers.ending import SHOWN
from ..judge.diagnosis import Diagnosis
from ..judge.tracebacks import Traceback, tracebacks_in
from ..judge.waits import is_at_exit, is_in_a_read, is_main, with_users_code_first
from ..observe.py_spy import resolve
from .pacer import Pacer
from .relay import Relay
from .stacks import JobStacks

_EXIT_SECONDS = 10.0
"""A traceback that is older than this at the job's end was not printed at its exit."""
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_HEADING = re.compile(rb"Exception i|Error in atexit|Process |Fatal Python|terminate called")
_OUTERMOST_AT_WORK = ("<module>", "_run_module_as_main", "_bootstrap")


class ExitOutput:
    def __init__(self, relay: Relay, stacks: JobStacks) -> None:
        self._relay, self._stacks = relay, stacks
        self._pacer = Pacer()
        self._read_until = self._at_work_until = 0.0
        self._pids: Sequence[int] = ()

    def follow(self, pids: Sequence[int]) -> None:
        """If a traceback has come and every process is still at work, it is none of the exit's."""
        has_lost_one, self._pids = not set(self._pids) <= set(pids), pids
        since, now = self._read_until, time.monotonic()
        self._read_until = now
        if has_lost_one or not self._pacer.is_due or not self._uncaught(since):
            return
        with self._pacer.spending():
            mains = [each for each in self._stacks.read(pids) if is_main(each)]
        if mains and all(map(_is_at_work, mains)):
            self._at_work_until = now

    def check(self, ended_at: float) -> Iterator[Diagnosis]:
        if not (uncaught := self._uncaught(max(self._at_work_until, ended_at - _EXIT_SECONDS))):
            return
        first = min(uncaught, key=lambda each: not each.errors)
        frames = [resolve(*each) for each in reversed(first.frames)]
        stacks = with_users_code_first([Stack("printed", frames)] if frames else [])
        place = place_of(stacks)
        is_a_late_read = "in thread" in first.lines[0] and any(map(is_in_a_read, stacks))
        finding = Rule.TRACEBACK.broken(
            0,
            f"a traceback was printed at exit: {first.error[:100]}" + f", at {place}" * bool(place),
            stacks=stacks,
            output="\n".join(each.text for each in uncaught)[-SHOWN:].rstrip(),
            about=["late-read"] * is_a_late_read,
        )
        yield Diagnosis(finding)

    def _uncaught(self, since: float) -> list[Traceback]:
        """One that the job catches and logs is its own affair."""
        data = self._relay.printed_since(since)
        if not _HEADING.search(data):  # Most output has none, and is not worth parsing.
            return []
        text = _COLOUR.sub("", data.decode(errors="replace"))
        return [each for each in tracebacks_in(text) if each.has_heading]


def _is_at_work(main: Stack) -> bool:
    is_in_its_program = bool(main.frames) and main.frames[-1].function in _OUTERMOST_AT_WORK
    return is_in_its_program and not is_at_exit(main)
