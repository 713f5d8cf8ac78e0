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

HAS_TORCHDATA = accelerate.utils.is_torchdata_stateful_dataloader_available()


def collate_as_tensors(samples: list[Any]) -> Any:
    """Rank 0 reads a stream for all, and can send only tensors. So a text becomes its length."""
    numbers = accelerate.utils.recursively_apply(len, samples, test_type=lambda x: type(x) is str)
    return torch.utils.data.default_collate(numbers)


def make_loader(
    dataset: Any, rank: int = 0, world_size: int = 1, stateful: bool = HAS_TORCHDATA, **options: Any
) -> Any:
    """The accelerator finds its rank and the world's size in the environment."""
    if world_size > 1 and isinstance(dataset, torch.utils.data.IterableDataset):
        options["collate_fn"] = collate_as_tensors
    config = accelerate.DataLoaderConfiguration(use_stateful_dataloader=stateful)
    accelerator = accelerate.Accelerator(cpu=True, dataloader_config=config)
    return accelerator.prepare(torch.utils.data.DataLoader(dataset, **options))


class AccelerateAdapter(TorchAdapter):
    factory = make_loader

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
