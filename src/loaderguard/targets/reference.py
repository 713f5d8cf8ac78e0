"""The reference loader, with its chunk dataset and its sharded reader."""

from __future__ import annotations

import sys
from typing import Any, Callable

from ..adapter import Adapter
from ..contract import Contract
from ..core.errors import TargetError
from .built_in import BuiltIn
from .pytorch_shaped import PyTorchShaped

if sys.version_info < (3, 11):
    raise TargetError("the reference loader needs Python 3.11 or newer")

from loaderguard import loader


class ReferenceAdapter(PyTorchShaped):
    """With `--like reference`, only what the user's class stands in for is run."""

    contract = Contract(
        independent_iterators=True,
        survives_signals=True,
        quiet_on_interrupt=True,
        interruptible_start=True,
        ends_loudly=True,
        batched_reads=True,
        keeps_dtypes=True,
        pytorch_sampling=True,
        read_ahead=100,
        wait_per_worker=5.0,
        grace=5.0,
        linger=2.0,
    )
    factory = loader.DataLoader
    forwarded = Adapter(loader.DataLoader).options_in_signature()

    def __init__(self, factory: Callable[..., Any] | None = None) -> None:
        self._chunk_dataset: Any = loader.ChunkDataset
        self._sharded_reader: Any = loader.ShardedReader
        self._kinds = ["map", "iterable", "chunks", "shards"]
        if isinstance(factory, type) and issubclass(factory, loader.ChunkDataset):
            self._chunk_dataset, factory, self._kinds = factory, None, ["chunks"]
        elif isinstance(factory, type) and issubclass(factory, loader.ShardedReader):
            self._sharded_reader, factory, self._kinds = factory, None, ["shards"]
        elif factory is not None:
            self._kinds = ["map", "iterable"]
        super().__init__(factory)

    def supported(self) -> dict[str, tuple[str, ...]]:
        buffered = ("batch_size", "num_workers", "buffer_size")
        every = {
            **{kind: (*options, "worker_type") for kind, options in super().supported().items()},
            "chunks": (*buffered, "shuffle"),
            "shards": (*buffered, "multiprocessing_context"),
        }
        return {kind: every[kind] for kind in self._kinds}

    def build(self, dataset: Any, options: dict[str, Any]) -> Any:
        if dataset.kind == "chunks":
            return self._chunk_dataset(
                dataset, **_renamed(options, num_workers="preloaders", buffer_size="cache_size")
            )
        if dataset.kind == "shards":
            return self._build_sharded(
                dataset, **_renamed(options, buffer_size="output_queue_size")
            )
        options = dict(options)
        worker_type = options.pop("worker_type", "default")
        if worker_type == "thread":
            options["worker_type"] = "thread"
        if any(hasattr(dataset, hook) for hook in ("on_epoch_end", "reopen")) and self.accepts(
            "dataset_hooks"
        ):
            options["dataset_hooks"] = True
        if not options["num_workers"] and worker_type != "inline":
            options["prefetch_thread"] = True
        return super().build(dataset, options)

    def _build_sharded(self, dataset: Any, batch_size: int, **options: Any) -> Any:
        reader = self._sharded_reader(dataset.pattern, dataset.read_shard, **options)
        return reader if batch_size == 1 else loader.DataLoader(reader, batch_size)

    def take_share(self, dataset: Any, options: dict[str, Any]) -> Any:
        names = ("world_size", "rank", "shuffle")
        return loader.DistributedSampler(dataset, *(options.pop(name, False) for name in names))

    def worker_info(self) -> tuple[int, int]:
        info = loader.get_worker_info()
        return (0, 1) if info is None else (info.id, info.num_workers)

    def as_tensor(self, array: Any) -> Any:
        return array  # Arrays are its tensors.

    def transform(self, array: Any) -> Any:
        if loader.get_execution_mode() is not loader.ExecutionMode.DYNAMIC:
            raise RuntimeError("the transform needs dynamic mode, and an exit hook has left it")
        return array

    def leave_mode(self) -> None:
        loader.set_execution_mode("static")


def _renamed(options: dict[str, Any], **names: str) -> dict[str, Any]:
    return {names.get(name, name): value for name, value in options.items()}


TARGET = BuiltIn(
    name="reference",
    adapter="ReferenceAdapter",
    module="numpy",
    requirement="numpy",
    factory="loaderguard.loader.DataLoader",
)
