"""What every step has, and what it is given to work with."""

from __future__ import annotations

from abc import ABC, ABCMeta, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, ClassVar

STEP_TYPES: dict[str, type[Step]] = {}
OTHER_METHOD_NAMES = {
    "close": ("shutdown", "stop", "terminate", "cleanup", "teardown", "shutdown_workers"),
    "reset": ("restart", "rewind", "reset_state", "new_epoch"),
}
"""The methods that `--rename` can name, and what loaders often call them."""


@dataclass(frozen=True)
class State:
    """What the program holds. It follows from the steps alone, never from a loader."""

    has_loader: bool = True
    closed: bool = False
    iterators: frozenset[int] = frozenset()
    holding: bool = False
    saved: bool = False
    abandoned: bool = False
    """Whether the latest epoch's iterator is gone. Loaders differ on what their state then is."""
    ended: bool = False
    second: str = ""
    """A second loader is open, closed or dropped. From its build on, iterator 1 is that one's."""
    resumed_elsewhere: bool = False

    def is_of_second(self, iterator: int) -> bool:
        return bool(iterator and self.second)

    def objection(self, step: Step) -> str | None:
        return "the program has exited" if self.ended else step.objection(self)

    def after(self, step: Step) -> State:
        return step.effect(self)


class Consumer(ABC):
    """The training program, as a step sees it inside the subject."""

    loader: Any
    """None once it is dropped, or if building it raised."""
    second_loader: Any
    iterators: dict[int, Any]
    set_aside: list[Any]
    saved_state: bytes

    @property
    @abstractmethod
    def dataset(self) -> Any:
        """The program's own copy of the first loader's dataset."""

    @abstractmethod
    def attempt(self, action: Callable[[Consumer], None]) -> None:
        """Run the action. What it raises is recorded, and the scenario goes on."""

    @abstractmethod
    def close_of(self, thing: Any) -> Callable[[], object] | None:
        """The `close` method of a loader or an iterator, under the target's name for it."""

    @abstractmethod
    def build(self) -> None:
        """Replace `loader` with a new one."""

    @abstractmethod
    def build_second(self) -> None:
        """Set `second_loader` to one on another dataset."""

    @abstractmethod
    def start_epoch(self, iterator: int) -> None:
        """Does nothing if the iterator's loader could not be built."""

    @abstractmethod
    def iterators_of(self, *, second: bool) -> list[Any]: ...

    @abstractmethod
    def take(self, iterator: Any, batches: int | None, keep: bool = False) -> None:
        """Record so many batches, or with None the rest of the epoch."""

    @abstractmethod
    def take_until_interrupted(self, iterator: Any, batches: int) -> None: ...

    @abstractmethod
    def reuse(self, *, anew: bool) -> None:
        """Record whether the first iterator, or a new one, answers without an error."""

    @abstractmethod
    def read_a_new_loader(self) -> None:
        """Record an epoch of a loader that is built for the purpose and not kept."""

    @abstractmethod
    def leave_a_new_loader(self) -> None:
        """Take two batches from a loader that is built for the purpose, and hold its iterator."""

    @abstractmethod
    def resume_elsewhere(self) -> None:
        """Record the rest of the saved epoch, in a process that has had no loader before."""

    @abstractmethod
    def examine_kept_batches(self) -> None: ...

    @abstractmethod
    def edit_kept_batches(self) -> None: ...

    @abstractmethod
    def report_crowding(self) -> None: ...

    @abstractmethod
    def edit_kept_batches_in_child(self) -> None: ...

    @abstractmethod
    def read_without_workers(self) -> None: ...

    @abstractmethod
    def check_generators(self) -> None: ...

    @abstractmethod
    def seed_generators(self, seed: int) -> None: ...

    @abstractmethod
    def evaluate(self, example: str) -> None: ...

    @abstractmethod
    def report_length(self, batches: int) -> None: ...

    @abstractmethod
    def set_epoch_on_dataset(self, epoch: int) -> None:
        """Tell the dataset itself, if each epoch's new workers must then see the number."""

    @abstractmethod
    def report_stopped_start(self) -> None: ...

    @abstractmethod
    def prepare_for_census(self) -> None: ...

    @abstractmethod
    def wait_for_supervisor(self) -> None:
        """Block until the supervisor has done its part of the current step."""

    @abstractmethod
    def wait_to_be_killed(self) -> None:
        """Block until a signal has had time to act, and record it if the program is still alive."""


@dataclass(frozen=True)
class ScriptContext:
    """What one step needs to know to write its lines of a stand-alone script."""

    build: str
    """The call that builds the current loader."""
    first_build: str
    rebuilt_each_epoch: bool
    closable: Sequence[str]
    """The variables that have `close()`."""
    has_set_epoch: str | None
    """The variable that is told the epoch's number."""
    fill_seconds: float
    is_plain_iterator: bool
    """Whether a `for` loop over an iterator goes on with its epoch."""
    most_batches: int | None
    """Where to stop an epoch that may be endless."""
    each_batch: Sequence[str]
    """What the script's check does with each `batch` that this step takes."""
    resets: bool = False
    """Whether an epoch that this step starts begins with `reset()`."""
    is_its_own_iterator: bool = False
    """Whether the loader has `__next__` and no `__iter__`."""
    is_asynchronous: bool = False
    build_second: str = ""
    state: State = State()
    """What the program holds before the step."""
    native_call: str = ""
    factory: str = ""
    """The target's class or function."""
    delays: int = 0
    """The `delay` steps before this one."""


class _StepType(ABCMeta):
    # Steps are told apart by type everywhere, and the check for virtual subclasses is slow.
    __instancecheck__ = type.__instancecheck__


@dataclass(frozen=True)
class Step(metaclass=_StepType):
    name: ClassVar[str]
    """The step's name in a scenario file."""
    text: ClassVar[str]
    """The step's line in a report, formatted with its fields."""
    calls: ClassVar[tuple[str, ...]] = ()
    """The loader's methods that it calls. The preflight looks for them."""
    calls_are_optional: ClassVar[bool] = False
    """Whether the step can be run on a loader that lacks those methods."""
    starts_epoch: ClassVar[bool] = False
    shuts_down: ClassVar[bool] = False
    """Whether a loader may stop its workers in this step."""
    is_internal: ClassVar[bool] = False
    """Whether it is for the harness alone, and so not for scenario files."""

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            STEP_TYPES[cls.name] = cls

    def objection(self, state: State) -> str | None:
        """Why the step is impossible in this state."""
        return None

    def effect(self, state: State) -> State:
        return state

    @abstractmethod
    def execute(self, consumer: Consumer) -> None: ...

    @abstractmethod
    def script(self, context: ScriptContext) -> list[str]: ...

    def __str__(self) -> str:
        return self.text.format(**asdict(self))

    def to_json(self) -> dict[str, Any]:
        return {"step": self.name, **vars(self)}

    @staticmethod
    def from_json(data: dict[str, Any]) -> Step:
        return STEP_TYPES[data["step"]](**{k: v for k, v in data.items() if k != "step"})


class ConsumerStep(Step):
    """The consumer does this by itself. An error is recorded, and does not end the program."""

    def execute(self, consumer: Consumer) -> None:
        consumer.attempt(self.perform)

    @abstractmethod
    def perform(self, consumer: Consumer) -> None: ...


def called_methods() -> list[str]:
    """The methods of a loader that steps call."""
    return sorted({name for step in STEP_TYPES.values() for name in step.calls})


def has_method(thing: Any, name: str) -> bool:
    return callable(getattr(thing, name, None))
