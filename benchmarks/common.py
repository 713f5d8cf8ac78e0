"""What the measurements of the harness share."""

import contextlib
import functools
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from loaderguard.regression import catalogue
from loaderguard.run.session import Session
from loaderguard.targets import resolve

SAMPLE = (
    "structure_queue",
    "iterable_blocking",
    "chunk_buffer",
    "static_mode_exit",
    "partial_read",
)
"""The regressions that slow measurements are limited to."""
LOADERS = Path(__file__).parents[1] / "tests/loaders"
CORES = len(os.sched_getaffinity(0))


def process_pool():
    """A pool with as many processes as `loaderguard check` has jobs."""
    return ProcessPoolExecutor(2 * CORES)


@contextlib.contextmanager
def busy_processes(count):
    """Each in its own session: Linux may share the cores among sessions, not among processes."""
    command = [sys.executable, "-c", f"import os\nwhile os.getppid() == {os.getpid()}: pass"]
    busy = [subprocess.Popen(command, start_new_session=True) for _ in range(count)]
    try:
        yield
    finally:
        for process in busy:
            process.kill()
            process.wait()


def variants():
    return [(regression, variant) for regression in catalogue() for variant in regression.variants]


@functools.cache
def _reference():
    with Session(resolve("reference")) as session:
        return session.capabilities


def like_reference(target="reference"):
    return Session(resolve(target, "reference"), _reference() if target == "reference" else None)


def table(header, rows):
    for row in (header, ["---"] * len(header)):
        print(f"| {' | '.join(row)} |")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |")
        sys.stdout.flush()
    print()
