"""Makes `torch.utils.data.get_worker_info()` answer in the numpy loader's workers.

Without that, a dataset that splits itself by it would give every sample in every worker. Nothing
here loads PyTorch. If the program does, the work is left to `torch_worker`.
"""

import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any

from .collate import Allocate
from .datasets import WorkerInfo
from .worker import InfoHook


def info_hook(own_process: bool, is_stream: bool) -> InfoHook | None:
    # The module is imported now, so that each forked worker does not have to do it.
    module = _torch_worker() if "torch.utils.data" in sys.modules else None
    if own_process:
        return _in_process
    return module.enter_worker_thread if module and is_stream else None


def _torch_worker() -> Any:
    return importlib.import_module(".torch_worker", __package__)


def _in_process(info: WorkerInfo, allocate: Allocate) -> None:
    def enter() -> None:
        _torch_worker().enter_worker_process(info, allocate)

    sys.meta_path[:] = [
        finder for finder in sys.meta_path if not isinstance(finder, _AfterTorchImport)
    ]
    if "torch.utils.data" in sys.modules:
        enter()
    else:
        sys.meta_path.insert(0, _AfterTorchImport(enter))


class _AfterTorchImport:
    """An import finder for a dataset that first imports PyTorch inside its worker."""

    def __init__(self, callback: Callable[[], None]) -> None:
        self._callback = callback

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != "torch":
            return None
        others = (finder for finder in sys.meta_path if finder is not self)
        spec: Any = next(filter(None, (finder.find_spec(name, path) for finder in others)), None)
        if spec is not None and spec.loader is not None:
            spec.loader.exec_module = functools.partial(self._load, spec.loader.exec_module)
        return spec

    def _load(self, exec_module: Callable[[Any], None], module: Any) -> None:
        exec_module(module)
        if module.__name__ == "torch":
            self._callback()
