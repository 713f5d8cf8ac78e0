"""Runs a scenario's steps as the consumer, right through a real interpreter exit."""

from __future__ import annotations

import atexit
import contextlib
import functools
import itertools
import os
import pickle
import platform
import threading
import weakref
from collections import deque
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Callable, Iterator

from .. import linux
from ..adapter import BuiltForEachEpoch
from ..core.errors import TargetError
from ..core.options import CALLBACKS
from ..protocol import events
from ..protocol.folder import FOLDER_VARIABLE, RunFolder
from ..protocol.gates import LAST_HOOK_GATE, step_gate
from ..scenario import Options, Scenario
from ..steps import Build, Exit, ResumeElsewhere, called_methods
from ..steps.base import OTHER_METHOD_NAMES, Consumer, has_method
from ..targets import Target
from . import arrays, features, imports, loading, notices, reaper, samples, tracing, values
from .driver import Driver, cannot_rewind, needs_no_argument
from .elsewhere import Elsewhere
from .endless import Passes
from .examples import evaluate
from .generators import SeededGenerators, seed_all
from .interrupts import reporting_ctrl_c
from .probe import SampleReader
from .raised import describe, despite_handlers, report
from .ranks import run_as_a_rank, run_ranks

if TYPE_CHECKING:
    from .asynchronous import EventLoop

_MOST_KEPT = 24


def register_last_exit_hook() -> None:
    """The last exit hook lets a daemon thread finish a held read before the program ends."""

    def last_hook() -> None:
        if reaper.is_the_parent() and FOLDER_VARIABLE in os.environ:
            folder = RunFolder(os.environ[FOLDER_VARIABLE])
            folder.emit(events.LastHook())
            folder.wait_at(LAST_HOOK_GATE)

    atexit.register(last_hook)


