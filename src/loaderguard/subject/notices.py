"""Two things that only a process itself can see: what it logs, and the shared memory it makes."""

from __future__ import annotations

import contextlib
import importlib
import logging
import os
import sys
from typing import Any

from ..linux import SHARED_MEMORY
from ..protocol.events import Logged
from ..protocol.folder import RunFolder

_LAST_RESORTS = ("asyncio", "concurrent.futures", "multiprocessing")
"""Loggers that report the exceptions that nobody has handled."""
REPORTED: set[type] = set()
"""An event counts as progress, so a loop that logs for ever must not send one each time."""


def install(folder: RunFolder) -> None:
    """A spawned worker calls this too. Forked workers inherit it."""
    _notice_logged_exceptions(folder)
    notice_new_shared_memory(folder)


def _notice_logged_exceptions(folder: RunFolder) -> None:
    make_record, current_exception = logging.getLogRecordFactory(), sys.exc_info
    reported = REPORTED

    def noticing(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = make_record(*args, **kwargs)
        kind = (record.exc_info or current_exception())[0]
        if kind is not None and kind not in reported and record.name not in _LAST_RESORTS:
            reported.add(kind)
            with contextlib.suppress(Exception):  # At exit, our own modules may be gone.
                folder.emit(Logged(kind.__name__))
        return record

    logging.setLogRecordFactory(noticing)


def notice_new_shared_memory(folder: RunFolder) -> None:
    # The names are bound here, because the hook also runs while modules are being torn down.
    prefix, creates, note = SHARED_MEMORY + "/", os.O_CREAT, folder.note_shared_memory
    exists, as_text, path_types = os.path.lexists, os.fsdecode, (str, bytes, os.PathLike)

    def about_to_make(path: Any) -> None:
        try:
            name = as_text(path) if isinstance(path, path_types) else ""
            if name.startswith(prefix) and not exists(name):
                note(name[len(prefix) :])
        except Exception:  # Whatever an audit hook raises would fail the loader's own call.
            pass

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and arguments[2] & creates:
            about_to_make(arguments[0])
        elif event == "os.rename":
            about_to_make(arguments[1])

    getattr(sys, "addaudithook", id)(audit)  # Python 3.7 has no audit hooks.
    with contextlib.suppress(ImportError):
        posix: Any = importlib.import_module("_posixshmem")
        shm_open = posix.shm_open

        def noticing(path: str, flags: int, *args: Any, **kwargs: Any) -> Any:
            if flags & creates:
                about_to_make(prefix + path.lstrip("/"))
            return shm_open(path, flags, *args, **kwargs)

        posix.shm_open = noticing
