"""What loaders with PyTorch's arguments share: iterable datasets, and a sampler for each rank."""

from __future__ import annotations

from typing import Any, Callable, ClassVar

from ..adapter import Adapter
from ..core.options import RANK_OPTIONS
from ..datasets.iterable import IterableProbe


class ProbeStream:
    """The body of a framework's iterable dataset. It has the epoch's hook if the probe has."""

    def __init__(self, probe: IterableProbe) -> None:
        self.probe = probe

    def __iter__(self) -> Any:
        return iter(self.probe)

    @property
    def set_epoch(self) -> Callable[[int], None]:
        return self.probe.set_epoch

    @property
    def epoch(self) -> int:
        return self.probe.epoch


class PyTorchShaped(Adapter):
    rank_parameter: ClassVar[str] = "sampler"

    def supported(self) -> dict[str, tuple[str, ...]]:
        options = self.options_in_signature()
        ranks = RANK_OPTIONS if self.accepts(self.rank_parameter) else ()
        return {
            "map": tuple(dict.fromkeys([*options, *ranks])),
            "iterable": tuple(name for name in options if name not in ("shuffle", *RANK_OPTIONS)),
        }

    def build(self, dataset: Any, options: dict[str, Any]) -> Any:
        if "rank" in options and "rank" not in self.options_in_signature():
            options = dict(options)
            options[self.rank_parameter] = self.take_share(dataset, options)
        return super().build(
            self.stream(dataset) if dataset.kind == "iterable" else dataset, options
        )

    def take_share(self, dataset: Any, options: dict[str, Any]) -> Any:
        """The sampler for one rank. It takes the options that it stands for out of `options`."""
        raise NotImplementedError

    def stream(self, probe: Any) -> Any:
        """The probe as the framework's kind of iterable dataset."""
        return probe
