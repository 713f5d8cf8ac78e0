"""An epoch ends one batch short, and nothing is raised. No public report is known.

PyTorch's worker hands a batch to a feeder thread, which prints why it cannot pickle it and goes on.
In mid-epoch the consumer then waits for ever. But the next thing that a stream's worker sends after
its last batch is its end, and the consumer stops waiting for a worker that has ended.
"""

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader, Parts
from loaderguard.loader.errors import Failure, WorkerError
from loaderguard.loader.messages import Drained, Reply
from loaderguard.loader.processes import ProcessPool
from loaderguard.regression import Condition, Family, Regression, Shown, Sign, Variant
from loaderguard.scenario import Dataset, Options, Scenario
from loaderguard.steps import Finish, Iter


class PoolThatSeesOnlyTheEnd(ProcessPool):
    def deliver(self, worker: int, reply: Reply) -> None:
        is_unsent = isinstance(reply, Failure) and isinstance(reply._errors[0], WorkerError)
        super().deliver(worker, Drained() if is_unsent else reply)


class EndsWhereABatchIsLost(DataLoader):
    parts = Parts(process_pool=PoolThatSeesOnlyTheEnd)


regression = Regression(
    name="last_batch_lost",
    family=Family.ERRORS,
    title="A stream's last batch cannot be pickled, and is lost in silence",
    link="",
    scenarios=[
        Scenario(
            "unpicklable",
            [Iter(), Finish()],
            Options(num_workers=1),
            Dataset(12, "iterable", unpicklable=(11,)),
        )
    ],
    variants=[Variant(EndsWhereABatchIsLost, "unpicklable", Kind.WRONG_DATA, Finish)],
    signs=[Sign(Rule.SHORT_EPOCH, Condition.UNPICKLABLE_SAMPLE, Condition.ITERABLE)],
    remedy="The worker pickles a batch before it goes on, so a failure is sent ahead of its end.",
    shown_on=[Shown("torch 2.13.0", "unpicklable", Kind.WRONG_DATA)],
)
