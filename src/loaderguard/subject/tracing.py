"""Stops threads at lines of the loader's own code, and records which lines run."""

from __future__ import annotations

import functools
import gc
import inspect
import itertools
import json
import linecache
import os
import sys
import threading
from types import FrameType
from typing import Any, Sequence

from ..adapter import Adapter
from ..protocol.events import LineRan
from ..protocol.folder import RunFolder
from ..protocol.gates import line_gate, step_gate
from ..steps import Delay, Hold, Release, Step

_MOST_LINES = 10_000
"""Each process records no more than this."""
_HARNESS = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))


def code_of(adapter: Adapter) -> list[str]:
    """Path prefixes of the target's code: the folders of its factory and of that one's bases."""
    stdlib, prefixes = os.path.dirname(os.__file__), set()
    factory = inspect.unwrap(getattr(adapter.factory, "func", adapter.factory) or type(adapter))
    for definition in (*getattr(factory, "__mro__", [factory]), type(adapter).factory):
        file = getattr(inspect.getmodule(definition), "__file__", None) or stdlib + os.sep
        folder = os.path.dirname(file)
        if folder not in (stdlib, _HARNESS) and (
            not file.startswith(stdlib) or "-packages" in file
        ):
            prefixes.add(file if folder.endswith("-packages") else folder + os.sep)
    return sorted(prefixes)


def lies_in(own_code: Sequence[str], file: str) -> bool:
    """A virtual environment in the target's folder is not its code."""
    return any(
        file.startswith(prefix) and "-packages" not in file[len(prefix) :] for prefix in own_code
    )


def start(folder: RunFolder, program: Sequence[Step], own_code: list[str], once: bool) -> None:
    """With `once`, a process records only what is new to it: a line, or a switch of threads."""
    delays = [
        (number, step.to_json()) for number, step in enumerate(program) if isinstance(step, Delay)
    ]
    # A release that ends no hold ends the part of a profile in which threads are to be delayed.
    has_an_end = Release() in program and not (once or any(isinstance(s, Hold) for s in program))
    until = folder.gate(step_gate(program.index(Release()))) if has_an_end else None
    if delays or own_code:
        with open(folder.tracing, "w") as file:
            json.dump({"delays": delays, "own_code": own_code, "once": once, "until": until}, file)
        resume(folder)


def resume(folder: RunFolder) -> None:
    """A spawned worker calls this; threads and forked workers inherit the tracing."""
    if os.path.exists(folder.tracing):
        with open(folder.tracing) as file:
            tracer = _Tracer(folder, **json.load(file))
        threading.settrace(tracer.on_call)
        sys.settrace(tracer.on_call)


class _Tracer:
    def __init__(
        self,
        folder: RunFolder,
        delays: list[tuple[int, dict[str, Any]]],
        own_code: list[str],
        once: bool,
        until: str | None,
    ) -> None:
        """Lines are recorded for as long as the gate at the path `until` is closed."""
        self._folder = folder
        self._delays = [(line_gate(number), delay) for number, delay in delays]
        self._own_code, self._once, self._until = own_code, once, until
        self._delayed_functions = {delay["function"] for _, delay in delays}
        self._delayed_files = {delay["file"] for _, delay in delays}
        self._is_own = functools.lru_cache(maxsize=None)(functools.partial(lies_in, own_code))
        self._recorded: set[tuple[object, ...]] = set()
        # The function is kept here, because at exit the module's globals go before the loader.
        self._finalizing = sys.is_finalizing
        self._start_counting()
        os.register_at_fork(after_in_child=self._start_counting)

    def _start_counting(self) -> None:
        self._lines = itertools.count()
        self._last = threading.get_ident(), ""
        self._hits = {gate: itertools.count(1) for gate, _ in self._delays}

    def on_call(self, frame: FrameType, event: str, argument: object) -> Any:
        if self._finalizing():
            return None
        code = frame.f_code
        if self._is_own(code.co_filename):
            return self._on_line
        is_named = code.co_name in self._delayed_functions
        return self._on_line if is_named and _file_of(frame) in self._delayed_files else None

    def _on_line(self, frame: FrameType, event: str, argument: object) -> Any:
        if self._finalizing():
            return None
        if event == "line":
            if self._own_code and (self._until is None or os.path.exists(self._until)):
                self._record(frame)
            for gate, delay in self._delays:
                if _is_at(frame, delay) and self._is_our_turn(gate, delay["hit"]):
                    self._folder.wait_at(gate, report=True)
                    if delay["collects"]:
                        gc.collect()
        if sys.version_info < (3, 11):
            # These versions write back the variables as they were before this call, undoing what
            # other threads did to shared ones meanwhile. Reading them takes a new copy.
            frame.f_locals  # noqa: B018
        return self._on_line

    def _record(self, frame: FrameType) -> None:
        thread, function = threading.get_ident(), frame.f_code.co_name
        (last_thread, last_function), self._last = self._last, (thread, function)
        after = "" if thread == last_thread else last_function
        key = frame.f_code, after or frame.f_lineno
        if not (self._once and key in self._recorded) and next(self._lines) < _MOST_LINES:
            self._recorded.add(key)
            file, line = _file_of(frame), frame.f_lineno
            self._folder.emit(LineRan(thread, file, function, line, after, _source_of(frame)))

    def _is_our_turn(self, gate: str, hit: int) -> bool:
        path = self._folder.gate(gate)
        if not os.path.exists(path) or next(self._hits[gate]) != hit:
            return False
        try:
            os.mkdir(path + "-taken")  # Only one thread, in one process, can make it.
        except FileExistsError:
            return False
        return True


def _is_at(frame: FrameType, delay: dict[str, Any]) -> bool:
    if frame.f_code.co_name != delay["function"] or _file_of(frame) != delay["file"]:
        return False
    if delay["source"]:
        return bool(_source_of(frame) == delay["source"])
    return bool(frame.f_lineno == delay["line"])


def _source_of(frame: FrameType) -> str:
    return linecache.getline(frame.f_code.co_filename, frame.f_lineno).strip()


def _file_of(frame: FrameType) -> str:
    """The path from the root of the import path."""
    depth = str(frame.f_globals.get("__name__")).count(".") + 1
    parts = frame.f_code.co_filename.split(os.sep)
    return "/".join(parts[-depth - (parts[-1] == "__init__.py") :])
