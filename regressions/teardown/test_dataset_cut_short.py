"""Each break leaves a temporary folder behind, or half of a cache file.

The workers of this project's own loader ended without closing their stream, so its `finally` and
`with` blocks never ran. One that was in a read was killed after 0.5 s, where PyTorch waits for 5 s.
No public report is known.

Many correct loaders kill their workers at once, so these scenarios need `grace` in the contract.
"""

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader, Parts
from loaderguard.loader.processes import ProcessPool
from loaderguard.regression import PERSISTENT, WORKERS, Family, Regression, Sign, Variant
from loaderguard.scenario import Dataset, Options, Scenario
from loaderguard.steps import (
    AwaitWorkers,
    Break,
    Collect,
    DropLoader,
    Fill,
    Hold,
    Iter,
    Next,
    Pause,
)

BREAK = [Iter(), Next(), Fill(), Break(), DropLoader(), Collect()]

SCENARIOS = [
    *Scenario(
        "break-with-a-stream-open",
        [*BREAK, AwaitWorkers()],
        dataset=Dataset(10_000, "iterable", has_finally="pass"),
    ).across(WORKERS, PERSISTENT),
    # The read is held for a second or two, whether the consumer waits in the break or goes on.
    Scenario(
        "break-during-a-read",
        [Hold(4, seconds=1), *BREAK, Pause(1), AwaitWorkers()],
        Options(num_workers=2),
        Dataset(has_finally="read"),
    ),
]


class PoolThatKills(ProcessPool):
    def halt(self) -> None:
        for child in self.children:
            if child.process is not None:
                child.process.kill()
        super().halt()


class KillsItsWorkersAtOnce(DataLoader):
    parts = Parts(process_pool=PoolThatKills)


regression = Regression(
    name="dataset_cut_short",
    family=Family.TEARDOWN,
    title="A break ends the workers before the dataset's own code has finished",
    link="",
    scenarios=SCENARIOS,
    variants=[
        Variant(KillsItsWorkersAtOnce, name, Kind.LEAK, AwaitWorkers)
        for name in ("break-with-a-stream-open[2-workers]", "break-during-a-read")
    ],
    signs=[Sign(Rule.NOT_UNWOUND, Rule.READ_KILLED)],
    remedy="A worker closes its stream before it ends, and is killed only after a grace period.",
    why_not_shown="Only this project's own loader is known to have had it.",
)
