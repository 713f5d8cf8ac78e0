"""Cuts the interpreter's teardown short, once nothing of the run is left in it.

Most of an exit goes on taking the framework apart, which is the same work in every run. The
exit hooks and the finalizers of the loader and its iterators come before that, and always run
just as they would in a user's program.

This misses a fault in a native destructor, in the finalizer of an object that the fork server made,
or in that of a library's object that is left in a global and cannot be iterated.
So only shrinking and the fuzzer's search use it, and never in a scenario with an `Exit` step.
"""

from __future__ import annotations

import gc
import os
import sys
import types
import weakref
from typing import Any

from .. import linux
from . import tracing

_ITERATION = ("__iter__", "__next__", "__aiter__", "__anext__")
_of_frameworks: list[Any] = []


def note_finalizers_of_frameworks() -> None:
    """PyTorch's import leaves over a hundred, which take a third of the time of a short run."""
    _of_frameworks.extend(getattr(weakref.finalize, "_registry", ()))


class Teardown:
    """The last global of `__main__` must hold it, so that it is finalized after the others."""

    def __init__(self, *, may_be_cut: bool, unfreezes: bool) -> None:
        self._may_be_cut = may_be_cut
        self._unfreezes = unfreezes
        self._returned_in: int | None = None
        self._own_code: list[str] = []
        self._old_shared_memory = linux.shared_memory()

    def begin(self, own_code: list[str]) -> None:
        """The program has reached its end in this process, so its status is 0."""
        self._returned_in, self._own_code = os.getpid(), own_code
        for finalizer in _of_frameworks if self._may_be_cut else ():
            finalizer.atexit = False

    def __del__(self) -> None:
        try:
            try:
                self._cut_short()
            finally:
                if self._unfreezes:
                    # A frozen module is never collected, nor is a loader in one of its globals.
                    gc.unfreeze()
        except BaseException:  # What it printed would be blamed on the loader.
            pass

    def _cut_short(self) -> None:
        if not (self._may_be_cut and self._returned_in == os.getpid() and self._is_alone()):
            return
        # The interpreter empties `sys.modules` and then collects. Its next collection comes only
        # when stderr has gone, so one that we made in between would print what no user sees.
        if sys.modules:
            gc.collect()
        linux.skip_native_exit_handlers()
        if not self._any_finalizer_is_left():
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(0)

    def _is_alone(self) -> bool:
        """A thread, a child or a shared-memory file may be waiting for a later destructor."""
        return (
            len(linux.threads(os.getpid())) == 1
            and not linux.children(os.getpid())
            and linux.shared_memory() <= self._old_shared_memory
        )

    def _any_finalizer_is_left(self) -> bool:
        """The fork server's objects are frozen, so the collector lists only those of this run."""
        objects = gc.get_objects()
        kinds = {type(instance) for instance in objects} - {Teardown, types.GeneratorType}
        return any(map(self._has_a_loaders_finalizer, kinds)) or any(
            type(instance) is types.GeneratorType and instance.gi_frame is not None
            for instance in objects
        )

    def _has_a_loaders_finalizer(self, kind: type) -> bool:
        """A library keeps handles in its caches, as PyTorch does one for each batch."""
        members = {
            name: member for base in kind.__mro__[::-1] for name, member in vars(base).items()
        }
        if "__del__" not in members:
            return False
        file = getattr(getattr(members["__del__"], "__code__", None), "co_filename", "")
        is_a_librarys = "-packages" in file and not tracing.lies_in(self._own_code, file)
        return not is_a_librarys or not members.keys().isdisjoint(_ITERATION)
