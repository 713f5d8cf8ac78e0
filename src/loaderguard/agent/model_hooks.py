"""Follows what the job does between batches: updates of the model, checkpoints and replicas."""

from __future__ import annotations

import functools
from typing import Any

from . import frameworks
from .consumer import CONSUMER
from .safety import After, around, around_if_there, is_wrapped, safely

_backwards: list[tuple[Any, str, Any]] = []


def note_update(*_: Any) -> None:
    CONSUMER.note_update()


def _stepping(*_: Any) -> None:
    if not frameworks.is_being_compiled():
        safely(_note_step)


def _note_step() -> None:
    _stop_following_backward()
    note_update()


def follow_optimizer(name: str, module: Any) -> None:
    add_hook = [*filter(None, [getattr(module, frameworks.STEP_HOOK, None)])]

    def building(optimizer: Any, *_: Any) -> After:
        if add_hook:
            add_hook.pop()(_stepping)
        return lambda _, error: None if error else CONSUMER.note_optimizer(optimizer)

    around_if_there(f"{name}.__init__", building, module)


def follow_backward(path: str, module: Any) -> None:
    """A backward pass stands for an update, until an optimizer has told us of a step."""
    *owners, name = path.split(".")
    owner = functools.reduce(getattr, owners, module)
    _backwards.append((owner, name, getattr(owner, name)))
    around(owner, name, note_update)


def _stop_following_backward() -> None:
    while _backwards:
        owner, name, original = _backwards.pop()
        if is_wrapped(getattr(owner, name)):
            setattr(owner, name, original)


def replicating(model: Any, *_: Any) -> After:
    def after(_: Any, error: BaseException | None) -> None:
        if error is None:
            CONSUMER.process.group = frameworks.lowest_rank_of(model)
            CONSUMER.write()

    return after


def flagging(field: str, *_: Any) -> None:
    if not getattr(CONSUMER.process, field):
        setattr(CONSUMER.process, field, True)
        CONSUMER.write()


def saving(*_: Any) -> After:
    return lambda _, error: None if error else CONSUMER.note_save()
