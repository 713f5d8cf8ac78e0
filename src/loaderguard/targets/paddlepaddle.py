"""Paddle's `DataLoader`."""

from __future__ import annotations

from typing import Any

import paddle

from ..adapter import Adapter
from ..contract import Contract
from .built_in import BuiltIn, Internals, Recipe
from .pytorch_shaped import ProbeStream, PyTorchShaped


class PaddleAdapter(PyTorchShaped):
    # Without workers, shutdown looks at its thread up to three times, a second apart.
    contract = Contract(independent_iterators=True, stall_after=4.0, wait_per_worker=5.0)
    factory = paddle.io.DataLoader
    forwarded = Adapter(paddle.io.DataLoader).options_in_signature()
    rank_parameter = "batch_sampler"

    def take_share(self, dataset: Any, options: dict[str, Any]) -> Any:
        names = ("batch_size", "world_size", "rank", "shuffle", "drop_last")
        return paddle.io.DistributedBatchSampler(dataset, *(options.pop(n, False) for n in names))

    def stream(self, probe: Any) -> Any:
        return Stream(probe)

    def worker_info(self) -> tuple[int, int]:
        info = paddle.io.get_worker_info()
        return (0, 1) if info is None else (info.id, info.num_workers)

    def transform(self, array: Any) -> Any:
        return paddle.to_tensor(array).numpy()

    def as_tensor(self, array: Any) -> Any:
        return paddle.to_tensor(array)

    def leave_mode(self) -> None:
        """Paddle's own exit hook does it."""


class Stream(ProbeStream, paddle.io.IterableDataset):  # type: ignore[misc]
    pass


TARGET = BuiltIn(
    name="paddle",
    adapter="PaddleAdapter",
    module="paddle",
    requirement="paddlepaddle",
    factory="paddle.io.DataLoader",
    recipe=Recipe(
        imports="import paddle",
        iterable_base="paddle.io.IterableDataset",
        worker_info="paddle.io.get_worker_info()",
        transform="paddle.to_tensor(values).numpy()",
        tensor="paddle.to_tensor(values)",
        for_rank="batch_sampler=paddle.io.DistributedBatchSampler("
        "Numbers(), {batch_size}, {world_size}, {rank}, {shuffle}, {drop_last})",
    ),
    internals=Internals(
        worker_files=("/dataloader/worker.py",),
        fetcher_files=("/dataloader/fetcher.py",),
        collective_files=("/communication/",),
        rank_variables=("PADDLE_TRAINER_ID",),
        launcher_variables=("PADDLE_TRAINER_ID",),
    ),
)
