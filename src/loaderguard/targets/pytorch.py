from __future__ import annotations

from typing import Any

from torch.utils import data

from ..adapter import Adapter
from ..contract import Contract
from ..subject.probe import IterableProbe


class TorchAdapter(Adapter):
    contract = Contract(independent_iterators=True, wait_per_worker=5.0)
    factory = data.DataLoader
    forwarded = Adapter(data.DataLoader).options_in_signature()

    def supported(self) -> dict[str, tuple[str, ...]]:
        options = self.options_in_signature()
        if not hasattr(data, "IterableDataset"):
            return {"map": options}
        return {"map": options, "iterable": tuple(name for name in options if name != "shuffle")}

    def build(self, dataset: Any, options: dict[str, Any]) -> Any:
        return super().build(Stream(dataset) if dataset.kind == "iterable" else dataset, options)

    def worker_info(self) -> tuple[int, int]:
        info = data.get_worker_info()
        return (0, 1) if info is None else (info.id, info.num_workers)


class Stream(getattr(data, "IterableDataset", object)):  # type: ignore[misc]
    def __init__(self, probe: IterableProbe) -> None:
        self.probe = probe

    def __iter__(self) -> Any:
        return iter(self.probe)
