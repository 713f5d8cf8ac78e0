"""A state that is saved soon after a resume cannot be resumed from.

TorchData kept a snapshot for each worker, and took it from that worker's latest batch. A resume
began with none, so a save before each worker had delivered a batch left some of them out.
"""

from collections.abc import Mapping
from typing import Any

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader
from loaderguard.loader.iterator import BatchIterator
from loaderguard.regression import EPOCH, Condition, Family, Regression, Sign, Variant
from loaderguard.scenario import Dataset, Options, Scenario
from loaderguard.steps import Break, Build, DropLoader, Iter, Load, Next, Save

RESTART = [Iter(), Next(), Save(), Break(), DropLoader(), Build(), Load()]

SCENARIOS = [
    Scenario("saved-a-batch-later", [*RESTART * 2, *EPOCH], Options(num_workers=2), Dataset(20))
]


class ForgetsIdleWorkers(DataLoader):
    is_resumed = lacks_a_worker = False
    batches = 0

    def __iter__(self) -> BatchIterator:
        if self.lacks_a_worker:
            raise KeyError("a worker has no snapshot")
        return Counted(super().__iter__(), self)  # type: ignore[return-value]

    def state_dict(self) -> dict[str, Any]:
        known = min(self.batches, self.num_workers) if self.is_resumed else self.num_workers
        return {"workers": known, "position": super().state_dict()}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        self.lacks_a_worker = state_dict["workers"] < self.num_workers
        super().load_state_dict(state_dict["position"])
        self.is_resumed, self.batches = True, 0


class Counted:
    def __init__(self, iterator: BatchIterator, loader: ForgetsIdleWorkers) -> None:
        self.iterator, self.loader = iterator, loader

    def __iter__(self) -> "Counted":
        return self

    def __next__(self) -> Any:
        self.loader.batches += 1
        return next(self.iterator)


regression = Regression(
    name="saved_before_all_report",
    family=Family.RESUME,
    title="A save just after a resume lacks the workers that have not yet delivered",
    link="https://github.com/meta-pytorch/data/pull/1251",
    scenarios=SCENARIOS,
    variants=[Variant(ForgetsIdleWorkers, "saved-a-batch-later", Kind.WRONG_ERROR, Iter)],
    signs=[Sign(Rule.UNPROVOKED_ERROR, Condition.RESUMED)],
    remedy="The consumer keeps the whole position, so a save needs nothing from a worker.",
    why_not_shown="TorchData had it between two releases.",
)
