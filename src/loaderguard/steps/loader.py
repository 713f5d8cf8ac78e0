"""Steps on the loader itself. After a build that raised there is none, and they do nothing."""

from __future__ import annotations

import contextlib
import gc
import pickle
from dataclasses import dataclass, replace

from ..core.fields import between
from .base import Consumer, ConsumerStep, ScriptContext, State, has_method
from .iterator import variable_of


class Build(ConsumerStep):
    """Every scenario starts with this step, unlisted. A later one makes a new loader."""

    name, text = "build", "build the loader"

    def objection(self, state: State) -> str | None:
        is_held = state.has_loader or state.iterators or state.second in ("open", "closed")
        return "the old loader or an iterator is still held" if is_held else None

    def effect(self, state: State) -> State:
        return replace(state, has_loader=True, closed=False, abandoned=False, second="")

    def perform(self, consumer: Consumer) -> None:
        consumer.build()

    def script(self, context: ScriptContext) -> list[str]:
        return [] if context.rebuilt_each_epoch else [f"loader = {context.build}"]


class _LoaderStep(ConsumerStep):
    def objection(self, state: State) -> str | None:
        return None if state.has_loader else "the loader has been dropped"

    def execute(self, consumer: Consumer) -> None:
        if consumer.loader is not None:
            super().execute(consumer)


def close(consumer: Consumer, *, second: bool) -> None:
    loader = consumer.second_loader if second else consumer.loader
    closables = [loader] if consumer.close_of(loader) else consumer.iterators_of(second=second)
    for method in filter(None, map(consumer.close_of, closables)):
        method()


class Close(_LoaderStep):
    """`loader.close()`. If only its iterators have that method, each of theirs is called."""

    name, text = "close", "close the loader"
    calls, calls_are_optional, shuts_down = ("close",), True, True

    def effect(self, state: State) -> State:
        return replace(state, closed=True)

    def perform(self, consumer: Consumer) -> None:
        close(consumer, second=False)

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


class SetAside(_LoaderStep):
    """What was closed is held to the end, so that only `close()` can have freed anything."""

    name, text = "set-aside", "keep what was closed, for good"

    def objection(self, state: State) -> str | None:
        is_ready = state.has_loader and state.closed and not state.second
        return None if is_ready else "there is no closed loader, or there are two"

    def effect(self, state: State) -> State:
        return replace(state, has_loader=False, iterators=frozenset(), abandoned=True)

    def perform(self, consumer: Consumer) -> None:
        if consumer.close_of(consumer.loader):
            consumer.set_aside.append(consumer.loader)
        consumer.set_aside += consumer.iterators.values()
        consumer.loader, consumer.iterators = None, {}

    def script(self, context: ScriptContext) -> list[str]:
        held = dict.fromkeys([*context.closable, *map(variable_of, context.state.iterators)])
        return [f"kept.append([{', '.join(held)}])", "loader = None"]


class Length(_LoaderStep):
    """With a map-style dataset, each epoch that follows must have that many batches."""

    name, text = "length", "ask for len(loader)"

    def perform(self, consumer: Consumer) -> None:
        with contextlib.suppress(Exception):  # Loaders say in many ways that they have no length.
            consumer.report_length(len(consumer.loader))

    def script(self, context: ScriptContext) -> list[str]:
        return []


class Collect(ConsumerStep):
    name, text = "collect", "collect garbage"
    shuts_down = True

    def perform(self, consumer: Consumer) -> None:
        gc.enable()
        gc.collect()

    def script(self, context: ScriptContext) -> list[str]:
        return ["gc.collect()"]


class _ResumeStep(_LoaderStep):
    calls = ("state_dict", "load_state_dict")

    def objection(self, state: State) -> str | None:
        is_open = state.has_loader and not state.closed and not state.second
        return None if is_open else "the loader has been dropped or closed, or is one of two"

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
class SetDatasetEpoch(ConsumerStep):
    """`dataset.set_epoch(n)`, of which the loader is told nothing."""

    name, text = "set-dataset-epoch", "tell the dataset itself that the epoch is {epoch}"
    epoch: int = between(0, 1_000_000, default=1)

    def perform(self, consumer: Consumer) -> None:
        consumer.dataset.set_epoch(self.epoch)

    def script(self, context: ScriptContext) -> list[str]:
        return [f"dataset.set_epoch({self.epoch})"]
