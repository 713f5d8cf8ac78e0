"""The fork server imports a framework and the target once, and forks a reaper for each job.

Its owner started it, and other supervisors on this host reach it through a socket in its folder.
When the owner hangs up, for whatever reason, the reapers end too and the folder is removed.
"""

from __future__ import annotations

import contextlib
import gc
import importlib
import json
import os
import select
import shutil
import signal
import socket
import sys
import time
from typing import Any, Callable, Iterator

from .. import linux
from ..datasets import dataset_kinds
from ..protocol.folder import FORK_SERVER_SOCKET, RunFolder
from ..targets import Target
from . import forkable, notices, reaper, samples, sweep, teardown
from .loading import extend_path

_REAPERS_END_SECONDS = 8.0


def serve(before_imports: Callable[[], None]) -> dict[str, Any]:
    """Returns only in a forked subject, and gives that subject its job."""
    setup = json.loads(sys.argv.pop())
    owner = socket.socket(fileno=setup["control"])
    owner.set_inheritable(False)
    of_imports = sweep.Leftovers(RunFolder(setup["folder"]))
    reapers: set[int] = set()
    with contextlib.suppress(_HungUp):
        _reset_signals()
        linux.become_subreaper()
        before_imports()
        with _unless_hung_up(owner):
            unfit = _import_all(setup)
        supervisor = _fork_reapers(owner, setup["folder"], unfit, reapers)
        job = reaper.serve(supervisor, owner)
        return {**job, "has_learned": bool(setup["learned"])}
    stop = time.monotonic() + _REAPERS_END_SECONDS
    while reapers and time.monotonic() < stop:
        time.sleep(0.001)
        reapers.difference_update(sweep.reap())
    of_imports.remove(own_too=True)
    shutil.rmtree(setup["folder"], ignore_errors=True)
    os._exit(0)


def _import_all(setup: dict[str, Any]) -> str | None:
    """Returns the first learned module that is not fit to be forked."""
    dataset_kinds()  # Each subject would otherwise import them again.
    extend_path(setup["target"])
    for module in setup["preload"]:
        if module == "numpy":  # The first fork server is asked for it, and it may be missing.
            samples.optional_numpy()
        else:
            importlib.import_module(module)
    teardown.note_finalizers_of_frameworks()
    if setup["learned"]:
        notices.notice_new_shared_memory(RunFolder(setup["folder"]))
    target = Target.from_json(setup["target"])
    unfit = forkable.first_unfit(setup["learned"], target, setup["folder"])
    if setup["preload"] or setup["learned"]:
        gc.freeze()  # Otherwise a collection in a subject would copy the whole framework.
    return unfit


def _fork_reapers(
    owner: socket.socket, folder: str, unfit: str | None, reapers: set[int]
) -> socket.socket:
    """Returns only in a reaper, and gives it its supervisor."""
    with socket.socket(socket.AF_UNIX) as listener:
        with linux.short_path_to(folder) as short:
            listener.bind(os.path.join(short, FORK_SERVER_SOCKET))
        listener.listen()
        with contextlib.suppress(ConnectionError):
            reaper.say(owner, has_clock=linux.has_the_clock_library(), unfit=unfit)
        # The owner sends nothing, so any input is the hang-up.
        while owner not in select.select([owner, listener], [], [])[0]:
            supervisor, _ = listener.accept()
            reapers.difference_update(sweep.reap())
            sys.stdout.flush()
            sys.stderr.flush()
            pid = os.fork()
            if not pid:
                return supervisor
            reapers.add(pid)
            supervisor.close()
    raise _HungUp


class _HungUp(BaseException):
    pass


@contextlib.contextmanager
def _unless_hung_up(owner: socket.socket) -> Iterator[None]:
    """Interrupt a slow import when the owner hangs up, so that Ctrl-C is prompt."""

    def give_up(*_: object) -> None:
        raise _HungUp

    signal.signal(signal.SIGIO, give_up)
    try:
        with linux.sigio_on_input(owner.fileno()):
            if select.select([owner], [], [], 0)[0]:
                give_up()
            yield
    finally:
        signal.signal(signal.SIGIO, signal.SIG_DFL)


def _reset_signals() -> None:
    """A background job inherits SIGINT ignored; a user's program would not."""
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number in (signal.SIGTERM, signal.SIGCHLD):
        signal.signal(number, signal.SIG_DFL)
