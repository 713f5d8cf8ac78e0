"""Short runs that find out what a target can do. Nothing in them is blamed on it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from .. import steps
from ..datasets import dataset_kinds
from ..judge import history as seen
from ..judge.capabilities import Capabilities
from ..judge.history import History
from ..protocol import events
from ..scenario import Dataset, Options, Scenario
from .executor import Executor
from .supervisor import Mode

FIRST_BATCH = (steps.Iter(), steps.Next())
_EPOCH = (steps.Iter(), steps.Finish())
_OTHER_VALUES: dict[str, Any] = {
    "prefetch_factor": 3,
    "persistent_workers": True,
    "shuffle": True,
    "drop_last": True,
    "multiprocessing_context": "fork",
}


class CapabilityChecks:
    def __init__(self, executor: Executor, capabilities: Capabilities) -> None:
        self.capabilities = capabilities
        """What has been learned so far. Each check runs with what the earlier ones found."""
        self.histories: list[History] = []
        self._executor = executor

    @property
    def kind(self) -> str:
        return next(iter(self.capabilities.supported))

    def learn(self, **facts: Any) -> None:
        self.capabilities = replace(self.capabilities, **facts)

    def worker_counts(self, kind: str) -> list[int]:
        capabilities = self.capabilities
        if "num_workers" not in capabilities.supported[kind]:
            return [0]
        if pinned := capabilities.pins.get("num_workers"):
            return pinned
        pins_need_some = capabilities.with_pins(Options()).needs_workers
        needs_some = dataset_kinds()[kind].needs_workers or pins_need_some
        refusals = {
            0: needs_some or capabilities.refuses_no_workers,
            2: capabilities.refuses_workers,
        }
        return [count for count, refused in refusals.items() if not refused]

    def _fewest_that_work(self) -> int:
        """A number of workers at which the loader fails would teach nothing about its epochs."""
        counts = self.worker_counts(self.kind)
        delivered = (history for history in self.histories if history.has(events.Batch))
        working = {history.scenario.options.num_workers for history in delivered}
        return next((count for count in counts if count in working), counts[0])

    def run(
        self,
        listed: Sequence[steps.Step],
        workers: int,
        dataset: Dataset | None = None,
        own_options: dict[str, str] | None = None,
        **options: Any,
    ) -> History:
        capabilities = self.capabilities
        chosen = capabilities.with_pins(Options(num_workers=workers, **options))
        scenario = Scenario(
            "preflight",
            listed,
            chosen,
            dataset or Dataset(400, self.kind),
            False,
            False,
            own_options or {},
        )
        history = self._executor.run(
            capabilities.fitted(scenario), capabilities, Mode.STOP_BEFORE_EXIT
        )
        self.histories.append(history)
        return history

    def find_resets(self) -> None:
        """A loader is given `reset()` only if a new `iter()` does not start an epoch without."""
        known = self.capabilities
        if "reset" not in known.methods or known.resets != "never" or known.contract.endless:
            return
        listed = [*_EPOCH, steps.Break(), *FIRST_BATCH]
        for resets in ("later", "never"):
            history = self.run(listed, self._fewest_that_work(), Dataset(8, self.kind))
            if any(batch.step == len(listed) for batch in history.all(events.Batch)):
                return
            self.learn(resets=resets)

    def find_one_shot(self, built: events.Built) -> None:
        """Python's iterators stay exhausted. One that tries to rewind, and fails, has a bug."""
        known = self.capabilities
        if not built.cannot_rewind or known.resets != "never" or known.contract.endless:
            return
        listed = [*_EPOCH, steps.Break(), *FIRST_BATCH]
        history = self.run(listed, self._fewest_that_work(), Dataset(8, self.kind))
        has_ended = history.has(events.EndOfEpoch)
        if has_ended and all(batch.step != len(listed) for batch in history.all(events.Batch)):
            methods = [name for name in known.methods if name in ("__iter__", "__getitem__")]
            self.learn(resets="anew", rebuilt_each_epoch=True, methods=methods)

    def find_splitter(self) -> None:
        """Who shares out an iterable dataset among the workers: itself, the loader, or nobody."""
        workers = max(self.worker_counts("iterable"), default=0)
        if workers < 2:
            return
        dataset = Dataset(48, "iterable")
        history = self.run(_EPOCH, workers, dataset)
        was_told = any(read.workers > 1 for read in history.all(events.Read))
        if was_told and not _has_part_of(dataset, history):
            return
        if was_told:
            history = self.run(_EPOCH, workers, replace(dataset, splits=False))
            if sorted(_delivered(history)) != list(range(dataset.length)):
                return
        first_reads = [read for read in history.all(events.Read) if read.sample == 0]
        has_copies = len({(read.pid, read.thread) for read in first_reads}) > 1
        self.learn(splitter="loader" if has_copies else "nobody")

    def try_other_kinds(self) -> None:
        for kind in list(self.capabilities.supported)[1:]:
            runs = (self.run(FIRST_BATCH, n, Dataset(400, kind)) for n in self.worker_counts(kind))
            errors = []
            for history in runs:
                if (error := history.first(events.Raised)) is None:
                    break
                errors.append(error)
            else:
                supported = self.capabilities.supported
                self.learn(
                    supported={other: supported[other] for other in supported if other != kind}
                )
                self._lacks(kind, errors)

    def try_options(self) -> None:
        """All are tried in one build, and one by one only if that raises."""
        takes, workers = self.capabilities.supported[self.kind], max(self.worker_counts(self.kind))
        values = {
            name: value
            for name, value in _OTHER_VALUES.items()
            if name in takes
            and name not in self.capabilities.pins
            and (workers or not Options(**{name: value}).needs_workers)
        }
        if not values or not self.run([], workers, **values).has(events.Raised):
            return
        for name, value in values.items():
            error = self.run([], workers, **{name: value}).first(events.Raised)
            said = error.message if error else ""
            if error and (name in said or error.type == "NotImplementedError"):
                supported = {
                    kind: [other for other in names if other != name]
                    for kind, names in self.capabilities.supported.items()
                }
                self.learn(supported=supported)
                self._lacks(name, [error])

    def try_saving(self) -> None:
        if not self.capabilities.resumable or not dataset_kinds()[self.kind].has_an_order:
            return
        listed, errors = [*FIRST_BATCH, steps.Save()], []
        for workers in self.worker_counts(self.kind):
            error = self.run(listed, workers).first(events.Raised)
            if error is None or error.step != len(listed):
                return
            errors.append(error)
        methods = self.capabilities.methods
        self.learn(methods=[method for method in methods if method not in steps.Save.calls])
        self._lacks("state_dict", errors)

    def _lacks(self, feature: str, errors: Sequence[events.Raised]) -> None:
        said = errors[0].message.partition("\n")[0][:200] if errors else "it needs workers"
        self.learn(lacks={**self.capabilities.lacks, feature: said})


def is_usable(history: History) -> bool:
    """An epoch that ends too soon, or a loader that misbehaves, is for the regressions to judge."""
    if batch := history.first(events.Batch):
        return batch.shown is None
    return history.has(events.EndOfEpoch) or misbehaved(history)


def is_stuck(history: History) -> bool:
    """Whether the loader was built, and then neither gave its first batch nor raised."""
    hangs = history.has(seen.Deadlocked, seen.PassedDeadline, seen.KeptReading)
    return hangs and history.has(events.Built) and not history.has(events.Batch, events.Raised)


def misbehaved(history: History) -> bool:
    crashed = (history.status or 0) < 0 and not history.has(events.Raised)
    return crashed or history.has(
        events.DescriptorsClosed, seen.PassedOutputLimit, seen.PassedMemoryLimit
    )


def _delivered(history: History) -> list[int]:
    return [sample for batch in history.all(events.Batch) for sample in batch.samples]


def _has_part_of(dataset: Dataset, history: History) -> bool:
    """A loader that splits the stream itself leaves out much of one that has been split."""
    return history.has(events.EndOfEpoch) and len(_delivered(history)) < dataset.length
