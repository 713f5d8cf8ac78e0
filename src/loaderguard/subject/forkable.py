"""Imports into the fork server what the preflight saw a target import, if that can be forked.

Every subject gets a copy of what an import has left in memory. But a fork loses threads and
timers, and all subjects would share a child, a descriptor, a mapping or a temporary file.
"""

from __future__ import annotations

import contextlib
import importlib
import os
import re
import signal
import sys
import time
from types import FrameType
from typing import Any, Callable, Iterator

from .. import linux
from ..targets import Target
from . import loading
from .imports import THE_TARGET, is_in_stdlib

_THREAD_END_SECONDS = 0.5


def first_unfit(modules: list[str], target: Target, folder: str) -> str | None:
    """Import each in turn. If one spoils the fork server, stop and name it."""
    if not modules:
        return None
    with _temporary_files_in(os.path.join(folder, "tmp")) as tmp, _Callers() as callers:
        threads, held = _threads_after_a_fork(), _held(tmp)
        for module in modules:
            try:
                if module == THE_TARGET:
                    loading.import_target(target)
                else:
                    importlib.import_module(module)
            except (Exception, SystemExit):
                return module
            if callers.are_tied_to_this_process or _held(tmp) - held or _has_other_threads(threads):
                return module
    return None


def _held(tmp: str) -> set[object]:
    pid = os.getpid()
    return {
        *linux.children(pid),
        *(file for file in linux.descriptors(pid).values() if file != os.devnull),
        *linux.shared_mappings(pid),
        *linux.listed(tmp),
        *(["timer"] if signal.getitimer(signal.ITIMER_REAL)[0] else []),
    }


def _threads_after_a_fork() -> set[str]:
    """A fork makes OpenBLAS and its like stop their threads. They start them again on demand."""
    child = os.fork()
    if not child:
        os._exit(0)
    with contextlib.suppress(ChildProcessError):
        os.waitpid(child, 0)
    return set(linux.threads(os.getpid()))


def _has_other_threads(known: set[str]) -> bool:
    """The kernel may still list a thread for a moment after it has been joined."""
    if set(linux.threads(os.getpid())) <= known:
        return False
    others, stop = _threads_after_a_fork() - known, time.monotonic() + _THREAD_END_SECONDS
    while others and time.monotonic() < stop:
        time.sleep(0.002)
        others &= set(linux.threads(os.getpid()))
    return bool(others)


@contextlib.contextmanager
def _temporary_files_in(folder: str) -> Iterator[str]:
    os.mkdir(folder)
    before = os.environ.get("TMPDIR")
    os.environ["TMPDIR"] = folder
    if "tempfile" in sys.modules:
        sys.modules["tempfile"].tempdir = None  # type: ignore[attr-defined]
    try:
        yield folder
    finally:
        del os.environ["TMPDIR"]
        os.environ.update({} if before is None else {"TMPDIR": before})


class _Call:
    def __init__(self, caller: FrameType, result: object) -> None:
        self.file = caller.f_code.co_filename
        self._globals = caller.f_globals
        self._result, self._unused = result, object()

    @property
    def has_kept_the_result(self) -> bool:
        """psutil, for one, only asks whether a file under /proc/PID exists."""
        as_a_word = re.compile(rf"(?<!\d){self._result}(?!\d)")
        return sys.getrefcount(self._result) > sys.getrefcount(self._unused) or any(
            type(value) is str and as_a_word.search(value) for value in self._globals.values()
        )


class _Callers:
    """Finds code that would take a subject for a forked worker, and skip its cleanup."""

    def __init__(self) -> None:
        self._real = {name: getattr(os, name) for name in ("getpid", "register_at_fork")}
        self._calls: dict[str, list[_Call]] = {name: [] for name in self._real}
        self._is_watching = False

    @property
    def are_tied_to_this_process(self) -> bool:
        """A library that asks to be told of forks does so to renew its locks and its process id."""
        note_their_pid = {call.file for call in self._calls["getpid"] if call.has_kept_the_result}
        follow_forks = {call.file for call in self._calls["register_at_fork"]}
        return any(
            not is_in_stdlib(file) or "multiprocessing" in file
            for file in note_their_pid - follow_forks - {__file__}
        ) or any(not is_in_stdlib(file) and "-packages" not in file for file in follow_forks)

    def __enter__(self) -> _Callers:
        self._is_watching = True
        for name in self._real:
            setattr(os, name, self._watched(name))
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._is_watching = False  # `from os import getpid` keeps the wrapper for good.
        for name, function in self._real.items():
            setattr(os, name, function)

    def _watched(self, name: str) -> Callable[..., Any]:
        def call(*arguments: Any, **keywords: Any) -> Any:
            result = self._real[name](*arguments, **keywords)
            if self._is_watching:
                self._calls[name].append(_Call(sys._getframe(1), result))
            return result

        return call
