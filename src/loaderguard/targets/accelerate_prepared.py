"""A PyTorch `DataLoader` that an `Accelerator` has prepared."""

from __future__ import annotations

import os
from typing import Any

os.environ["HF_HUB_OFFLINE"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = os.environ["HF_HUB_DISABLE_UPDATE_CHECK"] = "1"

import accelerate
import torch

from ..core.options import RANK_OPTIONS
from .built_in import BuiltIn, Recipe
from .pytorch import TorchAdapter

HAS_TORCHDATA = getattr(accelerate.utils, "is_torchdata_stateful_dataloader_available", bool)()


def collate_as_tensors(samples: list[Any]) -> Any:
    """Rank 0 reads a stream for all, and can send only tensors. So a text becomes its length."""
    numbers = accelerate.utils.recursively_apply(len, samples, test_type=lambda x: type(x) is str)
    return torch.utils.data.default_collate(numbers)


def one_as_tensors(sample: Any) -> Any:
    return collate_as_tensors([sample])


def make_loader(
    dataset: Any,
    rank: int = 0,
    world_size: int = 1,
    sampler: Any = None,
    batch_sampler: Any = None,
    collate_fn: Any = None,
    worker_init_fn: Any = None,
    stateful: bool = HAS_TORCHDATA,
    split_batches: bool = False,
    dispatch_batches: bool | None = None,
    **options: Any,
) -> Any:
    """The accelerator finds its rank and the world's size in the environment."""
    is_a_stream = isinstance(dataset, torch.utils.data.IterableDataset)
    if (world_size > 1 and is_a_stream) or dispatch_batches:
        is_unbatched = options.get("batch_size", 1) is None
        collate_fn = collate_fn or (one_as_tensors if is_unbatched else collate_as_tensors)
    loader = torch.utils.data.DataLoader(
        dataset,
        sampler=sampler,
        batch_sampler=batch_sampler,
        collate_fn=collate_fn,
        worker_init_fn=worker_init_fn,
        **options,
    )
    settings: dict[str, Any] = {"split_batches": split_batches}
    if dispatch_batches is not None:  # An old release lacks the later settings.
        settings["dispatch_batches"] = dispatch_batches
    if stateful:
        settings["use_stateful_dataloader"] = True
    if hasattr(accelerate, "DataLoaderConfiguration"):
        settings = {"dataloader_config": accelerate.DataLoaderConfiguration(**settings)}
    return accelerate.Accelerator(cpu=True, **settings).prepare(loader)


class AccelerateAdapter(TorchAdapter):
    factory = make_loader
    presets = (
        {"split_batches": True},
        {"dispatch_batches": True},
        {"split_batches": True, "dispatch_batches": True},
    )

    def supported(self) -> dict[str, tuple[str, ...]]:
        """accelerate deals out a stream among the ranks too, so the dataset must not."""
        kinds = super().supported()
        return {**kinds, "iterable": (*kinds["iterable"], *RANK_OPTIONS)}


TARGET = BuiltIn(
    name="accelerate",
    adapter="AccelerateAdapter",
    module="accelerate",
    requirement="accelerate",
    factory="accelerate.data_loader.DataLoaderAdapter",
    recipe=Recipe(embeds=("accelerate_prepared.py",), extends="torch"),
    preloaded=False,
)
