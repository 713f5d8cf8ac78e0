"""Asks each process of a tree for its Python stacks, which faulthandler writes to a file."""

import contextlib
import os
import re
import time
from dataclasses import dataclass

from ..core.stacks import Frame, Stack
from ..subject import linux
from .frames import FrameResolver
from .linux import procfs
from .snapshot import Snapshot

_THREAD = re.compile(r"^(Current thread|Thread) (0x[0-9a-f]+).*:\n((?:  .*\n?)*)", re.MULTILINE)
_FRAME = re.compile(r'File "(.*)", line (\d+) in (.*)')
_ESCAPE = re.compile(r"\\(?:x([0-9a-f]{2})|u([0-9a-f]{4})|U([0-9a-f]{8}))")
_ANSWER_SECONDS = 2.0
_STARVED_ANSWER_SECONDS = 10.0


@dataclass(frozen=True)
class StackReader:
    file: str
    resolver: FrameResolver
    consumer: int = 0
    main_thread: int = 0
    """Python's ident of the consumer's main thread."""

    def read(self, now: Snapshot, busiest: int | None = None) -> list[Stack]:
        """Stacks in the loader's code come first, led by the busiest thread or the consumer."""
        ranked: list[tuple[bool, Stack]] = []
        for pid in now.resident:
            is_consumer = pid == self.consumer
            spinner = busiest if busiest and now.threads[busiest].pid == pid else None
            process = "consumer" if is_consumer else f"worker {pid}"
            threads = _THREAD.findall(self._ask(pid, spinner or pid))
            for position, (label, ident, body) in enumerate(reversed(threads)):
                is_main = int(ident, 16) == self.main_thread if is_consumer else not position
                name = f"{process}, main thread" if is_main else f"{process}, thread {ident}"
                spins = bool(spinner) and label == "Current thread"
                leads = spins if busiest else is_consumer and is_main
                name += " (busy)" * spins
                ranked.append((leads, Stack(name, self._frames(body), pid, int(ident, 16))))
            if not threads:
                name = f"process {pid}, no Python stack: {linux.command_line(pid)[:100]}"
                ranked.append((False, Stack(name, [])))
        ranked.sort(key=lambda entry: (entry[1].place is None, not entry[0]))
        return [stack for _, stack in ranked]

    def _ask(self, pid: int, thread: int) -> str:
        """Linux gives a signal to the thread that it names, which the dump then calls current."""
        if not procfs.catches(pid, linux.STACK_SIGNAL):
            return ""
        os.truncate(self.file, 0)
        with contextlib.suppress(ProcessLookupError):
            os.kill(thread, linux.STACK_SIGNAL)
        asked, patience, text = time.monotonic(), _ANSWER_SECONDS, ""
        while time.monotonic() - asked < patience and procfs.exists(pid):
            time.sleep(0.004)
            previous, text = text, linux.read(self.file)
            is_running = procfs.is_ready_to_run(pid, thread)
            patience = _STARVED_ANSWER_SECONDS if is_running else _ANSWER_SECONDS
            is_whole = text == previous and text.endswith("\n")
            if is_whole and (not is_running or "Current thread" in text):
                break
        return text

    def _frames(self, body: str) -> list[Frame]:
        frames = []
        for file, line, function in _FRAME.findall(body):
            if file.endswith("multiprocessing/process.py") and function == "_bootstrap":
                break  # The rest is the parent's stack at the time of the fork.
            frames.append(self.resolver.frame(_unescaped(file), int(line), _unescaped(function)))
        return frames


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda match: chr(int(match[match.lastindex or 1], 16)), text)
