"""Reports what a target imports during the preflight, for the fork server to import once."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
import time
from typing import Any, Iterator

from .. import linux
from ..adapter import Adapter
from ..protocol.events import Imported
from ..protocol.folder import RunFolder
from ..targets import Target
from .loading import load_adapter

THE_TARGET = "<target>"
"""A placeholder for the module of the user's own target, which may be a file."""
_STDLIB = os.path.dirname(os.__file__) + os.sep


def is_in_stdlib(file: str | None) -> bool:
    """Modules that are built in or frozen have no real file."""
    return (
        not file or file.startswith("<") or (file.startswith(_STDLIB) and "-packages" not in file)
    )


def load_and_record(target: Target, folder: RunFolder) -> Adapter:
    recorder = ImportRecorder(folder, target.location[0])
    recorder.start()
    if target.is_built_in:
        return load_adapter(target)
    with recorder.importing(THE_TARGET):
        return load_adapter(target)


class ImportRecorder:
    """Reports each outermost import of the consumer, with those that it makes directly."""

    def __init__(self, folder: RunFolder, target_module: str) -> None:
        self._target_module = target_module
        self._folder = folder
        self._pid = os.getpid()
        self._thread = threading.local()

    def start(self) -> None:
        # Import hooks are told when an import begins, but only this function sees it end.
        # A Python that lacks it reports nothing, and its fork server holds just the frameworks.
        machinery: Any = sys.modules.get("_frozen_importlib")
        find_and_load = getattr(machinery, "_find_and_load", None)

        def recording(name: str, *rest: Any) -> Any:
            assert find_and_load is not None
            if name in sys.modules:
                return find_and_load(name, *rest)
            with self.importing(name):
                return find_and_load(name, *rest)

        if find_and_load is not None:
            machinery._find_and_load = recording

    @contextlib.contextmanager
    def importing(self, name: str) -> Iterator[None]:
        """An import that raises is not reported. Nor is the standard library, which is quick."""
        open_imports: list[list[str]] = vars(self._thread).setdefault("open_imports", [])
        began = 0.0 if open_imports else _unstarved_time()
        open_imports.append([])
        try:
            yield
        finally:
            parts = open_imports.pop()
        if name != THE_TARGET and is_in_stdlib(_file_of(name)):
            return
        if open_imports:
            open_imports[-1].extend(parts if name == self._target_module else [name])
        elif os.getpid() == self._pid:  # A worker may have its reasons to import after the fork.
            self._folder.emit(Imported(name, _unstarved_time() - began, parts))


def _file_of(module: str) -> str | None:
    """Some modules import more whenever they are asked for an attribute."""
    try:
        file: str | None = object.__getattribute__(sys.modules[module], "__dict__")["__file__"]
    except (AttributeError, KeyError):
        return None
    return file


def _unstarved_time() -> float:
    """A busy machine must not make a quick import look slow."""
    return time.monotonic() - linux.seconds_starved()
