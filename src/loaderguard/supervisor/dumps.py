"""Asks each process of a subject for its Python stacks."""

import contextlib
import os
import re
import time

from ..history import History
from ..stacks import Frame, Stack
from ..subject.link import STACK_SIGNAL, Link
from ..subject.sweep import read
from . import procfs

_THREAD = re.compile(r"^(Current thread|Thread) (0x[0-9a-f]+).*:\n((?:  .*\n?)*)", re.MULTILINE)
_FRAME = re.compile(r'File "(.*)", line (\d+) in (.*)')
_ESCAPE = re.compile(r"\\(?:x([0-9a-f]{2})|u([0-9a-f]{4})|U([0-9a-f]{8}))")
_ANSWER_SECONDS = 2.0
_STARVED_ANSWER_SECONDS = 10.0


def dump_stacks(
    link: Link, history: History, now: procfs.Snapshot, busiest: int | None = None
) -> list[Stack]:
    """Those that are in the loader's code come first, led by the busiest thread or the consumer."""
    started = history.first("started")
    ranked: list[tuple[bool, Stack]] = []
    for pid in now.resident:
        is_consumer = started is not None and pid == started.pid
        spinner = busiest if busiest and now.threads[busiest].pid == pid else None
        process = "consumer" if is_consumer else f"worker {pid}"
        threads = _THREAD.findall(_ask(link, pid, spinner or pid))
        for position, (label, ident, body) in enumerate(reversed(threads)):
            is_main = (
                int(ident, 16) == started["main_thread"]
                if started and is_consumer
                else not position
            )
            name = f"{process}, main thread" if is_main else f"{process}, thread {ident}"
            spins = bool(spinner) and label == "Current thread"
            leads = spins if busiest else is_consumer and is_main
            stack = Stack(
                f"{name} (busy)" if spins else name, _frames(history, body), pid, int(ident, 16)
            )
            ranked.append((leads, stack))
        if not threads:
            command = read(f"/proc/{pid}/cmdline").replace("\0", " ").strip()
            ranked.append((False, Stack(f"process {pid}, no Python stack: {command[:100]}", [])))
    ranked.sort(key=lambda entry: (entry[1].place is None, not entry[0]))
    return [stack for _, stack in ranked]


def _ask(link: Link, pid: int, thread: int) -> str:
    """Linux gives a signal to the thread that it names, which the dump then calls current."""
    if not procfs.catches(pid, STACK_SIGNAL):
        return ""
    os.truncate(link.stacks, 0)
    with contextlib.suppress(ProcessLookupError):
        os.kill(thread, STACK_SIGNAL)
    asked, patience, text = time.monotonic(), _ANSWER_SECONDS, ""
    while time.monotonic() - asked < patience and os.path.exists(f"/proc/{pid}"):
        time.sleep(0.004)
        previous, text = text, read(link.stacks)
        state = read(f"/proc/{pid}/task/{thread}/stat").rpartition(") ")[2][:1]
        patience = _STARVED_ANSWER_SECONDS if state == "R" else _ANSWER_SECONDS
        if text == previous and text.endswith("\n") and (state != "R" or "Current thread" in text):
            break
    return text


def _frames(history: History, body: str) -> list[Frame]:
    frames = []
    for file, line, function in _FRAME.findall(body):
        if file.endswith("multiprocessing/process.py") and function == "_bootstrap":
            break  # the rest is the parent's stack at the time of the fork
        frames.append(history.frame(_unescaped(file), int(line), _unescaped(function)))
    return frames


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda match: chr(int(match[match.lastindex or 1], 16)), text)
