"""The adapter for a function or class that has no adapter of its own."""

from __future__ import annotations

import importlib
import sys
from typing import Any

from ..adapter import Adapter
from ..targets.built_in import built_in_targets

# PyTorch is often imported in passing, so it comes last.
_WITH_WORKER_INFO = {
    "paddle": "paddle.io",
    "reference": "loaderguard.loader",
    "torch": "torch.utils.data",
}


def framework_for_streams() -> str | None:
    """The built-in target whose kind of iterable dataset a plain target is given."""
    loaded = (name for name, module in _WITH_WORKER_INFO.items() if _worker_info_of(module))
    return next(loaded, None)


def _worker_info_of(module: str) -> Any:
    return getattr(sys.modules.get(module), "get_worker_info", None)


class Plain(Adapter):
    def draw(self) -> float | None:
        """A loader that is built on PyTorch owes its workers new numbers from that too."""
        if framework_for_streams() != "torch":
            return None
        torch = sys.modules["torch"]
        return float(torch.rand(1, dtype=torch.float64).item())


class TakesIterables(Plain):
    def supported(self) -> dict[str, tuple[str, ...]]:
        return {"iterable": self.options_in_signature()}

    def build(self, dataset: Any, options: dict[str, Any]) -> Any:
        framework = framework_for_streams()
        if framework is not None:
            module, _, name = built_in_targets()[framework].adapter.partition(":")
            dataset = getattr(importlib.import_module(module), name)().stream(dataset)
        return super().build(dataset, options)

    def worker_info(self) -> tuple[int, int]:
        infos = (ask() for ask in map(_worker_info_of, _WITH_WORKER_INFO.values()) if ask)
        return next(
            ((finder.id, finder.num_workers) for finder in infos if finder is not None), (0, 1)
        )
