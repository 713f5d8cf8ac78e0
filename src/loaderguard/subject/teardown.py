"""Cuts the interpreter's teardown short, once nothing of the play is left in it.

Most of an exit goes on taking the framework apart, which is the same work in every play. The
exit hooks and the finalizers of the loader and its iterators come before that, and always run
just as they would in a user's program.

This misses a fault in a native destructor, or in the finalizer of an object that the template
made. Scenarios that end with an `Exit` step are there for those, and are never cut short.
"""

from __future__ import annotations

import gc
import os
import sys
import types

from . import linux


class Teardown:
    """The last global of `__main__` must hold it, so that it is finalized after the others."""

    def __init__(self, *, may_be_cut: bool, unfreezes: bool) -> None:
        self.has_returned = False
        """Whether the program has reached its end, so that its status is 0."""
        self._may_be_cut = may_be_cut
        self._unfreezes = unfreezes
        self._pid = os.getpid()
        self._old_shared_memory = linux.shared_memory()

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
        if not (self._may_be_cut and self.has_returned and self._is_alone()):
            return
        # The interpreter empties `sys.modules` and then collects. Its next collection comes only
        # when stderr has gone, so one that we made in between would print what no user sees.
        if sys.modules:
            gc.collect()
        linux.skip_native_exit_handlers()
        if not _any_finalizer_is_left():
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(0)

    def _is_alone(self) -> bool:
        """A thread, a child or a shared-memory file may be waiting for a later destructor."""
        return (
            os.getpid() == self._pid
            and len(linux.threads(self._pid)) == 1
            and not linux.children(self._pid)
            and linux.shared_memory() <= self._old_shared_memory
        )


def _any_finalizer_is_left() -> bool:
    """The template's objects are frozen, so the collector lists only those of this play."""
    objects = gc.get_objects()
    kinds = {type(each) for each in objects} - {Teardown, types.GeneratorType}
    return any("__del__" in vars(base) for kind in kinds for base in kind.__mro__) or any(
        type(each) is types.GeneratorType and each.gi_frame is not None for each in objects
    )
