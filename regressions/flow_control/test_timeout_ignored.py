"""One stuck worker hangs the job, and nothing says so.

PyTorch gained `timeout` for that. A loader may take the argument and still wait: it may poll with
it and poll again, or leave it out of one of its waits. So the first batch is held, and one in
mid-epoch. Any error will do, and an iterator that goes on after it must have lost nothing. A
loader that has workers is given at least one, as its timeout may be only for them.
"""

import contextlib

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader, Parts
from loaderguard.loader.epoch import Epoch
from loaderguard.loader.errors import WorkerTimeoutError
from loaderguard.loader.messages import Outcome
from loaderguard.regression import Condition, Family, Regression, Shown, Sign, Variant
from loaderguard.scenario import Options, Scenario
from loaderguard.steps import Finish, Hold, Iter, Release, TimeOut

FIRST = [Hold(0), Iter(), TimeOut(), Release(), Finish()]
LATER = [Hold(21), Iter(), TimeOut(10), Release(), Finish()]

SCENARIOS = [
    Scenario("first-batch-is-late", FIRST, Options(timeout=3)),
    Scenario("later-batch-is-late", LATER, Options(timeout=3)),
    Scenario("one-of-two-workers-is-late", LATER, Options(num_workers=2, timeout=3)),
]


class EpochThatPollsAgain(Epoch):
    def _take(self) -> tuple[int, Outcome]:
        while True:
            with contextlib.suppress(WorkerTimeoutError):
                return super()._take()


class PollsWithItsTimeout(DataLoader):
    parts = Parts(epoch=EpochThatPollsAgain)


regression = Regression(
    name="timeout_ignored",
    family=Family.FLOW_CONTROL,
    title="A read that never ends is waited for, whatever the timeout says",
    link="https://github.com/pytorch/pytorch/issues/2474",
    scenarios=SCENARIOS,
    variants=[Variant(PollsWithItsTimeout, "later-batch-is-late", Kind.HANG, TimeOut)],
    signs=[Sign(Rule.UNSTOPPED, Condition.TIMEOUT)],
    remedy="Each `next()` has one deadline for all its waits, and its error names the read.",
    shown_on=[Shown("paddlepaddle 3.3.1", "later-batch-is-late", Kind.HANG)],
)
