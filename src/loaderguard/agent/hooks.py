"""Every place at which the agent enters a job.

An epoch begins in a loader's `__iter__`. Each reader that is started meanwhile gets a ticket to
that epoch's file, and records its batches there. The iterator's `__next__` counts the batches and
the wait. Updates of the model tell training from evaluation.
"""

from __future__ import annotations

import functools
import os
import sys
from typing import Any, Callable

from . import frameworks
from .consumer import CONSUMER
from .loader_hooks import follow_loader, taking
from .model_hooks import flagging, follow_backward, follow_optimizer, replicating, saving
from .reader_hooks import THREAD, follow_fetcher
from .safety import After, around, around_if_there, keep_from_the_compiler


def after_import(name: str, loader: Any) -> None:
    """Install a module's hooks as soon as it has run, before anything can copy its names."""
    if not hasattr(loader, "__dict__") or not hasattr(loader, "exec_module"):
        return

    def before(module: Any) -> After | None:
        if module.__name__ != name:
            return None
        del loader.exec_module
        return lambda _, error: None if error else _install(name, sys.modules[name])

    around(loader, "exec_module", before)


def _install(name: str, module: Any) -> None:
    for install in INSTALLERS[name]:
        install(module)


def _after_a_fork() -> None:
    vars(THREAD).clear()
    CONSUMER.forget_the_parents()


def _installers() -> dict[str, list[Callable[[Any], None]]]:
    partial = functools.partial
    pairs: list[tuple[str, Callable[[Any], None]]] = [
        *((seam.module, partial(follow_loader, seam)) for seam in frameworks.LOADERS),
        *((seam.module, partial(follow_fetcher, seam)) for seam in frameworks.FETCHERS),
        *(
            (m, partial(around_if_there, f"{name}.__next__", taking))
            for m, name in frameworks.ITERATORS
        ),
        *((m, partial(follow_optimizer, name)) for m, name in frameworks.OPTIMIZERS),
        *((m, partial(follow_backward, path)) for m, path in frameworks.BACKWARDS),
        *((m, partial(around_if_there, path, saving)) for m, path in frameworks.SAVES),
        *(
            (m, partial(around_if_there, f"{name}.__init__", replicating))
            for m, name in frameworks.REPLICAS
        ),
        *(
            (m, partial(around_if_there, path, partial(flagging, f)))
            for m, path, f in frameworks.FLAGS
        ),
        (frameworks.COMPILER, lambda _: keep_from_the_compiler(frameworks.compilers_disable())),
    ]
    return {module: [install for m, install in pairs if m == module] for module, _ in pairs}


INSTALLERS = _installers()
os.register_at_fork(after_in_child=_after_a_fork)
