"""Builds the user's loader, and reads it as a training loop would."""

from __future__ import annotations

import contextlib
import functools
import gc
import inspect
import itertools
import json
import linecache
import os
import re
import sys
import time
import traceback
from dataclasses import asdict
from typing import Any

from ... import linux
from ...agent.generators import generators_in
from ...agent.places import definition_of
from ...agent.reach import is_the_users, reach
from ...agent.safety import create
from ...core.errors import TargetError
from ...core.stacks import Frame
from ...protocol.experiments import Answer, Experiment, Failure
from ...steps.base import has_method
from ...targets import Target
from .. import loading
from . import provoking, ranks, running_agent
from .building import Builder, plain_loader

_BUILD_SEED = 1_000_003
"""Data that is drawn at the import or the build has to be the same in every run."""
_WAYS_TO_CLOSE = ("close", "shutdown", "stop")
_MOST_ROUNDS = 9
"""A pool that adds a thread at each break has stopped growing by then."""
_SETTLING_SECONDS = 0.3
_FILLING_SECONDS = 0.05
_PRINTED_FRAME = re.compile(r'File "(.*)", line (\d+), in (.*)')


class Driver:
    def __init__(self, experiment: Experiment, rank: int) -> None:
        self._experiment, self._rank = experiment, rank
        self._answer = Answer()
        self._agent = running_agent()
        self._epochs = itertools.count()
        self.loader: Any = None
        self.iterator: Any = None

    def run(self) -> None:
        self._enter("in the import")
        try:
            self._build()
            if self._experiment.breaks:
                self._break_again_and_again()
            else:
                self._read_epochs()
            self._enter("on close")
            for name in [name for name in _WAYS_TO_CLOSE if has_method(self.loader, name)][:1]:
                getattr(self.loader, name)()
        except (Exception, SystemExit) as error:
            self._answer.failure = _failure(error)
            self._enter(self._answer.stage)
            os._exit(1)
        self._answer.is_done = True
        self._enter("at exit")

    def _enter(self, stage: str) -> None:
        self._answer.stage = stage
        path = os.path.join(self._experiment.folder, f"answer-{self._rank}.json")
        create(path, json.dumps(asdict(self._answer), ensure_ascii=False).encode(errors="replace"))

    def _build(self) -> None:
        experiment, answer = self._experiment, self._answer
        target = Target.from_json(experiment.target)
        loading.extend_path(experiment.target)
        sys.argv[:] = target.location[:1]
        store = os.path.join(experiment.folder, "group")
        asked = functools.partial(setattr, answer, "takes_a_rank", True)
        offer = functools.partial(
            ranks.offer_a_group, store, self._rank, experiment.world_size, asked
        )
        self._agent.also_install("torch", lambda torch: offer(torch.distributed))
        for module in ("numpy.random", "torch", "paddle"):
            self._agent.also_install(module, self._seed_for_the_build)
        _seed(_BUILD_SEED)
        seed_this_rank = functools.partial(_seed, self._rank if experiment.seeds_ranks_apart else 0)
        if experiment.plain:
            self.loader = plain_loader(experiment)
        else:
            builder = Builder(experiment, answer, seed_this_rank)
            function = loading.load_function(target)
            answer.defined_at = definition_of(function)
            self._enter("in the build")
            self.loader = builder.build(function, self._rank)
        answer.is_built = True
        seed_this_rank()
        self._agent.take_for_data_parallel()
        if experiment.workers != 0:
            provoking.pause_after_seeks_in_workers()

    def _seed_for_the_build(self, _: Any) -> None:
        """A worker may be the first to import a module, and must keep its own seeds."""
        if not self._answer.is_built:
            _seed(_BUILD_SEED)

    def _read_epochs(self) -> None:
        for number in range(self._experiment.epochs):
            self._enter("in a later epoch" if number else "in the first epoch")
            self._take(self._experiment.batches)
            self._answer.epochs_read += 1
            self._enter("on break")
            self.iterator = None

    def _take(self, most: int) -> None:
        objects = reach({"loader": self.loader}, everything=True).objects
        self._set_epoch(objects)
        if self._experiment.workers != 0:
            provoking.wait_for_a_held_lock(objects)
        del objects
        self.iterator = self._agent.iterate(self.loader)
        deadline = None
        for _ in itertools.islice(self.iterator, most):
            self._agent.note_update()
            deadline = deadline or time.monotonic() + self._experiment.seconds
            if time.monotonic() > deadline:
                return

    def _set_epoch(self, objects: dict[str, Any]) -> None:
        """As a training loop would: tell the outermost objects that can be told."""
        epoch = next(self._epochs)
        told: list[str] = []
        for name, value in objects.items():
            is_inside_one = name.startswith(tuple(told))
            if inspect.isfunction(getattr(type(value), "set_epoch", None)) and not is_inside_one:
                with contextlib.suppress(TypeError):  # It takes other arguments.
                    value.set_epoch(epoch)
                    told.append(f"{name}.")
                    self._answer.set_epoch = sorted({*self._answer.set_epoch, type(value).__name__})

    def _break_again_and_again(self) -> None:
        """There are two breaks in a round, as a growth of one is not counted."""
        counts, deadline = self._answer.counts, time.monotonic() + self._experiment.seconds
        while len(counts) < _MOST_ROUNDS and (time.monotonic() < deadline or not counts):
            for _ in range(2):
                self._enter("after a break" if counts else "in the first epoch")
                self._take(1)
                time.sleep(_FILLING_SECONDS)  # A prefetcher fills its queue, and blocks.
                self._enter("on break")
                self.iterator = None
            gc.collect()
            counts.append(_settled_counts(counts[-1] if counts else None))
            if len(counts) > 1 and not _has_grown(*counts[-2:]):
                return


def _settled_counts(before: dict[str, int] | None) -> dict[str, int]:
    """What a break has told to stop may take a moment to end."""
    deadline, pid = time.monotonic() + _SETTLING_SECONDS, os.getpid()
    while True:
        now = {
            "threads": len(linux.threads(pid)),
            "child processes": len(linux.descendants(pid)),
            "descriptors": linux.own_descriptor_count(),
        }
        if before is None or not _has_grown(before, now) or time.monotonic() > deadline:
            return now
        time.sleep(_FILLING_SECONDS)


def _has_grown(before: dict[str, int], now: dict[str, int]) -> bool:
    return any(now[name] > count for name, count in before.items())


def _seed(seed: int) -> None:
    for generator in generators_in({}).values():
        generator.seed(seed)


def _failure(error: BaseException) -> Failure:
    """A loader quotes its worker's traceback in the error, and that has the user's line."""
    text = "".join(traceback.format_exception(type(error), error, error.__traceback__))
    places = [(file, int(line), name) for file, line, name in _PRINTED_FRAME.findall(text)]
    frames = [
        Frame(file, line, name, linecache.getline(file, line).strip())
        for file, line, name in reversed(places)
        if is_the_users(file)
    ]
    if isinstance(error, TargetError):
        return Failure(str(error), text, frames, is_advice=True)
    last = str(error).strip().rpartition("\n")[2]
    is_named = last.startswith(type(error).__name__)
    return Failure(last if is_named else f"{type(error).__name__}: {last}", text[-4000:], frames)
