"""Plays a scenario's steps as the consumer, right through a real interpreter exit."""

from __future__ import annotations

import atexit
import ctypes
import gc
import itertools
import os
import pickle
import platform
import signal
import sys
import threading
import traceback
from collections import deque
from dataclasses import asdict
from typing import Any, Callable

from .. import steps
from ..adapter import BuiltForEachEpoch, build_loader
from ..scenario import Scenario, tells_the_dataset
from ..targets import Target, TargetError
from ..targets.built_in import FRAMEWORKS
from . import samples, tracing
from .link import FOLDER_VARIABLE, LAST_HOOK_GATE, Link, step_gate
from .loading import load_adapter, not_installed, supported_by, version_of
from .probe import PROBES

_MAX_TEXT = 4000
_MOST_KEPT = 24


class DeliberateError(Exception):
    """Ends the program for `Exit("raise")`."""


def register_last_exit_hook() -> None:
    """Registered first, it runs last: a daemon thread's held read is played out before the end."""
    launcher = os.getpid()

    def last_hook() -> None:
        if os.getppid() == launcher and FOLDER_VARIABLE in os.environ:
            link = Link(os.environ[FOLDER_VARIABLE])
            link.emit("last-hook")
            link.wait_at(LAST_HOOK_GATE)

    atexit.register(last_hook)


def describe(error: BaseException) -> dict[str, Any]:
    """Text only: a kept exception would keep the loader's frames alive."""
    frames = traceback.extract_tb(error.__traceback__)[-50:]
    return {
        "type": type(error).__name__,
        "message": "".join(traceback.format_exception_only(type(error), error)).strip()[:_MAX_TEXT],
        "full_text": "".join(traceback.format_exception(type(error), error, None))[
            -4 * _MAX_TEXT :
        ],
        "frames": [[frame.filename, frame.lineno, frame.name] for frame in reversed(frames)],
    }


