"""A step that is no part of any check. It finds out what a script and a report need to know."""

from __future__ import annotations

import json
import os
import sys
import threading
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from .base import Consumer, ConsumerStep, ScriptContext, has_method

ANSWER = "loaderguard has inspected: "
"""The step prints this, and then JSON."""
_MAX_DEPTH = 12
_MOST_PARTS = 64


@dataclass(frozen=True)
class Inspect(ConsumerStep):
    name, text = "inspect", "build another loader, and look at its first batch"
    is_internal = True
    classes: str = ""
    """Dotted names, with spaces between them. The answer has those of which one was used."""

    def perform(self, consumer: Consumer) -> None:
        used: set[type] = set()

        def note_class(frame: Any, event: str, argument: Any) -> None:
            if frame.f_code.co_name in ("__init__", "__iter__"):
                used.add(type(frame.f_locals.get("self")))

        threading.settrace(note_class)
        sys.settrace(note_class)
        try:
            consumer.build()
            consumer.start_epoch(0)
            iterator = consumer.iterators[0]
            batch = next(iterator)
        finally:
            sys.settrace(None)
        known = {name: imported(name) for name in self.classes.split()}
        ancestors = [base for cls in list(used) for base in cls.__mro__]
        bases = [name for name, base in known.items() if base in ancestors]
        answer = {
            "classes": sorted(bases, key=lambda name: -len(known[name].__mro__)),
            "producer": _producer(iterator),
            "leaves": list(_leaves(batch, [])),
            "is_plain_iterator": has_method(iterator, "__iter__")
            and iterator is not consumer.loader,
        }
        print(f"\n{ANSWER}{json.dumps(answer)}", file=sys.__stderr__, flush=True)

    def script(self, context: ScriptContext) -> list[str]:
        return []


def imported(name: str) -> Any:
    """What a dotted name stands for. It is None unless that has been imported already."""
    module, _, attribute = name.rpartition(".")
    top, *parts = module.split(".")
    found = sys.modules.get(top)
    for part in [*parts, attribute]:
        found = getattr(found, "__dict__", {}).get(part)
    return found


def _producer(iterator: Any) -> str | None:
    """Where a generator has just yielded, or else where the iterator's `__next__` is."""
    frame = getattr(iterator, "gi_frame", None)
    while getattr(getattr(iterator, "gi_yieldfrom", None), "gi_frame", None):
        iterator = iterator.gi_yieldfrom
        frame = iterator.gi_frame
    code = frame.f_code if frame else getattr(type(iterator).__next__, "__code__", None)
    if code is None or type(iterator).__module__.startswith("loaderguard.subject"):
        return None
    line = frame.f_lineno if frame else code.co_firstlineno
    return f"{os.path.basename(code.co_filename)}:{line} in {code.co_name}"


def _leaves(value: Any, path: list[str]) -> Iterator[tuple[list[str], str | float]]:
    """Each number and text in a batch, with the indexing that leads to it."""
    if isinstance(value, (str, bytes)):
        yield path, value[:40] if isinstance(value, str) else value[:40].decode("latin-1")
    elif isinstance(value, (int, float)):
        yield path, value if abs(value) < 1e15 else 0
    elif len(path) < _MAX_DEPTH and not callable(value):
        if hasattr(value, "tolist"):
            yield from _leaves(value.tolist(), path)
        else:
            for accessor, part in _parts(value)[:_MOST_PARTS]:
                yield from _leaves(part, [*path, accessor])


def _parts(value: Any) -> list[tuple[str, Any]]:
    if isinstance(value, Mapping):
        return [(f"[{key!a}]", value[key]) for key in value if type(key) in (str, int)]
    if isinstance(value, (list, tuple, deque)):
        return [(f"[{at}]", part) for at, part in enumerate(value)]
    names = [*getattr(value, "__dict__", ()), *getattr(type(value), "__slots__", ())]
    return [(f".{name}", getattr(value, name, None)) for name in names if name.isidentifier()]
