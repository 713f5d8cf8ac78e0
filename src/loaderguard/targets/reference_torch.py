"""The reference loader's PyTorch face."""

from __future__ import annotations

import sys

from ..adapter import Adapter
from ..contract import Contract
from ..core.errors import TargetError
from .built_in import BuiltIn, Recipe
from .pytorch import TorchAdapter

if sys.version_info < (3, 11):
    raise TargetError("the reference loader needs Python 3.11 or newer")

from loaderguard.loader.torch import DataLoader


class FaceAdapter(TorchAdapter):
    contract = Contract(
        independent_iterators=True,
        survives_signals=True,
        quiet_on_interrupt=True,
        interruptible_start=True,
        read_ahead=100,
        linger=2.0,
    )
    factory = DataLoader
    forwarded = Adapter(DataLoader).options_in_signature()


TARGET = BuiltIn(
    name="reference-torch",
    adapter="FaceAdapter",
    module="torch",
    requirement="torch",
    factory="loaderguard.loader.torch.DataLoader",
    recipe=Recipe(
        imports="import torch.utils.data\nimport loaderguard.loader.torch", extends="torch"
    ),
)