class Player:
    def __init__(self, job: dict[str, Any]) -> None:
        self._link = Link(job["folder"])
        self._scenario = Scenario.from_json(job["scenario"])
        self._target = Target(**job["target"])
        self._profile = job["profile"]
        self._pid = os.getpid()
        self._builds = itertools.count()
        self._kept: deque[tuple[Any, dict[str, Any]]] = deque(maxlen=_MOST_KEPT)
        self.loader: Any = None
        self.iterators: dict[int, Any] = {}

    def play(self) -> None:
        self._load()
        own_code = tracing.code_of(self._adapter) if self._profile else []
        tracing.start(self._link, self._scenario.program, own_code)
        atexit.register(self._mode_hook)
        for number, step in enumerate(self._scenario.program):
            self._look_at_kept_batches(let_go=isinstance(step, (steps.Build, steps.Exit)))
            if not self._link.has_its_descriptors():
                self._link.emit("descriptors-closed")
                os._exit(0)
            self._link.emit("step", number=number, output_offset=os.path.getsize(self._link.output))
            if isinstance(step, steps.Exit):
                self._exit(number, step)
            elif isinstance(step, steps.SupervisorStep):
                self._stand_still(number, step)
            else:
                self._reporting_errors(self._perform, step)

    def _reporting_errors(self, action: Callable[[Any], None], step: steps.Step) -> None:
        pid = os.getpid()
        try:
            action(step)
        except BaseException as error:
            if os.getpid() != pid:  # a raw fork in the loader is unwinding to exit
                raise
            self._link.emit("error", **describe(error))

    def _load(self) -> None:
        self._link.emit(
            "started",
            main_thread=threading.get_ident(),
            stdlib=os.path.dirname(os.__file__),
            python=platform.python_version(),
        )
        try:
            self._adapter = load_adapter(self._target)
            self._supported = supported_by(self._adapter)
            spec = self._scenario.dataset
            self._probe = PROBES[spec.kind](spec, self._link, self._adapter)
            self._link.emit(
                "loaded",
                supported=self._supported,
                own_adapter=not type(self._adapter).__module__.startswith("loaderguard."),
                contract=asdict(self._adapter.contract),
                frameworks={name: version_of(name) for name in FRAMEWORKS if name in sys.modules},
                not_installed=not_installed(),
            )
        except BaseException as error:
            advice = str(error) if isinstance(error, TargetError) else None
            self._link.emit("load-failed", advice=advice, **describe(error))
            os._exit(2)

    def _look_at_kept_batches(self, let_go: bool) -> None:
        for batch, before in self._kept:
            now = samples.decode(batch, self._scenario.dataset, self._link)
            if now != before:
                self._link.emit("overwritten", before=before, now=now)
                let_go = True
                break
        if let_go:
            self._kept.clear()

    def _mode_hook(self) -> None:
        if os.getpid() == self._pid:
            self._adapter.leave_mode()
            self._link.emit("mode-hook")

    def _perform(self, step: steps.Step) -> None:
        if isinstance(step, steps.IteratorStep):
            self._use_iterator(step)
        elif isinstance(step, steps.Build):
            self.loader = self._build(next(self._builds))
            self._link.emit(
                "built",
                rebuilt_each_epoch=isinstance(self.loader, BuiltForEachEpoch),
                required=self._adapter.required_options(),
                resumable=_has(self.loader, "state_dict") and _has(self.loader, "load_state_dict"),
                closable=_has(self.loader, "close"),
                sets_epoch=_has(self.loader, "set_epoch"),
            )
        elif isinstance(step, steps.DropLoader):
            self.loader = None
        elif isinstance(step, steps.Collect):
            gc.collect()
        elif isinstance(step, steps.Fork):
            self._fork(step)
        elif self.loader is not None:
            self._use_loader(step)

    def _build(self, number: int) -> Any:
        options = self._scenario.options.arguments(self._supported[self._probe.kind], number)
        return build_loader(self._adapter, self._probe, options)

    def _use_loader(self, step: steps.Step) -> None:
        if isinstance(step, steps.Close):
            for each in [self.loader] if _has(self.loader, "close") else self.iterators.values():
                each.close()
        elif isinstance(step, steps.Save):
            self._state = pickle.dumps(self.loader.state_dict())
        elif isinstance(step, steps.Load):
            self.loader.load_state_dict(pickle.loads(self._state))
        elif isinstance(step, steps.SetEpoch):
            if _has(self.loader, "set_epoch"):
                self.loader.set_epoch(step.epoch)
            elif tells_the_dataset(self._scenario, self._supported[self._probe.kind]):
                self._probe.set_epoch(step.epoch)

    def _fork(self, step: steps.Fork) -> None:
        import multiprocessing  # not before it is needed: it registers an exit hook

        child = multiprocessing.get_context("fork").Process(
            target=self._reporting_errors, args=(self._in_child, step)
        )
        child.start()
        child.join()
        if child.exitcode:
            raise ChildProcessError(f"the forked child ended with status {child.exitcode}")

    def _in_child(self, step: steps.Fork) -> None:
        if step.reads:
            self._take(iter(self._build(0)), self._scenario.dataset.length + 1, keep=False)
        gc.collect()

    def _use_iterator(self, step: steps.IteratorStep) -> None:
        """A step whose loader or iterator never came about, after an error, does nothing."""
        if isinstance(step, (steps.Iter, steps.Reset)):
            if self.loader is not None:
                self.iterators[step.iterator] = iter(self.loader)
                self._link.emit("iterating", closable=_has(self.iterators[step.iterator], "close"))
        elif isinstance(step, steps.Break):
            holder = [self.iterators.pop(step.iterator, None)]
            if step.cycle:
                holder.append(holder)
        elif step.iterator in self.iterators:
            # More batches than samples is wrong whatever their size, and the epoch may be endless.
            count = (
                step.batches if isinstance(step, steps.Next) else self._scenario.dataset.length + 1
            )
            self._take(self.iterators[step.iterator], count, getattr(step, "keep", False))

    def _take(self, iterator: Any, count: int, keep: bool) -> None:
        for _ in range(count):
            try:
                batch = next(iterator)
            except StopIteration:
                self._link.emit("end-of-epoch")
                return
            ids = samples.decode(batch, self._scenario.dataset, self._link)
            shown = {} if any(ids.values()) else {"shown": repr(batch)[:200]}
            if keep:
                self._kept.append((batch, ids))
            del batch
            self._link.emit("batch", **ids, **shown)

    def _stand_still(self, number: int, step: steps.SupervisorStep) -> None:
        if isinstance(step, steps.Census):
            self._look_at_kept_batches(let_go=self._scenario.leak_check)
            _return_free_memory()
        handled = signal.Signals[step.signal] if isinstance(step, steps.Signal) else None
        previous = None if handled is None else signal.signal(handled, lambda *_: None)
        errors: list[BaseException] = []
        while True:
            try:
                while errors:  # in here, as a handler raises again for each worker that has died
                    self._link.emit("error", **describe(errors[0]))
                    del errors[0]
                self._link.emit("standing")
                self._link.wait_at(step_gate(number))
                break
            except BaseException as error:  # from a signal handler, such as PyTorch's for SIGCHLD
                errors.append(error)
        if handled is not None:
            signal.signal(handled, signal.SIG_DFL if previous is None else previous)

    def _exit(self, number: int, step: steps.Exit) -> None:
        if step.how in ("raise", "SIGINT"):
            _keep_quiet_about(DeliberateError, KeyboardInterrupt)
        if step.how == "raise":
            raise DeliberateError
        if step.how == "sys.exit":
            sys.exit(step.status)
        if step.status < 0:
            (os.killpg if step.how == "SIGINT" else os.kill)(self._pid, -step.status)
            self._link.emit("standing")
            self._link.wait_at(step_gate(number))
            self._link.emit("survived")


def _keep_quiet_about(*own: type[BaseException]) -> None:
    report = sys.excepthook

    def report_others(kind: type[BaseException], *rest: Any) -> None:
        if kind not in own:
            report(kind, *rest)

    sys.excepthook = report_others


def _has(thing: Any, method: str) -> bool:
    return callable(getattr(thing, method, None))


def _return_free_memory() -> None:
    """What the allocator keeps for reuse is no leak."""
    libc = ctypes.CDLL(None)
    if hasattr(libc, "malloc_trim"):
        libc.malloc_trim(0)
