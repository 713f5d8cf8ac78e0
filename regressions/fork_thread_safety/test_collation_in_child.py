"""A forked child that loads with no workers hangs at its first large batch.

PyTorch stacks a large batch in parallel, in the calling thread's OpenMP pool. A fork copies that
pool without its threads, and the child waits for them (inferred). A worker is spared because it is
set to one thread, and a small batch because it is stacked in the caller. An epoch in the parent
starts the pool too, but only on a machine with several cores.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

from loaderguard.findings import Kind
from loaderguard.loader.collate import LARGE, default_collate
from loaderguard.loader.dataloader import DataLoader
from loaderguard.regression import HANGS, MIB, Condition, Family, Regression, Shown, Sign, Variant
from loaderguard.scenario import Dataset, Scenario
from loaderguard.steps import Compute, Fork

_POOL = ThreadPoolExecutor(1)


def collate_in_parallel(samples: Any) -> Any:
    first = samples[0]
    leaves = first.values() if isinstance(first, dict) else [first]
    if any(getattr(leaf, "nbytes", 0) >= LARGE for leaf in leaves):
        return _POOL.submit(default_collate, samples).result()
    return default_collate(samples)


class CollatesInAGlobalPool(DataLoader):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        if not self.num_workers:
            _POOL.submit(int)  # The pool starts its thread with its first task.
            self.collate_fn = collate_in_parallel


regression = Regression(
    name="collation_in_child",
    family=Family.FORK_THREAD_SAFETY,
    title="A forked child deadlocks as it collates a large batch",
    link="https://github.com/pytorch/pytorch/issues/10996",
    scenarios=[
        Scenario(
            "large-batches",
            [Compute(), Fork(reads=True)],
            dataset=Dataset(8, array_bytes=MIB),
        )
    ],
    variants=[Variant(CollatesInAGlobalPool, "large-batches", Kind.HANG, Fork)],
    signs=[Sign(*HANGS, Fork, Condition.FORK, Condition.LARGE)],
    remedy="It stacks with numpy, on one thread. In a forked child its PyTorch-compatible class "
    "stacks a large batch on a new thread, which gets a pool of its own.",
    shown_on=[Shown("torch 2.13.0", "large-batches", Kind.HANG)],
)
