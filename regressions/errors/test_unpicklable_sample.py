"""A hang, where there should be an exception.

A `multiprocessing.Queue` pickles on a thread of its own. A failure there reaches neither PyTorch's
worker loop nor the consumer, which waits for a batch that was never sent. Raising any error is
fine, and so is delivering the sample.
"""

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader, Parts
from loaderguard.loader.errors import Failure, WorkerError
from loaderguard.loader.messages import Reply
from loaderguard.loader.processes import ProcessPool
from loaderguard.regression import (
    HANGS,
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
    Fill,
    Finish,
    Iter,
    Next,
)

SCENARIOS = [
    Scenario(
        "in-a-batch-of-one",
        [Iter(), Finish()],
        Options(1, num_workers=2),
        Dataset(12, unpicklable=(5,)),
    ),
    Scenario("in-mid-epoch", [Iter(), Finish()], Options(num_workers=2), Dataset(unpicklable=(9,))),
    Scenario(
        "in-a-batch-never-taken",
        [Iter(), Next(), Fill(), Break()],
        Options(num_workers=2),
        Dataset(400, unpicklable=(9,)),
    ),
    # A framework's tensor has its own way across, and Paddle's workers die on that way.
    Scenario(
        "sample-holds-a-tensor",
        [Iter(), Finish()],
        Options(num_workers=2),
        Dataset(400, tensors=True),
    ),
]


class PoolWithAFeeder(ProcessPool):
    def deliver(self, worker: int, reply: Reply) -> None:
        lost = vars(self).setdefault("lost", set())
        if isinstance(reply, Failure) and isinstance(reply._errors[0], WorkerError):
            lost.add(worker)
        if worker not in lost:
            super().deliver(worker, reply)


class LosesUnpicklableBatches(DataLoader):
    parts = Parts(process_pool=PoolWithAFeeder)


regression = Regression(
    name="unpicklable_sample",
    family=Family.ERRORS,
    title="A sample that cannot be pickled hangs the loader",
    link="https://github.com/pytorch/pytorch/issues/142884",
    scenarios=SCENARIOS,
    variants=[Variant(LosesUnpicklableBatches, "in-mid-epoch", Kind.HANG, Finish)],
    signs=[Sign(*HANGS, Rule.SHORT_EPOCH, Condition.UNPICKLABLE_SAMPLE)],
    remedy="The worker pickles a batch on its own thread, and sends any failure in that batch's "
    "place.",
    shown_on=[Shown("torch 2.13.0", "in-mid-epoch", Kind.HANG)],
)
