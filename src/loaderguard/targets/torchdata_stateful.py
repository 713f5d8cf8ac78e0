"""TorchData's `StatefulDataLoader`."""

from __future__ import annotations

from torchdata.stateful_dataloader import StatefulDataLoader

from ..adapter import Adapter
from .built_in import BuiltIn, Recipe
from .pytorch import TorchAdapter


class StatefulAdapter(TorchAdapter):
    factory = StatefulDataLoader
    forwarded = Adapter(StatefulDataLoader).options_in_signature()


TARGET = BuiltIn(
    name="torchdata-stateful",
    adapter="StatefulAdapter",
    module="torchdata",
    requirement="torchdata",
    factory="torchdata.stateful_dataloader.StatefulDataLoader",
    recipe=Recipe(
        imports="import torch.utils.data\nimport torchdata.stateful_dataloader", extends="torch"
    ),
)