class StepRunner(Consumer):
    def __init__(self, job: dict[str, Any]) -> None:
        self._job = job
        self._folder = RunFolder(job["folder"])
        self._target = Target.from_json(job["target"])
        self._records_lines = job["record_lines"]
        self._records_imports = job["record_imports"]
        self._resets, self._is_endless = job["resets"], job["endless"]
        self._driver: Driver | None = None
        self._pid = os.getpid()
        self.own_code: list[str] = []
        self._start_afresh(Scenario.from_json(job["scenario"]))

    def _start_afresh(self, scenario: Scenario) -> None:
        self._scenario, self._program = scenario, scenario.program
        self._builds = itertools.count()
        self._kept: deque[tuple[Any, events.Batch]] = deque(maxlen=_MOST_KEPT)
        self._step = events.LOADING
        self._has_second = False
        self._old_iterators: list[weakref.ref[Any]] = []
        self._generators: SeededGenerators | None = None
        self._values_are_in_doubt = False
        self.loader = self.second_loader = None
        self.iterators, self.set_aside = {}, []

    def run(self) -> None:
        self._load()
        self.own_code = tracing.code_of(self._adapter)
        traced = self.own_code if self._records_lines else []
        tracing.start(self._folder, self._program, traced, self._records_lines == "new")
        atexit.register(self._mode_hook)
        program, ranks = self._program, self._scenario.ranks
        if self._scenario.has(ResumeElsewhere):
            self._elsewhere = Elsewhere(self._folder, self._resume)
        apart = self._job if self._scenario.separate_ranks else None
        if "rank" in self._job:
            run_as_a_rank(self._job["rank"], self._folder, self._run_rank)
        elif not (ranks and run_ranks(len(ranks), self._folder, self._run_rank, apart)):
            self._run_steps(range(len(program) - 1 if ranks else 0, len(program)))

    def _run_rank(self, rank: int) -> None:
        self._pid, self._builds = os.getpid(), itertools.count(rank)
        if self._scenario.dataset.draws:  # Only the loader is to blame if the ranks draw alike.
            seed_all()
        self._run_steps(self._scenario.ranks[rank])

    def _run_steps(self, numbers: range) -> None:
        try:
            self._run_each(numbers)
        finally:
            if self._loop is not None:
                self._loop.end()

    def _run_each(self, numbers: range) -> None:
        for number in numbers:
            self._step = number
            despite_handlers(self._folder, self._begin_step)
            self._program[number].execute(self)

    def _begin_step(self) -> None:
        self._check_kept_batches(let_go=isinstance(self._program[self._step], (Build, Exit)))
        if not self._folder.has_its_descriptors():
            self._folder.emit(events.DescriptorsClosed())
            os._exit(0)
        self._folder.emit(events.StepBegan(self._step, os.path.getsize(self._folder.output)))

    @property
    def _loop(self) -> EventLoop | None:
        return self._driver.loop if self._driver else None

    @property
    def dataset(self) -> Any:
        return self._probe

    def attempt(self, action: Callable[[Consumer], None]) -> None:
        pid = os.getpid()
        try:
            try:
                action(self)
            finally:
                os.getpid()  # A call lets a handler that is already due raise here, not below.
        except BaseException as error:
            if os.getpid() != pid:  # A child that the loader forked is unwinding to its exit.
                raise
            self._values_are_in_doubt = True
            report(self._folder, error)

    def build(self) -> None:
        self._has_second = False
        self.loader = self._new_loader(next(self._builds))
        names = self._target.overrides.methods
        methods = (*called_methods(), "reset", "aclose", "__iter__", "__getitem__", "__len__")
        other_names = itertools.chain(*OTHER_METHOD_NAMES.values())
        methods += tuple(name for name in other_names if needs_no_argument(self.loader, name))
        self._folder.emit(
            events.Built(
                [name for name in methods if has_method(self.loader, names.get(name, name))],
                rebuilt_each_epoch=isinstance(self.loader, BuiltForEachEpoch),
                required=self._adapter.required_options(),
                is_asynchronous=self._loop is not None,
                cannot_rewind=cannot_rewind(self.loader),
            )
        )

    def close_of(self, thing: Any) -> Callable[[], object] | None:
        name = self._target.overrides.methods["close"]
        return getattr(thing, name) if has_method(thing, name) else None

    def build_second(self) -> None:
        self._has_second, spec = True, self._scenario.dataset
        reader = SampleReader(spec, self._folder, self._adapter, is_second=True)
        self.second_loader = self._new_loader(0, self._scenario.probe(spec, reader))

    def iterators_of(self, *, second: bool) -> list[Any]:
        return [iterator for n, iterator in self.iterators.items() if self._is_second(n) == second]

    def _is_second(self, iterator: int) -> bool:
        return self._has_second and iterator == 1

    def start_epoch(self, iterator: int) -> None:
        is_second = self._is_second(iterator)
        loader = self.second_loader if is_second else self.loader
        if loader is None:
            return
        self.iterators[iterator] = self._start(loader, is_second)
        with contextlib.suppress(TypeError):  # A compiled class may have no weak references.
            self._old_iterators.append(weakref.ref(self.iterators[iterator]))
        self._folder.emit(events.Iterating(bool(self.close_of(self.iterators[iterator]))))

    def take(self, iterator: Any, batches: int | None, keep: bool = False) -> None:
        length = self._scenario.dataset.length
        if batches is None and self._is_endless:
            passes = Passes(self._scenario)
            while not passes.are_enough:
                ids = self._take_one(functools.partial(next, iterator), keep)
                if ids is None:
                    break
                passes.add(ids.samples)
            return
        # An epoch may be endless, and more batches than samples is wrong whatever their size.
        for _ in range(length + 1 if batches is None else batches):
            if self._take_one(functools.partial(next, iterator), keep) is None:
                return

    def _take_one(self, next_batch: Callable[[], Any], keep: bool) -> events.Batch | None:
        try:
            batch = next_batch()
        except StopIteration:
            self._folder.emit(events.EndOfEpoch())
            return None
        ids = samples.decode(batch, self._scenario.dataset, self._folder)
        if keep:
            self._kept.append((batch, ids))
        seen = self._values_in(batch, ids)
        del batch
        if self._is_second(getattr(self._program[self._step], "iterator", 0)):
            ids = samples.from_second(ids, self._scenario.dataset.length)
        self._folder.emit(ids)
        if seen is not None:
            self._values_are_in_doubt |= seen.is_only_rounded
            self._folder.emit(seen)
        return ids

    def _values_in(self, batch: Any, ids: events.Batch) -> events.ValuesSeen | None:
        spec = self._scenario.dataset
        return None if spec.extra == "nothing" else values.seen_in(batch, ids.samples, spec)

    def take_until_interrupted(self, iterator: Any, batches: int) -> None:
        next_batch = iterator.next_unless_it_waits if self._loop else lambda: next(iterator)
        interruption = InterruptedError if self._loop else KeyboardInterrupt
        try:
            with reporting_ctrl_c(self._folder):
                for _ in range(batches):
                    if self._take_one(next_batch, keep=False) is None:
                        return
        except interruption:
            self._folder.emit(events.Interrupted())

    def reuse(self, *, anew: bool) -> None:
        if anew:
            self.iterators.pop(0, None)
        with contextlib.suppress(Exception):
            iterator = self._start(self.loader) if anew else self.iterators.pop(0)
            self._folder.emit(events.Answered(next(iterator, self) is not self))

    def read_a_new_loader(self) -> None:
        self.take(self._start(self._new_loader(0)), None)

    def leave_a_new_loader(self) -> None:
        self.set_aside.append(self._start(self._new_loader(0)))
        for _ in range(2):  # A worker that the exit meets as it starts would make this a race.
            next(self.set_aside[-1], None)

    def resume_elsewhere(self) -> None:
        self._elsewhere.resume(self.saved_state)

    def _resume(self, state: bytes) -> None:
        def read(_: Consumer) -> None:
            self.loader = self._new_loader(0)
            self.loader.load_state_dict(pickle.loads(state))
            self.take(self._start(self.loader), None)

        self.attempt(read)

    def examine_kept_batches(self) -> None:
        batches = [batch for batch, _ in self._kept]
        for seen in arrays.views_in(batches):
            self._folder.emit(seen)
        if self._scenario.dataset.attached != "views":  # An expanded numpy array is read-only.
            read_only = arrays.count_read_only(batches)
            differs = bool(read_only) and self._is_writable_without_workers()
            self._folder.emit(events.ArraysSeen(len(arrays.arrays_in(batches)), read_only, differs))

    def _is_writable_without_workers(self) -> bool:
        try:
            (batch,) = self._batches_without_workers(1)
        except Exception:  # A loader may refuse to run with no workers.
            return False
        return bool(arrays.arrays_in(batch)) and not arrays.count_read_only(batch)

    def _batches_without_workers(self, most: int) -> Iterator[Any]:
        assert self._driver is not None
        alone = replace(self._scenario, options=Options(self._scenario.options.batch_size))
        options = self._target.overrides.keywords(alone, self._supported)
        loader = self._driver.build(self._probe, options, is_second=True)
        yield from map(next, itertools.repeat(self._start(loader, is_second=True), most))

    def read_without_workers(self) -> None:
        spec = self._scenario.dataset
        if self._values_are_in_doubt:
            with contextlib.suppress(Exception):  # It refuses the values too, or wants workers.
                seen = [
                    self._values_in(batch, samples.decode(batch, spec, self._folder))
                    for batch in self._batches_without_workers(spec.length)
                ]
                is_exact = all(event and not event.changed for event in seen)
                self._folder.emit(events.ReadWithoutWorkers(is_exact))

    def edit_kept_batches(self) -> None:
        self._folder.emit(arrays.edit([batch for batch, _ in self._kept]))
        self._kept.clear()

    def report_crowding(self) -> None:
        self._folder.emit(events.Crowded())

    def edit_kept_batches_in_child(self) -> None:
        self._folder.emit(arrays.edit_in_child([batch for batch, _ in self._kept]))
        self._kept.clear()

    def check_generators(self) -> None:
        if self._generators is None:
            self._generators = SeededGenerators()
        for name in self._generators.reseeded():
            self._folder.emit(events.Reseeded(name))

    def seed_generators(self, seed: int) -> None:
        seed_all(seed)

    def evaluate(self, example: str) -> None:
        self._folder.emit(events.Evaluated(evaluate(example, self._adapter)))

    def report_length(self, batches: int) -> None:
        self._folder.emit(events.LengthGiven(batches))

    def set_epoch_on_dataset(self, epoch: int) -> None:
        if self._scenario.sets_epoch_on_dataset(self._supported[self._probe.kind]):
            self._probe.set_epoch(epoch)

    def report_stopped_start(self) -> None:
        self._folder.emit(events.StartStopped())

    def prepare_for_census(self) -> None:
        self._check_kept_batches(let_go=self._scenario.leak_check)
        tasks = None if self._loop is None else self._loop.count_tasks()
        alive = {id(iterator()) for iterator in self._old_iterators} - {id(None)}
        self._folder.emit(events.ObjectsCounted(len(alive), tasks))
        linux.return_free_memory()  # What the allocator keeps for reuse is no leak.

    def wait_for_supervisor(self) -> None:
        # A signal handler may raise in here. PyTorch's does, once for each worker that has died.
        errors: list[BaseException] = []
        while True:
            try:
                while errors:
                    self._folder.emit(describe(errors[0]))
                    del errors[0]
                if self._loop is not None:
                    return self._loop.run_during(self._wait_at_the_steps_gate)
                return self._wait_at_the_steps_gate()
            except BaseException as error:
                errors.append(error)

    def wait_to_be_killed(self) -> None:
        self._wait_at_the_steps_gate()
        self._folder.emit(events.Survived())

    def _wait_at_the_steps_gate(self) -> None:
        own = [
            thread for thread in threading.enumerate() if type(thread).__name__ != "_DummyThread"
        ]
        self._folder.emit(events.Waiting(len(own)))
        self._folder.wait_at(step_gate(self._step))

    def _load(self) -> None:
        stdlib = os.path.dirname(os.__file__)
        if "rank" not in self._job:
            python = platform.python_version()
            self._folder.emit(events.Started(threading.get_ident(), stdlib, python))
        notices.install(self._folder)
        try:
            self._prepare()
        except BaseException as error:
            advice = str(error) if isinstance(error, TargetError) else None
            self._folder.emit(events.LoadFailed(describe(error), advice))
            os._exit(2)

    def _prepare(self) -> None:
        target = self._target
        if self._records_imports:
            self._adapter = imports.load_and_record(target, self._folder)
        else:
            self._adapter = loading.load_adapter(target)
        self._driver = Driver(
            self._adapter, self._folder, self._resets, target.overrides.methods["reset"]
        )
        self._supported = features.supported_by(self._adapter, target)
        features.check_names(self._adapter, target, self._supported)
        self._make_the_dataset()
        self._folder.emit(features.describe_target(self._adapter, target, self._supported))

    def _make_the_dataset(self) -> None:
        spec = self._scenario.dataset
        self._probe = self._scenario.probe(spec, SampleReader(spec, self._folder, self._adapter))

    def _new_loader(self, number: int, second_probe: Any = None) -> Any:
        assert self._driver is not None
        options = self._target.overrides.keywords(self._scenario, self._supported, number)
        given = self._scenario.options
        if given.custom == "generator":
            options["generator"] = self._adapter.make_generator(given.seed_of(number))
        elif given.seed is not None and features.has_global_seed(self._adapter):
            self._adapter.seed_framework(given.seed_of(number))
        if given.custom in CALLBACKS:
            options[given.custom] = self._probe.callback
        is_second = second_probe is not None
        return self._driver.build(second_probe if is_second else self._probe, options, is_second)

    def _start(self, loader: Any, is_second: bool = False) -> Any:
        assert self._driver is not None
        return self._driver.start_epoch(loader, is_second)

    def _check_kept_batches(self, let_go: bool) -> None:
        for batch, before in self._kept:
            now = samples.decode(batch, self._scenario.dataset, self._folder)
            if (now.arrays, now.texts) != (before.arrays, before.texts):
                self._folder.emit(events.Overwritten(before, now))
                let_go = True
                break
        if let_go:
            self._kept.clear()

    def _mode_hook(self) -> None:
        if os.getpid() == self._pid:
            self._adapter.leave_mode()
            self._folder.emit(events.ModeLeft())
