"""`iter()` hangs after a worker has printed why it could not start.

Under spawn, `multiprocessing` writes the worker's arguments to a pipe while it still holds the
child's end. If the child dies before it has read them all, the write blocks for ever, and no check
on the worker exists yet. That is python/cpython#118981, mended in Python 3.13. On an older Python
a loader has to send its dataset in some other way.
"""

import pickle
from multiprocessing.connection import Connection
from typing import Any

from loaderguard.findings import Kind
from loaderguard.loader.dataloader import DataLoader, Parts
from loaderguard.loader.processes import ProcessPool
from loaderguard.regression import HANGS, Condition, Family, Regression, Shown, Sign, Variant
from loaderguard.scenario import Dataset, Options, Scenario
from loaderguard.steps import Finish, Iter

SCENARIOS = [
    Scenario(
        "large-dataset-fails-to-unpickle",
        [Iter(), Finish()],
        Options(num_workers=1, multiprocessing_context="spawn"),
        Dataset(pickling="into-an-error"),
    )
]


def unpickle_from(pipe: Connection) -> None:
    with open(pipe.fileno(), "rb", closefd=False) as file:
        pickle.load(file)


class PoolThatPipesTheDataset(ProcessPool):
    def start(self) -> None:
        context: Any = self.context
        if context.get_start_method() == "spawn":
            theirs, ours = context.Pipe(duplex=False)
            trial = context.Process(target=unpickle_from, args=(theirs,))
            trial.start()
            with open(ours.fileno(), "wb", closefd=False) as file:
                pickle.dump(self.workers[0].source.dataset, file)
            trial.join()
        super().start()


class HoldsTheChildsEnd(DataLoader):
    parts = Parts(process_pool=PoolThatPipesTheDataset)


regression = Regression(
    name="dead_child_blocks_start",
    family=Family.DEATH_SIGNALS,
    title="A spawned worker dies as it starts, and the parent goes on writing to it",
    link="https://github.com/rwth-i6/returnn/issues/1514",
    scenarios=SCENARIOS,
    variants=[Variant(HoldsTheChildsEnd, "large-dataset-fails-to-unpickle", Kind.HANG, Iter)],
    signs=[Sign(*HANGS, Condition.SPAWN, Condition.FAILED_START)],
    remedy="It passes the dataset in an anonymous file, whose write waits for nobody.",
    shown_on=[
        Shown(
            "CPython 3.13.0", "large-dataset-fails-to-unpickle", Kind.HANG, fixed="CPython 3.13.16"
        )
    ],
)
