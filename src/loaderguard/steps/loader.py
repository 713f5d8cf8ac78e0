"""Steps on the loader itself. After a build that raised there is none, and they do nothing."""

from __future__ import annotations

import gc
import pickle
from dataclasses import dataclass, replace

from ..core.fields import between
from .base import Consumer, ConsumerStep, ScriptContext, State, has_method


class Build(ConsumerStep):
    """Every scenario starts with this step, unlisted. A later one makes a new loader."""

    name, text = "build", "build the loader"

    def objection(self, state: State) -> str | None:
        is_held = state.has_loader or state.iterators
        return "the old loader or an iterator is still held" if is_held else None

    def effect(self, state: State) -> State:
        return replace(state, has_loader=True, closed=False, abandoned=False)

    def perform(self, consumer: Consumer) -> None:
        consumer.build()

    def script(self, context: ScriptContext) -> list[str]:
        return [] if context.rebuilt_each_epoch else [f"loader = {context.build}"]


class _LoaderStep(ConsumerStep):
    def objection(self, state: State) -> str | None:
        return None if state.has_loader else "the loader has been dropped"

    def play(self, consumer: Consumer) -> None:
        if consumer.loader is not None:
            super().play(consumer)


class Close(_LoaderStep):
    """`loader.close()`. If only its iterators have that method, each of theirs is called."""

    name, text = "close", "close the loader"
    calls, calls_are_optional, shuts_down = ("close",), True, True

    def effect(self, state: State) -> State:
        return replace(state, closed=True)

    def perform(self, consumer: Consumer) -> None:
        loader = consumer.loader
        for each in [loader] if has_method(loader, "close") else consumer.iterators.values():
            each.close()

    def script(self, context: ScriptContext) -> list[str]:
        return [f"{name}.close()" for name in context.closable]


class DropLoader(_LoaderStep):
    name, text = "drop-loader", "drop the loader"
    shuts_down = True

    def effect(self, state: State) -> State:
        return replace(state, has_loader=False)

    def perform(self, consumer: Consumer) -> None:
        consumer.loader = None

    def script(self, context: ScriptContext) -> list[str]:
        return [] if context.rebuilt_each_epoch else ["loader = None"]


class Collect(ConsumerStep):
    name, text = "collect", "collect garbage"
    shuts_down = True

    def perform(self, consumer: Consumer) -> None:
        gc.collect()

    def script(self, context: ScriptContext) -> list[str]:
        return ["gc.collect()"]


class _ResumeStep(_LoaderStep):
    calls = ("state_dict", "load_state_dict")

    def objection(self, state: State) -> str | None:
        is_open = state.has_loader and not state.closed
        return None if is_open else "the loader has been dropped or closed"

    def effect(self, state: State) -> State:
        return replace(state, saved=True, abandoned=False)


class Save(_ResumeStep):
    """`loader.state_dict()`, kept as a pickle. It describes the latest epoch."""

    name, text = "save", "save the loader's state"

    def objection(self, state: State) -> str | None:
        unclear = "the epoch has no single, live iterator" if state.abandoned else None
        return super().objection(state) or unclear

    def perform(self, consumer: Consumer) -> None:
        consumer.saved_state = pickle.dumps(consumer.loader.state_dict())

    def script(self, context: ScriptContext) -> list[str]:
        return ["state = pickle.dumps(loader.state_dict())"]


class Load(_ResumeStep):
    """`loader.load_state_dict(...)`. The next epoch must be the rest of the saved one."""

    name, text = "load", "load the saved state"

    def objection(self, state: State) -> str | None:
        held = "an iterator is still held" if state.iterators else None
        unsaved = None if state.saved else "no state has been saved"
        return super().objection(state) or held or unsaved

    def perform(self, consumer: Consumer) -> None:
        consumer.loader.load_state_dict(pickle.loads(consumer.saved_state))

    def script(self, context: ScriptContext) -> list[str]:
        return ["loader.load_state_dict(pickle.loads(state))"]


@dataclass(frozen=True)
class SetEpoch(_LoaderStep):
    """`loader.set_epoch(n)`, where the loader has that method."""

    name, text = "set-epoch", "set the epoch to {epoch}"
    calls, calls_are_optional = ("set_epoch",), True
    epoch: int = between(0, 1_000_000, default=1)

    def perform(self, consumer: Consumer) -> None:
        if has_method(consumer.loader, "set_epoch"):
            consumer.loader.set_epoch(self.epoch)
        else:
            consumer.set_epoch_on_dataset(self.epoch)

    def script(self, context: ScriptContext) -> list[str]:
        told = context.has_set_epoch
        return [f"{told}.set_epoch({self.epoch})"] if told else []


@dataclass(frozen=True)
class Fork(ConsumerStep):
    """Start a `multiprocessing` child by fork, as a checkpoint writer would, and wait for it."""

    name, text = "fork", "fork a child that collects garbage and ends"
    starts_epoch = True
    reads: bool = False

    def __str__(self) -> str:
        return "fork a child that reads an epoch from a new loader" if self.reads else self.text

    def perform(self, consumer: Consumer) -> None:
        # The import registers an exit hook, so a scenario without this step must not make it.
        import multiprocessing

        child = multiprocessing.get_context("fork").Process(
            target=consumer.attempt, args=(self._in_child,)
        )
        child.start()
        child.join()
        if child.exitcode:
            raise ChildProcessError(f"the forked child ended with status {child.exitcode}")

    def _in_child(self, consumer: Consumer) -> None:
        if self.reads:
            consumer.read_a_new_loader()
        gc.collect()

    def script(self, context: ScriptContext) -> list[str]:
        read = [f"for batch in {context.first_build}:", "    pass"] * self.reads
        return [
            "def in_the_child():",
            *(f"    {line}" for line in [*(context.each_batch or read), "gc.collect()"]),
            'forked = multiprocessing.get_context("fork").Process(target=in_the_child)',
            "forked.start()",
            "forked.join()",
            "if forked.exitcode:",
            '    sys.exit("BUG: the forked child failed")',
        ]
