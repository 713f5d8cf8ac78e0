"""An in-place edit works with no workers. With workers it raises, or misses the other view.

This project's own loader sent each tensor as a dense copy, so views of one storage no longer
aliased, and an expanded mask of 256 KiB took 32 MiB. It also kept a read-only array read-only,
where PyTorch gives a writable one. No public report is known.

Plain pickling copies views too, so those two scenarios need `keeps_views` or `writable_arrays` in
the contract. Any loader owes writable arrays if it gives those with no workers.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader
from loaderguard.regression import Family, Regression, Sign, Variant
from loaderguard.scenario import Dataset, Options, Scenario
from loaderguard.steps import Examine, Finish, Iter

SCENARIOS = [
    Scenario(
        name,
        [Iter(), Finish(keep=True), Examine()],
        Options(2, num_workers=2),
        Dataset(4, array_bytes=1 << 16, attached=attached),
    )
    for name, attached in [
        ("writable-arrays", "array"),
        ("read-only-source", "read-only"),
        ("views-of-one-tensor", "views"),
    ]
]


def over_bytes(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: over_bytes(part) for key, part in value.items()}
    if not isinstance(value, np.ndarray):
        return value
    return np.frombuffer(value.tobytes(), value.dtype).reshape(value.shape)


class WrapsTheReceivedBytes(DataLoader):
    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        batches = super().__iter__()
        return map(over_bytes, batches) if self.num_workers else batches


regression = Regression(
    name="arrays_changed_in_transit",
    family=Family.DELIVERY,
    title="Arrays from a worker are read-only, or no longer views of one storage",
    link="",
    scenarios=SCENARIOS,
    variants=[Variant(WrapsTheReceivedBytes, "writable-arrays", Kind.WRONG_DATA, Examine)],
    signs=[Sign(Rule.READ_ONLY, Rule.VIEWS_COPIED)],
    remedy="It rebuilds arrays on writable memory, and sends each tensor's storage once.",
    why_not_shown="Only this project's own loader is known to have had it.",
)
