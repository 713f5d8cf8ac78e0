"""The same "random" augmentations, from every worker and in every epoch.

A forked worker inherits numpy's global state. PyTorch reseeded its own generator but not numpy's,
and the parent's state never advanced. A seed from the worker's number still repeats each epoch.
"""

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader, Parts
from loaderguard.loader.messages import Begin, Begun
from loaderguard.loader.worker import Worker
from loaderguard.regression import (
    NO_WORKERS,
    ONE_WORKER,
    PERSISTENT,
    WORKERS,
    Family,
    Regression,
    Shown,
    Sign,
    Variant,
)
from loaderguard.scenario import Dataset, Options, Scenario
from loaderguard.steps import (
    Finish,
    Iter,
    Reset,
)

TWO_EPOCHS = [Iter(), Finish(), Reset(), Finish()]

SCENARIOS = [
    *Scenario("draws-over-two-epochs", TWO_EPOCHS, dataset=Dataset(24, draws=True)).across(
        NO_WORKERS, ONE_WORKER, WORKERS, PERSISTENT
    ),
    Scenario(
        "iterable-draws", TWO_EPOCHS, Options(num_workers=2), Dataset(24, "iterable", draws=True)
    ),
]


class WorkerThatSkipsNumpySeed(Worker):
    def begin(self, request: Begin) -> Begun:
        self._streams._seeded_by_user = {"numpy"}
        return super().begin(request)


class ForgetsNumpy(DataLoader):
    parts = Parts(worker=WorkerThatSkipsNumpySeed)


class WorkerSeededByItsNumber(Worker):
    def begin(self, request: Begin) -> Begun:
        return super().begin(request._replace(seed=0))


class SeedsEveryEpochAlike(DataLoader):
    parts = Parts(worker=WorkerSeededByItsNumber)


regression = Regression(
    name="inherited_numpy_seed",
    family=Family.RNG,
    title="Every worker, in every epoch, draws the same random numbers",
    link="https://github.com/pytorch/pytorch/issues/5059",
    scenarios=SCENARIOS,
    variants=[
        Variant(ForgetsNumpy, "draws-over-two-epochs[2-workers]", Kind.WRONG_DATA, Finish),
        Variant(
            SeedsEveryEpochAlike, "draws-over-two-epochs[2-persistent]", Kind.WRONG_DATA, Finish
        ),
    ],
    signs=[
        Sign(Rule.DRAWS),
        Sign.in_a_job(Rule.DRAWS),
    ],
    remedy="Workers seed every global generator for each batch, from the seed, the epoch and the"
    " batch.",
    shown_on=[
        Shown(
            "torch 1.7.0", "draws-over-two-epochs[2-workers]", Kind.WRONG_DATA, fixed="torch 2.13.0"
        )
    ],
)
