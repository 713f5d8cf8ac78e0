"""Arrays that were loaded once and kept get smaller in every epoch.

This project's own loader delivered large numpy arrays in shared memory, which a fork does not
copy. When they became a later loader's dataset, a worker that scaled one in place changed it for
the program too. No public report is known.

Only plain numpy arrays are judged. PyTorch's tensors are shared by design, and `is_shared()` says
so. Each sample therefore carries an array that no collate function turns into a tensor.
"""

import mmap
from collections.abc import Iterator
from typing import Any

import numpy as np

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader
from loaderguard.regression import MIB, Family, Regression, Sign, Variant
from loaderguard.scenario import Dataset, Options, Scenario
from loaderguard.steps import Break, DropLoader, EditInChild, Finish, Iter, Next

TWO_WORKERS, LARGE = Options(2, num_workers=2), Dataset(8, array_bytes=MIB, attached="array")

SCENARIOS = [
    Scenario(
        "child-edits-in-mid-epoch",
        [Iter(), Next(2, keep=True), EditInChild(), Finish()],
        TWO_WORKERS,
        LARGE,
    ),
    Scenario(
        "child-edits-after-the-loader",
        [Iter(), Finish(keep=True), Break(), DropLoader(), EditInChild()],
        TWO_WORKERS,
        LARGE,
    ),
]


def in_shared_memory(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: in_shared_memory(part) for key, part in value.items()}
    if not isinstance(value, np.ndarray):
        return value
    shared = np.ndarray(value.shape, value.dtype, mmap.mmap(-1, value.nbytes))
    shared[...] = value
    return shared


class DeliversSharedMemory(DataLoader):
    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        return map(in_shared_memory, super().__iter__())


regression = Regression(
    name="kept_batch_shared",
    family=Family.FORK_THREAD_SAFETY,
    title="A later fork shares a kept batch, so its writes change the program's arrays",
    link="",
    scenarios=SCENARIOS,
    variants=[
        Variant(DeliversSharedMemory, "child-edits-after-the-loader", Kind.WRONG_DATA, EditInChild)
    ],
    signs=[Sign(Rule.SHARED_BATCH)],
    remedy="What a forked child writes into a delivered array stays in that child.",
    why_not_shown="Only this project's own loader is known to have had it.",
)
