"""Asks each process of a tree for its Python stacks, which faulthandler writes to a file."""

import contextlib
import os
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from .. import linux
from ..core.stacks import Frame, Owner, Role, Stack
from ..protocol.folder import CONSUMER_TASK
from .frames import FrameResolver
from .linux import procfs
from .snapshot import Snapshot

_THREAD = re.compile(r"^(Current thread|Thread) (0x[0-9a-f]+).*:\n((?:  .*\n?)*)", re.MULTILINE)
_TASK = re.compile(r"^(\w+)\n((?:  .*\n)*)", re.MULTILINE)
_FRAME = re.compile(r'File "(.*)", line (\d+) in (.*)')
_ESCAPE = re.compile(r"\\(?:x([0-9a-f]{2})|u([0-9a-f]{4})|U([0-9a-f]{8}))")
_MOST_THREADS = 500
_ANSWER_SECONDS = 2.0
_STARVED_ANSWER_SECONDS = 10.0


@dataclass(frozen=True)
class _Dumped:
    ident: int
    is_main: bool
    was_asked: bool
    body: str


@dataclass(frozen=True)
class StackReader:
    file: str
    resolver: FrameResolver
    consumer: int = 0
    main_thread: int = 0
    """Python's ident of the consumer's main thread."""
    ranks: Mapping[int, int] = field(default_factory=dict)
    """The rank of each process that is one."""
    tasks_file: str = ""
    """An event loop in the consumer notes its tasks' stacks here before it sleeps."""

    def read(self, now: Snapshot, busiest: int | None = None) -> list[Stack]:
        """Stacks in the loader's code come first, led by the busiest thread or the consumer."""
        ranked: list[tuple[bool, Stack]] = []
        for pid in now.resident:
            spinner = busiest if busiest and now.threads[busiest].pid == pid else None
            if self.ranks and pid == self.consumer:
                continue  # It only waits for the ranks.
            role, process = self._role_of(pid)
            asked = spinner or _running_thread(pid, now)
            threads = self._threads_of(pid, asked, now) if self._answers(pid) else []
            for thread in threads:
                frames = self._frames(thread.body)
                name = "main thread" if thread.is_main else _thread_name(frames)
                spins = bool(spinner) and thread.was_asked
                is_a_consumer = thread.is_main and (pid == self.consumer or pid in self.ranks)
                leads = spins if busiest else is_a_consumer
                if is_a_consumer and _is_in_the_event_loop(frames):
                    frames, tasks = self._tasks(pid)
                    ranked += [(False, stack) for stack in tasks]
                facts = {"role": role, "is_main": thread.is_main, "is_busy": spins}
                stack = Stack.of(process, name, frames, pid=pid, ident=thread.ident, **facts)
                ranked.append((leads, stack))
            if not threads:
                name = f"no Python stack: {linux.command_line(pid)[:100]}"
                ranked.append((False, Stack.of(f"process {pid}", name, [])))
        ranked.sort(key=lambda entry: (entry[1].place is None, not entry[0]))
        return [stack for _, stack in ranked]

    def _role_of(self, pid: int) -> tuple[Role, str]:
        """With the process's name."""
        if pid in self.ranks:
            return Role.RANK, f"rank {self.ranks[pid]}"
        if pid == self.consumer:
            return Role.CONSUMER, "main process"
        return Role.WORKER, f"worker {pid}"

    def _tasks(self, pid: int) -> tuple[list[Frame], list[Stack]]:
        """The frames of the consumer's own task, and the stacks of the others."""
        own, others = [], []
        role, process = self._role_of(pid)
        for number, (label, body) in enumerate(_TASK.findall(linux.read(self.tasks_file))):
            frames = self._frames(body)
            if label == CONSUMER_TASK:
                own = frames
            elif frames:
                name = _thread_name(frames, "task")
                others.append(Stack.of(process, name, frames, pid=pid, ident=number, role=role))
        return own, others

    def _answers(self, pid: int) -> bool:
        """The signal would kill a process that has no handler."""
        catches = procfs.catches(pid, linux.STACK_SIGNAL)
        # A process opens the file when it sets the handler, and an exec undoes both.
        is_open = catches is None and os.path.realpath(self.file) in linux.descriptors(pid).values()
        return catches or is_open

    def _threads_of(self, pid: int, asked: int, now: Snapshot) -> list[_Dumped]:
        text = self._ask(pid, asked, linux.STACK_SIGNAL)
        if "\n...\n" in text:
            return self._one_by_one(pid, asked, now)
        return [
            _Dumped(
                int(ident, 16),
                int(ident, 16) == self.main_thread if pid == self.consumer else not position,
                label == "Current thread",
                body,
            )
            for position, (label, ident, body) in enumerate(reversed(_THREAD.findall(text)))
        ]

    def _one_by_one(self, pid: int, asked: int, now: Snapshot) -> list[_Dumped]:
        """faulthandler lists only the newest 100 threads, and so leaves out the main one."""
        tids = [tid for tid, thread in now.threads.items() if thread.pid == pid]
        dumps = {
            tid: self._ask(pid, tid, linux.ONE_STACK_SIGNAL)
            for tid in dict.fromkeys([pid, asked, *tids[:_MOST_THREADS]])
        }
        return [
            _Dumped(self.main_thread if tid == pid else tid, tid == pid, tid == asked, body)
            for tid, body in dumps.items()
            if body
        ]

    def _ask(self, pid: int, thread: int, number: int) -> str:
        """Linux gives a signal to the thread that it names, which the dump then calls current."""
        os.truncate(self.file, 0)
        with contextlib.suppress(ProcessLookupError):
            os.kill(thread, number)
        # A thread that runs no Python has no stack of its own to give.
        may_be_silent = number == linux.ONE_STACK_SIGNAL
        asked, patience, text = time.monotonic(), _ANSWER_SECONDS, ""
        while time.monotonic() - asked < patience and procfs.exists(pid):
            time.sleep(0.001 if may_be_silent else 0.004)
            is_running = procfs.is_ready_to_run(pid, thread)
            previous, text = text, linux.read(self.file)
            patience = _STARVED_ANSWER_SECONDS if is_running else _ANSWER_SECONDS
            is_whole = text == previous and (text.endswith("\n") or may_be_silent)
            if is_whole and (not is_running or re.search("Current thread|^Stack|\n[.]{3}", text)):
                break
        return text

    def _frames(self, body: str) -> list[Frame]:
        frames = []
        for file, line, function in _FRAME.findall(body):
            if file.endswith("multiprocessing/process.py") and function == "_bootstrap":
                break  # The rest is the parent's stack at the time of the fork.
            frames.append(self.resolver.frame(_unescaped(file), int(line), _unescaped(function)))
        return frames


def _running_thread(pid: int, now: Snapshot) -> int:
    """The thread to ask. faulthandler can crash on the frames of one that runs while it reads."""
    running = (tid for tid, thread in now.threads_of(pid).items() if thread.state == "R")
    return next(running, pid)


def _is_in_the_event_loop(frames: list[Frame]) -> bool:
    """Whether it is asleep in the loop that drives an asynchronous loader."""
    return any(frame.function == "select" and frame.owner is Owner.HARNESS for frame in frames[:2])


def _thread_name(frames: list[Frame], noun: str = "thread") -> str:
    """A thread is named after its outermost function, the loader's own if it is running one."""
    own = [frame for frame in frames if frame.owner is Owner.LOADER]
    named = own or [frame for frame in frames if not frame.file.endswith("/threading.py")] or frames
    return f"{noun} running {named[-1].function}" if named else f"{noun} with no Python stack"


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda match: chr(int(match[match.lastindex or 1], 16)), text)
