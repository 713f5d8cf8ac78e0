"""Builds a target's loaders and starts their epochs, whatever shape they have."""

from __future__ import annotations

import inspect
from typing import TYPE_CHECKING, Any, Callable

from ..adapter import Adapter, BuiltForEachEpoch, build_loader
from ..protocol.folder import RunFolder
from ..steps.base import has_method

if TYPE_CHECKING:
    from .asynchronous import EventLoop


class Driver:
    def __init__(
        self, adapter: Adapter, folder: RunFolder, resets: str, reset: str = "reset"
    ) -> None:
        """`resets` is as the capabilities have it, and `reset` the name of that method."""
        self._adapter = adapter
        self._folder = folder
        self._resets, self._reset = resets, reset
        self._has_started = {False: False, True: False}
        """For the first loader, and for the second."""
        self._loops: list[EventLoop] = []

    @property
    def loop(self) -> EventLoop | None:
        """There is none until the target has turned out to be asynchronous."""
        return next((loop for loop in self._loops if loop.is_ours), None)

    def build(self, dataset: Any, options: dict[str, Any], is_second: bool = False) -> Any:
        self._has_started[is_second] = False
        if self.loop is not None or _is_asynchronous(self._adapter.factory):
            return self._in_the_loop(lambda: self._adapter.build(dataset, options))
        try:
            loader = build_loader(self._adapter, dataset, options, self._resets == "anew")
        except RuntimeError as error:
            if "no running event loop" not in str(error):
                raise
        else:
            if not _is_asynchronous(type(loader)):
                return loader
            unused = [loader]
            del loader
            return self._in_the_loop(
                lambda: unused.pop() if unused else self._adapter.build(dataset, options)
            )
        return self._in_the_loop(lambda: self._adapter.build(dataset, options))

    def _in_the_loop(self, build: Callable[[], Any]) -> Any:
        # The import takes time and starts nothing that a plain loader's program would have.
        from .asynchronous import Awaited, EventLoop

        loop = self.loop or EventLoop(self._folder)
        if loop not in self._loops:
            self._loops.append(loop)
        loader = Awaited(loop.call(build), loop)
        if not has_method(loader.inner, "__aiter__"):
            raise TypeError(
                f"the factory gave {type(loader.inner).__name__}, which has no __aiter__"
            )
        if inspect.isasyncgen(loader.inner):
            return BuiltForEachEpoch(loader, lambda: Awaited(loop.call(build), loop))
        return loader

    def start_epoch(self, loader: Any, is_second: bool = False) -> Any:
        is_later, self._has_started[is_second] = self._has_started[is_second], True
        if self._resets == "always" or (self._resets == "later" and is_later):
            getattr(loader, self._reset)()
        is_a_bare_iterator = has_method(loader, "__next__") and not has_method(loader, "__iter__")
        return loader if is_a_bare_iterator else iter(loader)


def cannot_rewind(loader: Any) -> bool:
    """Whether it is an iterator whose `__iter__`, if it has one, touches nothing."""
    code = getattr(getattr(type(loader), "__iter__", None), "__code__", None)
    is_idle = not code.co_names if code else not has_method(loader, "__iter__")
    return has_method(loader, "__next__") and is_idle


def needs_no_argument(loader: Any, method: str) -> bool:
    try:
        inspect.signature(getattr(type(loader), method)).bind(loader)
    except (AttributeError, TypeError, ValueError):
        return False
    return True


def _is_asynchronous(maker: Any) -> bool:
    """A class that has both ways of iterating is driven in the plain one. None is no way."""
    if isinstance(maker, type):
        return has_method(maker, "__aiter__") and not has_method(maker, "__iter__")
    return inspect.isasyncgenfunction(maker) or inspect.iscoroutinefunction(maker)
