"""Drives a loader that has `__aiter__` as one task under `asyncio.run` would.

The steps stay plain calls. Each hands its work to that task, and runs the loop until it is done.
"""

from __future__ import annotations

import asyncio
import contextlib
import gc
import inspect
import os
import selectors
import threading
from typing import Any, Callable, Iterator

from ..protocol.folder import CONSUMER_TASK, RunFolder


class EventLoop:
    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._pid = os.getpid()
        self._loop = asyncio.SelectorEventLoop(_Selector(self._write_stacks))
        asyncio.set_event_loop(self._loop)
        self._work: asyncio.Queue[Callable[[], Any]] = asyncio.Queue()
        self._outcomes: list[tuple[Any, BaseException | None]] = []
        self._is_ending = False
        self._stacks = ""
        self._task = self._loop.create_task(self._serve())
        self._task.is_the_consumer = True  # type: ignore[attr-defined]

    @property
    def is_ours(self) -> bool:
        """A forked child has the parent's epoll descriptor, and so needs a loop of its own."""
        return os.getpid() == self._pid

    def call(self, action: Callable[[], Any]) -> Any:
        """Run it in the consumer's task, and await what it returns if that can be awaited."""
        if self._loop.is_running() or self._is_ending or not self.is_ours:
            return action()
        self._work.put_nowait(action)
        while not self._outcomes:
            self._loop.run_forever()
        if self._outcomes[0][1] is None:
            return self._outcomes.pop()[0]
        raise self._outcomes.pop()[1]  # type: ignore[misc]  # A variable would keep it in a cycle.

    async def _serve(self) -> None:
        while not self._is_ending:
            try:
                self._outcomes.append((await _awaited(await self._work.get()), None))
            except GeneratorExit:
                raise
            except BaseException as error:  # A task group may cancel us between two actions.
                if not self._is_ending:
                    self._outcomes.append((None, error))
            if not self._is_ending:
                self._loop.stop()

    def run_during(self, wait: Callable[[], None]) -> None:
        """The loader's tasks go on while the consumer waits, and so that wait needs a thread."""
        done = self._loop.create_future()

        def tell() -> None:
            if not done.done():
                done.set_result(None)

        def wait_and_tell() -> None:
            wait()
            with contextlib.suppress(RuntimeError):  # The program has ended meanwhile.
                self._loop.call_soon_threadsafe(tell)

        thread = threading.Thread(target=wait_and_tell, daemon=True)
        thread.start()
        self.call(lambda: done)
        thread.join()

    async def cancelled_if_it_waits(self, action: Callable[[], Any]) -> Any:
        soon = self._loop.call_soon(self._task.cancel)
        try:
            return await action()
        except asyncio.CancelledError:
            raise InterruptedError from None
        finally:
            soon.cancel()
            getattr(self._task, "uncancel", int)()

    def count_tasks(self) -> int:
        """What was dropped first gets a few turns of the loop in which to close."""
        for _ in range(10):
            self.call(lambda: asyncio.sleep(0))
        return len(asyncio.all_tasks(self._loop))

    def end(self) -> None:
        """Does what `asyncio.run` does when its coroutine has ended."""
        loop, self._is_ending = self._loop, True
        tasks = asyncio.all_tasks(loop)
        for task in tasks:
            task.cancel()
        loop.run_until_complete(asyncio.gather(*tasks, return_exceptions=True))
        for task in tasks:
            if not task.cancelled() and task.exception() is not None:
                message = "unhandled exception during asyncio.run() shutdown"
                loop.call_exception_handler({"message": message, "exception": task.exception()})
        loop.run_until_complete(loop.shutdown_asyncgens())
        if hasattr(loop, "shutdown_default_executor"):
            loop.run_until_complete(loop.shutdown_default_executor())
        loop.close()

    def _write_stacks(self) -> None:
        """faulthandler knows only threads, so tasks' stacks are noted before the loop sleeps."""
        if not self.is_ours:
            return
        text = "".join(
            f"{CONSUMER_TASK if task is self._task else 'task'}\n"
            + "".join(reversed(list(_lines_of(task._coro))))  # type: ignore[attr-defined]
            for task in sorted(asyncio.all_tasks(self._loop), key=id)[:100]
        )
        if text != self._stacks:
            self._stacks = text
            with open(self._folder.tasks, "w", errors="backslashreplace") as file:
                file.write(text)


async def _awaited(action: Callable[[], Any]) -> Any:
    result = action()
    return await result if inspect.isawaitable(result) else result


def _lines_of(waiter: Any) -> Iterator[str]:
    """The frames of a coroutine and of all that it awaits, outermost first."""
    while waiter is not None:
        kind = next(
            (prefix for prefix in ("cr", "ag", "gi") if hasattr(waiter, f"{prefix}_frame")), None
        )
        if kind is None:  # What `__anext__()` returns does not show its generator.
            waiter = next(filter(inspect.isasyncgen, gc.get_referents(waiter)), None)
            continue
        frame = getattr(waiter, f"{kind}_frame")
        if frame is not None:
            code = frame.f_code
            yield f'  File "{code.co_filename}", line {frame.f_lineno} in {code.co_name}\n'
        waiter = getattr(waiter, "gi_yieldfrom" if kind == "gi" else f"{kind}_await")


class _Selector(selectors.DefaultSelector):
    def __init__(self, before_sleep: Callable[[], None]) -> None:
        super().__init__()
        self._before_sleep = before_sleep

    def select(self, timeout: float | None = None) -> Any:
        if timeout is None or timeout > 0:
            self._before_sleep()
        return super().select(timeout)


class Awaited:
    """An asynchronous loader or iterator, with the plain methods that the steps call."""

    def __init__(self, inner: Any, loop: EventLoop) -> None:
        self._held = [inner]
        self._loop = loop

    @property
    def inner(self) -> Any:
        return self._held[0]

    def __iter__(self) -> Awaited:
        return Awaited(self._loop.call(lambda: [self.inner.__aiter__()])[0], self._loop)

    def __next__(self) -> Any:
        return self._next(self.inner.__anext__)

    def next_unless_it_waits(self) -> Any:
        """If it has to wait it is cancelled, as by a timeout, and raises InterruptedError."""
        return self._next(lambda: self._loop.cancelled_if_it_waits(self.inner.__anext__))

    def _next(self, action: Callable[[], Any]) -> Any:
        try:
            return self._loop.call(action)
        except StopAsyncIteration:
            raise StopIteration from None

    def __getattr__(self, name: str) -> Any:
        method = getattr(self.inner, "aclose", None) if name == "close" else None
        method = method or getattr(self.inner, name)
        if not callable(method):
            return method
        return lambda *arguments: self._loop.call(lambda: method(*arguments))

    def __del__(self) -> None:
        self._loop.call(self._held.clear)  # A finaliser may need the running loop.
