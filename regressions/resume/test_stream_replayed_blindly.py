"""A resumed epoch has 76 distinct samples of 100.

This project's own loader resumed a stream by reading it again and skipping as many batches as had
been taken. It did not check that those were the same batches, and in a stream that shuffles with no
seed they are not. No public report is known.

No loader need resume such a stream, so an error is a pass. Wrong samples are not.
"""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

from loaderguard.findings import Kind
from loaderguard.loader.dataloader import DataLoader
from loaderguard.regression import (
    EPOCH,
    MISPLACED,
    NO_WORKERS,
    ONE_WORKER,
    Condition,
    Family,
    Regression,
    Shown,
    Sign,
    Variant,
)
from loaderguard.scenario import Dataset, Scenario
from loaderguard.steps import Break, Build, DropLoader, Finish, Iter, Load, Next, Save

SCENARIOS = Scenario(
    "stream-shuffles-with-no-seed",
    [Iter(), Next(3), Save(), Break(), DropLoader(), Build(), Load(), *EPOCH],
    dataset=Dataset(kind="iterable", shuffles="each-pass"),
).across(NO_WORKERS, ONE_WORKER)


class SkipsByCount(DataLoader):
    taken = to_skip = 0

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        self.taken, self.to_skip = self.to_skip, 0
        return self._counted(itertools.islice(super().__iter__(), self.taken, None))

    def _counted(self, batches: Iterator[Any]) -> Iterator[Any]:
        for batch in batches:
            self.taken += 1
            yield batch
        self.taken = 0

    def state_dict(self) -> dict[str, Any]:
        return {"taken": self.taken}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        self.taken = self.to_skip = state_dict["taken"]


regression = Regression(
    name="stream_replayed_blindly",
    family=Family.RESUME,
    title="A resume skips by count in a stream that has another order this time",
    link="",
    scenarios=SCENARIOS,
    variants=[
        Variant(SkipsByCount, "stream-shuffles-with-no-seed[no-workers]", Kind.WRONG_DATA, Finish)
    ],
    signs=[Sign(*MISPLACED, Condition.RESUMED, Condition.UNREPEATABLE)],
    remedy="It compares what it skips with what was delivered, and raises if they differ.",
    shown_on=[
        Shown("torchdata 0.11.0", "stream-shuffles-with-no-seed[no-workers]", Kind.WRONG_DATA)
    ],
)
