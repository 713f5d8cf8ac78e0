from __future__ import annotations

from typing import Any

import paddle

from ..adapter import Adapter
from ..contract import Contract
from ..subject.probe import IterableProbe


class PaddleAdapter(Adapter):
    # Without workers, shutdown looks at its thread up to three times, a second apart.
    contract = Contract(independent_iterators=True, stall_after=4.0, wait_per_worker=5.0)
    factory = paddle.io.DataLoader
    forwarded = Adapter(paddle.io.DataLoader).options_in_signature()

    def supported(self) -> dict[str, tuple[str, ...]]:
        options = self.options_in_signature()
        return {"map": options, "iterable": tuple(name for name in options if name != "shuffle")}

    def build(self, dataset: Any, options: dict[str, Any]) -> Any:
        return super().build(Stream(dataset) if dataset.kind == "iterable" else dataset, options)

    def worker_info(self) -> tuple[int, int]:
        info = paddle.io.get_worker_info()
        return (0, 1) if info is None else (info.id, info.num_workers)

    def transform(self, array: Any) -> Any:
        # Back to an array: workers that return tensors segfault now and then, which is another bug.
        return paddle.to_tensor(array).numpy()

    def leave_mode(self) -> None:
        """Paddle's own exit hook does it."""


class Stream(paddle.io.IterableDataset):  # type: ignore[misc]
    def __init__(self, probe: IterableProbe) -> None:
        self.probe = probe

    def __iter__(self) -> Any:
        return iter(self.probe)
