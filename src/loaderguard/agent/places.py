"""The lines of the user's own code that a report points to."""

from __future__ import annotations

import inspect
import linecache
import os
import sys
from typing import Any

from ..core.stacks import Frame
from .reach import is_ours, is_the_users

_MOST_FRAMES = 8


def frame_at(code: Any, line: int) -> Frame:
    source = linecache.getline(code.co_filename, line).strip()[:200]
    is_a_file = not code.co_filename.startswith("<")
    file = os.path.abspath(code.co_filename) if is_a_file else code.co_filename
    return Frame(file, line, code.co_name, source)


def definition_of(function: Any) -> Frame | None:
    code = getattr(inspect.unwrap(function), "__code__", None)
    return None if code is None else frame_at(code, code.co_firstlineno)


def callers() -> tuple[list[Frame], bool]:
    """The user's frames on this stack, innermost first, and whether one made the call itself.

    A job that is installed as a package has none, and then its outermost frames stand in.
    """
    stack = []
    frame: Any = sys._getframe(1)
    while frame is not None:
        file = frame.f_code.co_filename
        if is_the_users(file) or ("-packages/" in file and not is_ours(file)):
            stack.append((frame.f_code, frame.f_lineno))
        frame = frame.f_back
    own = [place for place in stack if is_the_users(place[0].co_filename)]
    chosen = own[:_MOST_FRAMES] if own else stack[:_MOST_FRAMES]
    return [frame_at(*place) for place in chosen], chosen[:1] == stack[:1]
