"""A run's folder, through which any process of the subject talks to the supervisor."""

from __future__ import annotations

import faulthandler
import fcntl
import json
import os
import threading
import time

from ..linux import ONE_STACK_SIGNAL, STACK_SIGNAL
from .events import Event, Held

FOLDER_VARIABLE = "LOADERGUARD_SCENARIO_FOLDER"
RANK_VARIABLE = "LOADERGUARD_RANK"
CONSUMER_TASK = "consumer"
FORK_SERVER_SOCKET = "socket"


def fork_server_log(server_folder: str) -> str:
    return os.path.join(server_folder, "log")


_stack_descriptors: list[int] = []


def _append(path: str, text: str) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    try:
        os.write(descriptor, os.fsencode(text))
    finally:
        os.close(descriptor)


class RunFolder:
    def __init__(self, path: str, case: int | None = None) -> None:
        """Where one process runs many scenarios, each event says which `case` it is from."""
        self.path = path
        self.case = case
        self.events = os.path.join(path, "events")
        self.output = os.path.join(path, "output")
        self.stacks = os.path.join(path, "stacks")
        self.tasks = os.path.join(path, "tasks")
        self.tracing = os.path.join(path, "tracing")
        self.shared_memory = os.path.join(path, "shared-memory")

    def gate(self, name: str) -> str:
        return os.path.join(self.path, "gate-" + name)

    def emit(self, event: Event) -> None:
        """Append one line. That never blocks, and only a SIGKILL can cut it short."""
        stamps = {"event": type(event).__name__, "pid": os.getpid(), "time": time.monotonic()}
        if RANK_VARIABLE in os.environ:
            stamps["of_rank"] = int(os.environ[RANK_VARIABLE])
        if self.case is not None:
            stamps["of_case"] = self.case
        line = json.dumps({**stamps, **vars(event)}, default=vars)
        _append(self.events, f"\n{line}\n")

    def note_shared_memory(self, name: str) -> None:
        """The reaper removes these files. They are no events, as making one is no progress."""
        _append(self.shared_memory, name + "\0")

    def wait_at(self, gate: str, *, report: bool = False) -> None:
        """A closed gate is a file that the supervisor has locked, so its death opens them all."""
        if self.case is not None:  # Such a scenario has no gates.
            return
        try:
            descriptor = os.open(self.gate(gate), os.O_RDONLY)
        except FileNotFoundError:
            return
        try:
            if report:
                self.emit(Held(gate, threading.get_ident()))
            fcntl.flock(descriptor, fcntl.LOCK_SH)
        finally:
            os.close(descriptor)

    def offer_stacks(self) -> None:
        """faulthandler needs no GIL, and works inside exit hooks. Forked workers inherit it."""
        descriptor = os.open(self.stacks, os.O_WRONLY | os.O_APPEND)
        faulthandler.register(STACK_SIGNAL, descriptor, all_threads=True)
        faulthandler.register(ONE_STACK_SIGNAL, descriptor, all_threads=False)
        faulthandler.enable(2)
        _stack_descriptors[:] = [descriptor]

    def has_its_descriptors(self) -> bool:
        """False if something has closed the standard streams, or the descriptor for stacks."""
        try:
            files = [os.fstat(descriptor) for descriptor in (1, 2, *_stack_descriptors)]
        except OSError:
            return False
        return os.path.samestat(files[-1], os.stat(self.stacks))
