"""The reference loader's PyTorch-compatible class."""

from __future__ import annotations

from dataclasses import replace

from ..adapter import Adapter
from .built_in import BuiltIn, Recipe
from .pytorch import TorchAdapter
from .reference import ReferenceAdapter

# isort: split
# The import above has refused a Python that is too old for this one.
from loaderguard.loader.torch import DataLoader


class ReferenceTorchAdapter(TorchAdapter):
    contract = replace(
        ReferenceAdapter.contract,
        ends_loudly=False,  # As in PyTorch, a second `iter()` restarts a persistent iterator.
        keeps_views=True,
        writable_arrays=TorchAdapter.contract.writable_arrays,
    )
    factory = DataLoader
    forwarded = Adapter(DataLoader).options_in_signature()


TARGET = BuiltIn(
    name="reference-torch",
    adapter="ReferenceTorchAdapter",
    module="torch",
    requirement="torch",
    factory="loaderguard.loader.torch.DataLoader",
    recipe=Recipe(
        imports="import torch.utils.data\nimport loaderguard.loader.torch", extends="torch"
    ),
)
