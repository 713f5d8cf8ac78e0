"""With two workers, records are garbled.

A fork copies a descriptor, but not the offset behind it. MXNet's workers all sought and read in the
record file that the parent had opened. The fix has each worker open it again. The dataset here has
`reopen()` for that. A loader that calls it must do so in each worker process, in every epoch.
"""

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader
from loaderguard.loader.pool import Pool
from loaderguard.regression import EPOCH, PERSISTENT, WORKERS, Family, Regression, Sign, Variant
from loaderguard.scenario import Dataset, Scenario
from loaderguard.steps import Finish

SCENARIOS = Scenario(
    "two-epochs-from-one-file", [*EPOCH * 2], dataset=Dataset(open_file=True)
).across(WORKERS, PERSISTENT)


class ReopensBeforeTheFork(DataLoader):
    def _make_pool(self) -> Pool:
        pool = super()._make_pool()
        for worker in pool.workers:
            if worker.reopens:
                worker.source.dataset.reopen()
            worker.reopens = False
        return pool


regression = Regression(
    name="shared_file_offset",
    family=Family.FORK_THREAD_SAFETY,
    title="Forked workers read through one open file, and move each other's offset",
    link="https://github.com/apache/mxnet/pull/10628",
    scenarios=SCENARIOS,
    variants=[
        Variant(
            ReopensBeforeTheFork, "two-epochs-from-one-file[2-workers]", Kind.WRONG_DATA, Finish
        )
    ],
    signs=[Sign(Rule.SHARED_FILE)],
    remedy="With `dataset_hooks`, each worker process calls `reopen()` before its first read.",
    why_not_shown="No built-in target has it, and MXNet has not been tried.",
)
