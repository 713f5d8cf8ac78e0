"""A scenario is data: loader options, a probe dataset and a list of steps."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Container, Sequence

from .ordering import state_after
from .steps import Build, Census, Collect, Exit, Step, between, one_of


def non_defaults(spec: Any) -> dict[str, Any]:
    values = {each.name: (getattr(spec, each.name), each.default) for each in fields(spec)}
    return {name: value for name, (value, default) in values.items() if value != default}


def spelled(values: dict[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in values.items())


@dataclass(frozen=True)
class Options:
    """Arguments for the loader. A scenario that sets one that a target lacks is unsupported."""

    batch_size: int = between(1, 100_000, default=4)
    num_workers: int = between(0, 64, default=0)
    """For a chunk dataset, the preloaders."""
    prefetch_factor: int | None = between(1, 1000, default=None)
    persistent_workers: bool = False
    shuffle: bool = False
    drop_last: bool = False
    worker_type: str = one_of("default", "thread", "inline")
    """`inline` reads in the consumer's thread where the default would prefetch."""
    multiprocessing_context: str = one_of("default", "fork", "forkserver", "spawn")
    buffer_size: int | None = between(1, 1_000_000, default=None)
    """Samples in a chunk dataset's cache, or in a sharded reader's output queue."""
    world_size: int = between(1, 64, default=1)
    """With more than one, each build is for the next rank, which is passed as `rank`."""

    @property
    def label(self) -> str:
        """Such as `2-persistent-thread`, in characters that pytest's -k accepts."""
        traits = ["persistent"] if self.persistent_workers else []
        traits += (
            each for each in (self.worker_type, self.multiprocessing_context) if each != "default"
        )
        return "-".join([str(self.num_workers or "no"), *(traits or ["workers"])])

    def arguments(self, supported: Container[str] | None = None, build: int = 0) -> dict[str, Any]:
        """For the `build`-th loader of a scenario, from 0."""
        every = {
            "batch_size": self.batch_size,
            "num_workers": self.num_workers,
            **non_defaults(self),
            **({"rank": build % self.world_size} if self.world_size > 1 else {}),
        }
        return {k: v for k, v in every.items() if supported is None or k in supported}


@dataclass(frozen=True)
class Dataset:
    """What the probe dataset is like. Its samples are numbered from 0."""

    length: int = between(0, 1_000_000, default=40)
    kind: str = one_of("map", "iterable", "chunks", "shards")
    structure: str = one_of("default", "dict", "nested", "tuple", "array")
    """`default` is the first of dict, tuple and array that the target can batch."""
    array_bytes: int = between(8, 1 << 26, default=8)
    text_bytes: int = between(0, 1 << 26, default=0)
    piece_size: int = between(1, 1_000_000, default=4)
    """Samples in each chunk or shard."""
    shares: tuple[int, ...] = ()
    """For an iterable: how many samples workers 1, 2 ... get. Worker 0 gets the rest."""
    slow: tuple[int, ...] = ()
    slow_seconds: float = between(0, 5, default=0.02)
    failing: tuple[int, ...] = ()
    error: str = one_of("plain", "two-arguments", "unpicklable", "StopIteration")
    """The kind of exception that a failing sample raises."""
    exiting: tuple[int, ...] = ()
    """The first worker process to read one of these ends, with status 0."""
    unpicklable: tuple[int, ...] = ()
    """Samples whose text leaf refuses to be pickled."""
    sent_late: tuple[int, ...] = ()
    """Samples that a worker's background thread is still pickling as that worker's exit ends."""
    needs_mode: bool = False
    """Each read runs a transform that fails once the execution mode has been left."""
    draws: bool = False
    """Each read draws from the global random generators, which the program has seeded."""
    epoch_aware: bool = False
    """It has `set_epoch`, and each read says which epoch its copy of the dataset is in."""
    rewinds: bool = False
    """An iterable's iterator starts over when it is asked again after its end."""

    @property
    def unsendable(self) -> tuple[int, ...]:
        """Samples that cannot leave a worker process as they are. Any error will do for them."""
        return self.unpicklable + (self.failing if self.error == "unpicklable" else ())

    def share_of(self, worker: int, num_workers: int) -> range:
        """The samples that one worker's pass over an iterable dataset yields."""
        if not self.shares:
            return range(worker, self.length, max(1, num_workers))
        others = [*self.shares, *[0] * num_workers][: max(0, num_workers - 1)]
        rest = range(self.length)
        if worker == 0:
            return rest[sum(others) :]
        return rest[sum(others[: worker - 1]) : sum(others[:worker])]

    def pieces(self) -> list[range]:
        samples = range(self.length)
        return [samples[i : i + self.piece_size] for i in samples[:: self.piece_size]]


@dataclass(frozen=True)
class Scenario:
    name: str
    steps: Sequence[Step]
    options: Options = field(default_factory=Options)
    dataset: Dataset = field(default_factory=Dataset)
    leak_check: bool = False
    """Play the steps again and again, each time on a new loader, and count what is left."""

    @property
    def program(self) -> list[Step]:
        """The steps as played and numbered: from the build, as step 0, to an ending."""
        body = list(self.steps)
        ending = body.pop() if body and isinstance(body[-1], Exit) else Exit()
        if not self.leak_check:
            return [Build(), *body, ending]
        cycle = [Build(), *body, *state_after(body).letting_go()]
        return [*[*cycle * 3, Collect(), Census()] * 3, ending]

    @property
    def keeps(self) -> bool:
        return any(getattr(step, "keep", False) for step in self.steps)

    def has(self, *kinds: type[Step]) -> bool:
        return any(isinstance(step, kinds) for step in self.steps)

    def across(self, *changes: dict[str, Any]) -> list[Scenario]:
        """One copy for each change of options, named after it."""
        copies = [replace(self.options, **change) for change in changes]
        return [replace(self, name=f"{self.name}[{each.label}]", options=each) for each in copies]

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "options": asdict(self.options),
            "dataset": {
                name: list(value) if isinstance(value, tuple) else value
                for name, value in asdict(self.dataset).items()
            },
            "leak_check": self.leak_check,
            "steps": [step.to_json() for step in self.steps],
        }

    @staticmethod
    def from_json(data: dict[str, Any]) -> Scenario:
        """For data that `to_json` wrote. Nothing is checked."""
        dataset: Any = {
            k: tuple(v) if isinstance(v, list) else v for k, v in data["dataset"].items()
        }
        steps = [Step.from_json(step) for step in data["steps"]]
        options = Options(**data["options"])
        return Scenario(data["name"], steps, options, Dataset(**dataset), data["leak_check"])


def tells_the_dataset(scenario: Scenario, supported: Container[str]) -> bool:
    """Whether a `set_epoch` on the dataset itself must be seen, as each epoch has new workers."""
    has_the_choice = "persistent_workers" in supported
    return (
        scenario.dataset.epoch_aware and has_the_choice and not scenario.options.persistent_workers
    )
