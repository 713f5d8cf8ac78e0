"""A resumed job trains on some batches again.

One of accelerate's wrappers reads ahead by a batch for each other rank, and takes those off its
saved position. Another, which does not read ahead, took them off too. On one rank that is nothing,
so each rank saves, goes on to the end, and then resumes.
"""

from typing import Any

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader
from loaderguard.loader.samplers import DistributedSampler
from loaderguard.regression import Condition, Family, Regression, Shown, Sign, Variant
from loaderguard.scenario import Dataset, Options, Scenario
from loaderguard.steps import Break, Build, DropLoader, Finish, Iter, Load, Next, Save

ONE_RANK = [Iter(), Next(3), Save(), Finish(), Break(), Load(), Iter(), Finish(), Break()]

SCENARIOS = [
    Scenario(
        "each-rank-resumes",
        [*ONE_RANK, DropLoader(), Build(), *ONE_RANK],
        Options(world_size=2),
        Dataset(56),
    )
]


class UndoesWhatItNeverRead(DataLoader):
    def state_dict(self) -> dict[str, Any]:
        state = super().state_dict()
        if isinstance(self.sampler, DistributedSampler) and state["position"]["taken"]:
            state["position"]["taken"] -= self.sampler.num_replicas - 1
        return state


regression = Regression(
    name="look_ahead_undone_twice",
    family=Family.RESUME,
    title="With several ranks, a resume goes back by a batch for each other rank",
    link="https://github.com/huggingface/accelerate/pull/3952",
    scenarios=SCENARIOS,
    variants=[Variant(UndoesWhatItNeverRead, "each-rank-resumes", Kind.WRONG_DATA, Finish)],
    signs=[Sign(Rule.RESUMED_ORDER, Condition.RESUMED, Condition.RANKS)],
    remedy="It counts the batches that were delivered, so there is nothing to take off.",
    shown_on=[
        Shown("accelerate 1.12.0", "each-rank-resumes", Kind.WRONG_DATA, fixed="accelerate 1.13.0")
    ],
)
