"""From the second epoch on, a stream's order differs from run to run.

PyTorch did not rewind its pointer over persistent workers at a reset. That timing decided where it
had stopped is inferred. With no shuffle, each epoch must have the order of the first. That is asked
only of a loader that keeps the order of a map-style dataset.
"""

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader, Parts
from loaderguard.loader.epoch import Epoch
from loaderguard.regression import EPOCH, Family, Regression, Shown, Sign, Variant
from loaderguard.scenario import Dataset, Options, Scenario
from loaderguard.steps import Finish

SCENARIOS = [
    Scenario(
        "three-epochs-of-uneven-streams",
        [*EPOCH * 3],
        Options(2, num_workers=3, persistent_workers=True),
        Dataset(22, "iterable", shares=(4, 8)),
    )
]


class EpochThatKeepsTheTurn(Epoch):
    def start(self) -> None:
        if self._plan.position.taken_by_worker and not self._plan.position.is_part_way:
            self._plan.position.next_worker = vars(self.pool).get("turn", 0)
        super().start()

    def ask(self, worker: int) -> None:
        super().ask(worker)
        vars(self.pool)["turn"] = (worker + 1) % len(self.pool.inboxes)


class KeepsItsTurn(DataLoader):
    parts = Parts(epoch=EpochThatKeepsTheTurn)


regression = Regression(
    name="turn_not_rewound",
    family=Family.RESET_EPOCH,
    title="The workers' turns go on from where the last epoch stopped",
    link="https://github.com/pytorch/pytorch/issues/73603",
    scenarios=SCENARIOS,
    variants=[Variant(KeepsItsTurn, "three-epochs-of-uneven-streams", Kind.WRONG_DATA, Finish)],
    signs=[Sign(Rule.ORDER_CHANGES)],
    remedy="The turns belong to the epoch, and each new one starts at the first worker.",
    shown_on=[
        Shown(
            "torch 1.7.0", "three-epochs-of-uneven-streams", Kind.WRONG_DATA, fixed="torch 2.13.0"
        )
    ],
)
