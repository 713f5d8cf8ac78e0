"""Keeps the agent out of the job's way: its errors switch it off, and its frames do not show."""

from __future__ import annotations

import contextlib
import functools
import inspect
import os
import signal
import sys
import traceback
from types import CodeType
from typing import Any, Callable, Optional, TypeVar

from ..protocol.records import ERROR_SUFFIX, FOLDER_VARIABLE

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])
After = Callable[[Any, Optional[BaseException]], Any]
"""It is given the result of a call, or its error."""

FOLDER = os.environ.get(FOLDER_VARIABLE, "")
# `warnings` and PyTorch's compiler skip importlib's frames, and so they skip these.
_WRAPPER_FILE = "<frozen importlib._bootstrap, standing for loaderguard>"
_is_off = False


def _unseen(function: F) -> F:
    if sys.version_info >= (3, 8):
        function.__code__ = _renamed(function.__code__)
    return function


@functools.lru_cache(maxsize=None)
def _renamed(code: CodeType) -> CodeType:
    return code.replace(co_filename=_WRAPPER_FILE)


def _call(function: Callable[..., T], *arguments: Any) -> T:
    return function(*arguments)


def keep_from_the_compiler(disable: Callable[[Any], Any]) -> None:
    """A training loop may itself be compiled, and the compiler would go on into the agent."""
    globals()["_call"] = disable(_call)


@_unseen
def safely(function: Callable[..., T], *arguments: Any) -> T | None:
    if _is_off:
        return None
    try:
        return _call(function, *arguments)
    except Exception as error:
        if _was_raised_by_a_signal_handler(error):
            raise
        _switch_off()
        return None


def _was_raised_by_a_signal_handler(error: Exception) -> bool:
    """A job's handler runs in whatever code the signal interrupts, and its error is the job's."""
    handlers = [signal.getsignal(number) for number in range(1, signal.NSIG)]
    codes = {getattr(getattr(h, "func", h), "__code__", None) for h in handlers}
    return any(frame.f_code in codes for frame, _ in traceback.walk_tb(error.__traceback__))


def _switch_off() -> None:
    global _is_off
    _is_off = True
    # One file serves every process, so that a fault in each epoch's workers cannot fill the disk.
    with contextlib.suppress(Exception), open(f"{FOLDER}/agent{ERROR_SUFFIX}", "xb") as file:
        file.write(traceback.format_exc().encode(errors="backslashreplace"))


def is_wrapped(function: Any) -> bool:
    return getattr(function, "_loaderguard", None) is function


def around(owner: Any, name: str, before: Callable[..., After | None]) -> None:
    """Have `before` called with the positional arguments of each call. What it returns, follows."""
    original = getattr(owner, name)
    if not is_wrapped(original):
        wrapper = functools.update_wrapper(spied_on(original, before), original)
        vars(wrapper)["_loaderguard"] = wrapper
        with contextlib.suppress(ValueError):  # A built-in function has no signature.
            vars(wrapper)["__signature__"] = inspect.signature(original)
        setattr(owner, name, wrapper)


def spied_on(original: Any, before: Callable[..., After | None]) -> Any:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        after = safely(before, *args)
        try:
            result = original(*args, **kwargs)
        except BaseException as error:
            if after is not None:
                safely(after, None, error)
            error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
            raise
        # Only the hook for a loader of unknown design puts something in the result's place.
        replacement = None if after is None else safely(after, result, None)
        return result if replacement is None else replacement

    return _unseen(wrapper)


def append(path: str, data: bytes) -> None:
    """A descriptor that we kept could be closed by the job, and its number given to another."""
    with contextlib.suppress(FileNotFoundError):  # The epoch is no longer kept.
        descriptor = os.open(path, os.O_WRONLY | os.O_APPEND)
        try:
            os.write(descriptor, data)
        finally:
            os.close(descriptor)


def overwrite(path: str, data: bytes) -> None:
    with contextlib.suppress(FileNotFoundError):
        descriptor = os.open(path, os.O_WRONLY)
        try:
            os.write(descriptor, data)
        finally:
            os.close(descriptor)


def create(path: str, data: bytes) -> None:
    """A reader sees the file whole, or not at all."""
    with open(path + ".draft", "wb") as file:
        file.write(data)
    os.replace(path + ".draft", path)


def around_if_there(path: str, before: Callable[..., After | None], module: Any) -> None:
    """A release that lacks the name is left as it is."""
    *owners, name = path.split(".")
    owner = functools.reduce(lambda it, key: getattr(it, key, None), owners, module)
    if hasattr(owner, name):
        around(owner, name, before)
