"""Memory grows however slowly the consumer goes.

For an async transform Ray started a task for every batch at once, and put the results in a queue
with no limit. The fix caps the batches in flight. A limit can also be lost later: at a reset, or
behind one slow batch, while all the others pile up to be put in order.
"""

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader, Parts
from loaderguard.loader.epoch import Epoch
from loaderguard.regression import (
    NO_WORKERS,
    PERSISTENT,
    THREADS,
    WORKERS,
    Family,
    Regression,
    Sign,
    Variant,
)
from loaderguard.scenario import Dataset, Options, Scenario
from loaderguard.steps import (
    Fill,
    Hold,
    Iter,
    Next,
    Reset,
)

LONG, ONE = Dataset(2500), Options(batch_size=1)

SCENARIOS = [
    *Scenario("nothing-taken", [Iter(), Fill()], ONE, LONG).across(NO_WORKERS, THREADS),
    *Scenario("one-taken", [Iter(), Next(), Fill()], ONE, LONG).across(NO_WORKERS, WORKERS),
    *Scenario("behind-a-slow-batch", [Hold(1), Iter(), Next(), Fill()], ONE, LONG).across(WORKERS),
    *Scenario(
        "iterable-one-taken", [Iter(), Next(), Fill()], ONE, Dataset(2500, "iterable")
    ).across(WORKERS),
    *Scenario("after-a-reset", [Iter(), Next(), Reset(), Fill()], ONE, LONG).across(PERSISTENT),
]


class EpochWithATaskForEach(Epoch):
    def start(self) -> None:
        super().start()
        for turn in range(5000):
            self.ask(turn % len(self.pool.inboxes))


class StartsEverything(DataLoader):
    parts = Parts(epoch=EpochWithATaskForEach)


regression = Regression(
    name="task_for_every_batch",
    family=Family.FLOW_CONTROL,
    title="Nothing slows the producers to the consumer's pace",
    link="https://github.com/ray-project/ray/pull/54190",
    scenarios=SCENARIOS,
    variants=[Variant(StartsEverything, "nothing-taken[2-thread]", Kind.OVERRUN, Fill)],
    signs=[Sign(Rule.READ_AHEAD)],
    remedy="A worker gets a new request only when the consumer takes one of its batches.",
    why_not_shown="No built-in target has it, and Ray Data has not been tried.",
)
