"""Tells from a thread's source whether its loop only waits, or may be doing work.

A loop that sleeps or spins looks the same from outside in both cases. Whatever is not plainly a
wait counts as work, so a hang may be missed here, but none is made up.
"""

import ast
import linecache
from collections.abc import Iterator

from ..core.stacks import Frame

_ASKS = {
    *("sleep", "wait", "len", "empty", "full", "qsize", "get", "get_nowait", "poll", "ready"),
    *("is_set", "is_alive", "is_completed", "done", "locked", "acquire", "any", "all"),
    *("exists", "isfile", "isdir", "is_file", "is_dir", "join"),
}
_HANDS_ON = {"put", "put_nowait", "append", "send", "set", "notify", "notify_all"}
_CHANGES = (ast.AugAssign, ast.Yield, ast.YieldFrom)


def is_polling(frame: Frame) -> bool:
    """Whether the frame is in a `while` loop that does nothing but ask, and ask again."""
    loop = _innermost_loop(frame)
    return isinstance(loop, ast.While) and _only_asks(loop)


def is_a_chore(frame: Frame) -> bool:
    """Whether it is in a loop without end that hands nothing on, such as one that logs."""
    loop = _innermost_loop(frame)
    if not isinstance(loop, ast.While) or _HANDS_ON & set(_calls_in(loop)):
        return False
    return not isinstance(loop.test, ast.Compare) and _only_asks(loop.test)


def _only_asks(node: ast.AST) -> bool:
    changes = any(isinstance(each, _CHANGES) for each in ast.walk(node))
    computes = any(
        isinstance(each, ast.Assign) and not isinstance(each.value, ast.Call)
        for each in ast.walk(node)
    )
    calls = set(_calls_in(node))
    # A `for` may ask each of several children, but one that only sleeps is taking steps.
    steps = calls <= {"sleep"} and any(isinstance(each, ast.For) for each in ast.walk(node))
    return not (changes or computes or steps) and calls <= _ASKS


def _calls_in(node: ast.AST) -> Iterator[str]:
    for each in ast.walk(node):
        if isinstance(each, ast.Call):
            yield getattr(each.func, "attr", None) or getattr(each.func, "id", "")


def _innermost_loop(frame: Frame) -> ast.AST | None:
    try:
        tree = ast.parse("".join(linecache.getlines(frame.file)))
    except (SyntaxError, ValueError):
        return None
    around = [
        each
        for each in ast.walk(tree)
        if isinstance(each, ast.While | ast.For | ast.FunctionDef | ast.AsyncFunctionDef)
        and each.lineno <= frame.line <= (each.end_lineno or 0)
    ]
    return max(around, key=lambda each: each.lineno, default=None)
