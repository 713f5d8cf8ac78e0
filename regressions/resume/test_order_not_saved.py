"""After a resume, some samples come twice and others never.

The state of accelerate's stateful loader has the number of batches taken, but not what decided the
shuffle: the generator, and the epoch's number. A new loader skips that many of another order. The
run that saved goes on here, and the resumed one must equal it, batch for batch.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, ClassVar

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader
from loaderguard.loader.position import Position, Task
from loaderguard.loader.schedule import Schedule
from loaderguard.regression import (
    EPOCH,
    MISPLACED,
    NO_WORKERS,
    WORKERS,
    Condition,
    Family,
    Regression,
    Shown,
    Sign,
    Variant,
)
from loaderguard.scenario import Dataset, Options, Scenario
from loaderguard.steps import (
    Break,
    Build,
    DropLoader,
    Finish,
    Iter,
    Load,
    Next,
    ResumeElsewhere,
    Save,
    SetEpoch,
)

SHUFFLED = Options(shuffle=True, seed=5)
SAVE = [Iter(), Next(3), Save(), Finish(), Break()]
ANEW = [DropLoader(), Build()]
IN_EPOCH_1 = [SetEpoch(0), *EPOCH, SetEpoch(1), *SAVE]

SCENARIOS = [
    *Scenario(
        "saved-in-the-second-epoch",
        [*IN_EPOCH_1, SetEpoch(2), *EPOCH, *ANEW, Load(), SetEpoch(1), *EPOCH, SetEpoch(2), *EPOCH],
        SHUFFLED,
    ).across(NO_WORKERS, WORKERS),
    Scenario("resumed-in-a-new-process", [*EPOCH, *SAVE, ResumeElsewhere()], SHUFFLED),
    Scenario(
        "streams-resume-in-turn",
        [*SAVE, *ANEW, Load(), *EPOCH],
        Options(num_workers=2),
        Dataset(42, "iterable"),
    ),
]


class Unverified(Position):
    def remaining(self, batches: Iterable[Any], *, verify: bool = True) -> Iterator[Task]:
        return super().remaining(batches, verify=False)


class TrustsItsState(DataLoader):
    """The reference loader would notice the other order, and raise."""

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        super().load_state_dict(state_dict)
        if isinstance(self._schedule, Schedule):
            self._schedule._position = Unverified(**vars(self._schedule._position))


class SavesNoEpochNumber(TrustsItsState):
    def state_dict(self) -> dict[str, Any]:
        state = super().state_dict()
        state["position"]["epoch"] = 0
        return state


class KeepsTheSeedInAGlobal(TrustsItsState):
    seeds: ClassVar[list[int]] = []

    def state_dict(self) -> dict[str, Any]:
        state = super().state_dict()
        self.seeds.append(state["seed"])
        return {**state, "seed": 0}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        super().load_state_dict({**state_dict, "seed": self.seeds[-1] if self.seeds else 0})


regression = Regression(
    name="order_not_saved",
    family=Family.RESUME,
    title="A resume has the right position in the wrong order",
    link="https://github.com/huggingface/accelerate/issues/4195",
    scenarios=SCENARIOS,
    shares=["read_ahead_counted/shuffled"],
    variants=[
        Variant(SavesNoEpochNumber, "resumed-in-a-new-process", Kind.WRONG_DATA, ResumeElsewhere),
        Variant(
            KeepsTheSeedInAGlobal, "resumed-in-a-new-process", Kind.WRONG_DATA, ResumeElsewhere
        ),
    ],
    signs=[
        Sign(*MISPLACED, Rule.RESUMED_ORDER, Condition.RESUMED, Condition.SHUFFLE),
        Sign(Rule.RESUMED_ORDER),
    ],
    remedy="Its state has the seed and the epoch's number, from which each order follows.",
    shown_on=[Shown("accelerate 1.16.0", "resumed-in-a-new-process", Kind.WRONG_DATA)],
)
