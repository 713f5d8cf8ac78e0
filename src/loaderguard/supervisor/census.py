"""Counts what a subject holds."""

from ..checkers.leaks import MEMORY, SHARED_FILES
from ..subject import sweep
from .procfs import Snapshot


def take_census(
    now: Snapshot, consumer: int, new_shared_memory: set[str], pids: set[int]
) -> dict[str, int]:
    return {
        "threads": sum(thread.pid == consumer for thread in now.threads.values()),
        "child processes": len(now.resident) + now.zombies - 1,
        "descriptors": len(sweep.open_files(consumer)),
        MEMORY: sum(now.resident.values()) >> 20,
        SHARED_FILES: len(sweep.attribute(new_shared_memory, pids | set(now.resident))),
    }
