"""Steps on one of the two iterators. If an error kept it from being made, they do nothing."""

from __future__ import annotations

import gc
from dataclasses import dataclass, replace

from ..core.fields import between
from .base import Consumer, ConsumerStep, ScriptContext, State

_CLOSED = "the loader is closed"


def variable_of(iterator: int) -> str:
    """What a script calls it."""
    return "second" if iterator else "iterator"


class IteratorStep(ConsumerStep):
    iterator: int

    def objection(self, state: State) -> str | None:
        return None if self.iterator in state.iterators else "there is no such iterator"

    def __str__(self) -> str:
        return self._described() + (" (second iterator)" if self.iterator else "")

    def _described(self) -> str:
        return super().__str__()


@dataclass(frozen=True)
class _Start(IteratorStep):
    starts_epoch = True
    iterator: int = between(0, 1, default=0)

    def objection(self, state: State) -> str | None:
        if state.is_of_second(self.iterator):
            is_open = state.second == "open"
            return self._objection_to_iterator(state) if is_open else f"it is {state.second}"
        if not state.has_loader:
            return "the loader has been dropped"
        return _CLOSED if state.closed else self._objection_to_iterator(state)

    def _objection_to_iterator(self, state: State) -> str | None:
        return super().objection(state)

    def effect(self, state: State) -> State:
        iterators = state.iterators | {self.iterator}
        return replace(state, iterators=iterators, abandoned=iterators != {0})

    def perform(self, consumer: Consumer) -> None:
        consumer.start_epoch(self.iterator)

    def script(self, context: ScriptContext) -> list[str]:
        is_second = context.state.is_of_second(self.iterator)
        name, build = ("other", context.build_second) if is_second else ("loader", context.build)
        loader = build if context.rebuilt_each_epoch else name
        reset = [f"{name}.reset()"] if context.resets else []
        iterator = loader if context.is_its_own_iterator else f"iter({loader})"
        return [*reset, f"{variable_of(self.iterator)} = {iterator}"]


class Iter(_Start):
    name, text = "iter", "start an epoch"

    def _objection_to_iterator(self, state: State) -> str | None:
        exists = self.iterator in state.iterators
        return "that iterator exists; reset or break first" if exists else None


class Reset(_Start):
    """`it = iter(loader)` again. The old iterator lives until the new one exists."""

    name, text = "reset", "start a new epoch over the old iterator"


class _Take(IteratorStep):
    keep: bool
    """The consumer holds on to the batches, and looks at them again after each later step."""

    def objection(self, state: State) -> str | None:
        is_closed = state.second == "closed" if state.is_of_second(self.iterator) else state.closed
        return _CLOSED if is_closed else super().objection(state)

    def _take(self, consumer: Consumer, batches: int | None) -> None:
        if self.iterator in consumer.iterators:
            consumer.take(consumer.iterators[self.iterator], batches, self.keep)

    def _described(self) -> str:
        text = super()._described().replace("take 1 batches", "take a batch")
        return text + (", keeping what it gives" if self.keep else "")

    def _loop(self, context: ScriptContext, batches: int | None) -> list[str]:
        iterator = variable_of(self.iterator)
        body = context.each_batch or (["kept.append(batch)"] if self.keep else [])
        if batches == 1 and not body:
            return [f"next({iterator}, None)"]
        source = (
            iterator if context.is_plain_iterator else f"map(next, itertools.repeat({iterator}))"
        )
        if batches is not None:
            source = f"itertools.islice({source}, {batches})"
        return [f"for batch in {source}:", *(f"    {line}" for line in body or ["pass"])]


@dataclass(frozen=True)
class Next(_Take):
    name, text = "next", "take {batches} batches"
    batches: int = between(1, 100_000, default=1)
    iterator: int = between(0, 1, default=0)
    keep: bool = False

    def perform(self, consumer: Consumer) -> None:
        self._take(consumer, self.batches)

    def script(self, context: ScriptContext) -> list[str]:
        return self._loop(context, self.batches)


class Interrupt(Next):
    """Take up to so many batches, and interrupt the first wait for one.

    The supervisor sends Ctrl-C once the consumer waits for a held read. The wait of an asynchronous
    loader is cancelled instead. The iterator may end there, but if it goes on it owes every sample.
    """

    name, text = "interrupt", "take batches until one has to wait, and interrupt that wait"

    def perform(self, consumer: Consumer) -> None:
        if self.iterator in consumer.iterators:
            consumer.take_until_interrupted(consumer.iterators[self.iterator], self.batches)

    def script(self, context: ScriptContext) -> list[str]:
        seconds = context.fill_seconds / 2
        loop = (f"    {line}" for line in self._loop(context, self.batches))
        if context.is_asynchronous:
            return [
                "task = asyncio.current_task()",
                f"asyncio.get_running_loop().call_later({seconds:g}, task.cancel)",
                "with contextlib.suppress(asyncio.CancelledError):",
                *loop,
                f"    time.sleep({2 * seconds:g})",
            ]
        return [
            f"threading.Timer({seconds:g}, os.kill, [os.getpid(), signal.SIGINT]).start()",
            "with contextlib.suppress(KeyboardInterrupt):",
            *loop,
            f"    time.sleep({2 * seconds:g})",
        ]


class TimeOut(Next):
    """Take up to so many batches. A held read stays held until `timeout` is long past.

    Any error will do for the timeout. The iterator may end there, as after an interrupt.
    """

    name, text = "time-out", "take batches until one has to wait past the timeout"


@dataclass(frozen=True)
class Finish(_Take):
    name, text = "finish", "finish the epoch"
    iterator: int = between(0, 1, default=0)
    keep: bool = False

    def perform(self, consumer: Consumer) -> None:
        self._take(consumer, None)

    def script(self, context: ScriptContext) -> list[str]:
        return self._loop(context, context.most_batches)


@dataclass(frozen=True)
class Break(IteratorStep):
    name, text = "break", "break, dropping the iterator"
    shuts_down = True
    iterator: int = between(0, 1, default=0)
    cycle: bool = False
    """The iterator is left in a reference cycle, as a kept exception leaves it."""

    def __str__(self) -> str:
        return super().__str__() + (" into a reference cycle" if self.cycle else "")

    def effect(self, state: State) -> State:
        return replace(state, iterators=state.iterators - {self.iterator}, abandoned=True)

    def perform(self, consumer: Consumer) -> None:
        holder = [consumer.iterators.pop(self.iterator, None)]
        if self.cycle:
            gc.disable()  # The scenario says when the cycle is collected.
            holder.append(holder)

    def script(self, context: ScriptContext) -> list[str]:
        name = variable_of(self.iterator)
        cycle = ["gc.disable()", f"cycle = [{name}]", "cycle.append(cycle)", "del cycle"]
        return [*cycle * self.cycle, f"{name} = None  # break"]
