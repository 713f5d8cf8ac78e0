"""A second traceback hides why the loader could not start.

PyTorch's finaliser read state that a failed start had never filled in. It came back in
pytorch/pytorch#64895, where that cause is inferred from the tracebacks. The second worker fails
here, in its fork or in the pickling of its dataset. Any error will do. The first worker must not
be left, and the next epoch must be whole.
"""

from typing import Any

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader, Parts
from loaderguard.loader.lifecycle import Lease
from loaderguard.loader.processes import ProcessPool
from loaderguard.regression import EPOCH, HANGS, Condition, Family, Regression, Shown, Sign, Variant
from loaderguard.scenario import Dataset, Options, Scenario
from loaderguard.steps import Break, Collect, DropLoader, FailStart, Finish, Iter

SCENARIOS = [
    Scenario("second-fork-fails", [FailStart(), Collect(), *EPOCH], Options(num_workers=2)),
    Scenario("failed-starts-leave-nothing", [FailStart()], Options(num_workers=2), leak_check=True),
    Scenario(
        "dataset-pickles-once",
        [Iter(), Finish(), Break(), DropLoader(), Collect()],
        Options(num_workers=2, multiprocessing_context="spawn"),
        Dataset(pickling="once"),
    ),
]


class PoolWithLateState(ProcessPool):
    def start(self) -> None:
        super().start()
        self.running = [True for _ in self.workers]


class LeaseThatReadsIt(Lease[Any]):
    def __del__(self) -> None:
        super().__del__()
        if isinstance(self.part, PoolWithLateState):
            self.part.running.clear()


class AssumesAWholeStart(DataLoader):
    parts = Parts(process_pool=PoolWithLateState, lease=LeaseThatReadsIt)


regression = Regression(
    name="start_fails_part_way",
    family=Family.TEARDOWN,
    title="When a worker cannot be started, the clean-up fails too",
    link="https://github.com/pytorch/pytorch/pull/23761",
    scenarios=SCENARIOS,
    variants=[Variant(AssumesAWholeStart, "second-fork-fails", Kind.EXIT_NOISE, FailStart)],
    signs=[
        Sign(
            Rule.TRACEBACK,
            Rule.CENSUS,
            Rule.ORPHAN,
            *HANGS,
            Condition.FAILED_START,
            Condition.WORKERS,
        )
    ],
    remedy="A pool is whole before its first worker starts, and a failed start stops it at once.",
    shown_on=[Shown("torch 2.13.0", "dataset-pickles-once", Kind.EXIT_NOISE)],
)
