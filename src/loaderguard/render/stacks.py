"""Stacks for a reader: alike ones are counted, and those with nothing to show take one line."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..core.stacks import Frame, Owner, Role, Stack

_PID = re.compile(r"(?<=^worker) \d+|(?<=^process) \d+")


def merge_alike(stacks: Sequence[Stack]) -> list[Stack]:
    groups: dict[object, list[Stack]] = {}
    for stack in stacks:
        groups.setdefault((_PID.sub("", stack.thread), tuple(stack.frames)), []).append(stack)
    return [
        first if not others else replace(first, thread=f"{len(others) + 1} x {_without_pid(first)}")
        for first, *others in groups.values()
    ]


def split_idle(stacks: Sequence[Stack]) -> tuple[list[Stack], str | None]:
    """The stacks worth showing, and a line for the threads that run none of the loader's code."""
    shown = [stack for stack in stacks if stack.place or _takes_batches(stack)]
    shown = shown or list(stacks)
    idle = [stack for stack in stacks if stack not in shown]
    names = ", ".join(dict.fromkeys(_without_pid(stack).rpartition(", ")[2] for stack in idle))
    line = f"and {len(idle)} outside the loader's code: {names}" if idle else None
    return merge_alike(shown), line


def in_full(stacks: Sequence[Stack]) -> Iterator[str]:
    """The loader's own frames, innermost first; then, in one line, what the innermost called."""
    shown, idle = split_idle(stacks)
    for stack in shown:
        yield stack.thread
        for frame in stack.frames:
            if frame.owner is Owner.LOADER:
                yield f"  {frame}"
                if frame.source:
                    yield f"      {frame.source}"
        if inside := _inside(stack):
            yield f"  ({inside})"
    if idle:
        yield idle


def in_brief(stacks: Sequence[Stack], most: int) -> Iterator[str]:
    """Only the innermost line of the loader's own code, for the first few stacks."""
    shown, _ = split_idle([stack for stack in stacks if stack.place or not _is_held(stack)])
    for stack in shown[:most]:
        yield f"{stack.thread}: {stack.place or _inside(stack) or 'no Python code is running'}"
        if stack.place and stack.place.source:
            yield f"    {stack.place.source}{'  (held by the scenario)' if _is_held(stack) else ''}"
        if caller := _call_into_a_package(stack):
            yield f"    called from {caller}"
    if rest := shown[most:]:
        yield f"and {len(rest)} more: {'; '.join(map(_without_pid, rest[:3]))}"


def _call_into_a_package(stack: Stack) -> Frame | None:
    """A loader that fails inside a library is fixed at its own line that called it."""
    own = [frame for frame in stack.frames if frame.owner is Owner.LOADER]
    users = [frame for frame in own if not frame.is_in_a_package]
    caller = next(iter(users or [frame for frame in own if frame.package == own[-1].package]), None)
    return None if caller == stack.place else caller


def _takes_batches(stack: Stack) -> bool:
    return stack.is_main and stack.role in (Role.CONSUMER, Role.RANK)


def _without_pid(stack: Stack) -> str:
    return _PID.sub("", stack.thread)


def _is_held(stack: Stack) -> bool:
    return any(
        frame.function == "wait_at" and frame.owner is Owner.HARNESS for frame in _called(stack)
    )


def _called(stack: Stack) -> Sequence[Frame]:
    """The frames that the loader's innermost has called."""
    return stack.frames[: stack.frames.index(stack.place)] if stack.place else stack.frames


def _inside(stack: Stack) -> str | None:
    if _is_held(stack):
        return "waiting at one of the scenario's gates"
    calls = [
        f"{os.path.basename(frame.file)}:{frame.line} {frame.function}"
        for frame in reversed(_called(stack))
        if not frame.function.startswith("_bootstrap")
        and (stack.place or frame.owner is not Owner.HARNESS)
    ]
    return f"inside {' > '.join(calls)}" if calls else None
