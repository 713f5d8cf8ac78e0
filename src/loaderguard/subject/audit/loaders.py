"""Calls the user's function, and has its loader built with the number of workers that we ask for.

The loader's constructor is patched. That reaches a loader inside a wrapper, a subclass, and one
that is only built when the epoch starts, and it keeps every other argument as the user wrote it.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
import os
import sys
from collections.abc import Iterator, Mapping
from typing import Any, Callable

from ...adapter import BuiltForEachEpoch
from ...core.errors import TargetError
from ...protocol.folder import RunFolder
from ...steps.base import has_method
from .attributes import walk
from .generators import generators_in, seed_all
from .settings import Settings
from .tap import Tap, is_stream, tap

_REFERENCE = "loaderguard.loader"
_FRAMEWORKS = {"torch": "torch.utils.data", "paddle": "paddle.io", _REFERENCE: _REFERENCE}
"""The module that has each one's `DataLoader` and `get_worker_info`."""
_TARGETS = {module: name for name, module in _FRAMEWORKS.items() if name != _REFERENCE}
_NEED_WORKERS = ("persistent_workers", "prefetch_factor", "multiprocessing_context", "timeout")
_GIVEN = ("num_workers", "rank", "world_size")
_BARE_BATCH_SIZE = 8
_USUAL_WORKERS = 2


def parameters_of(function: Callable[..., Any]) -> dict[str, int | None]:
    """Those that we give, with their defaults."""
    parameters = inspect.signature(function).parameters
    needed = [
        key
        for key, each in parameters.items()
        if each.default is each.empty
        and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        and (key not in _GIVEN or each.kind is each.POSITIONAL_ONLY)
    ]
    if needed:
        raise TargetError(
            f"it needs {', '.join(needed)}, but audit gives only num_workers, rank and "
            "world_size, by keyword. Give it a default, or name a function that calls this one."
        )
    defaults = {key: parameters[key].default for key in _GIVEN if key in parameters}
    return {key: each if type(each) is int else None for key, each in defaults.items()}


class LoaderBuilder:
    def __init__(self, settings: Settings, folder: RunFolder) -> None:
        self.taps: list[Tap] = []
        self.workers: int | None = None
        """The count that the user's code gave, once it is known that we can give another."""
        self.loader_class = settings.loader_class
        self.framework: str | None = None
        self.is_persistent = self.has_worker_init = False
        self._settings = settings
        self._folder = folder
        self._override = settings.workers
        self._patched: set[type] = set()
        self._is_building = False

    def patch_frameworks(self) -> None:
        for framework, module in _FRAMEWORKS.items():
            if framework in sys.modules:
                self._patch(importlib.import_module(module).DataLoader, module)

    def build(self, function: Callable[..., Any]) -> Any:
        defaults, settings = parameters_of(function), self._settings
        if settings.loader_class:
            module, _, attribute = settings.loader_class.partition(":")
            self._patch(getattr(importlib.import_module(module), attribute), None)
        given = {"rank": settings.rank, "world_size": settings.world_size}
        if "num_workers" in defaults:
            self._override = None  # The function may give the count to its dataset too.
            own = _USUAL_WORKERS if defaults["num_workers"] is None else defaults["num_workers"]
            given["num_workers"] = own if settings.workers is None else settings.workers
        call = functools.partial(function, **{k: v for k, v in given.items() if k in defaults})
        self._is_building = True
        loader = self._as_loader(call(), call, given.get("num_workers", settings.workers))
        if "num_workers" in defaults:
            self.workers = own
        self._look_inside(loader)
        self._is_building = False
        return loader

    def _as_loader(self, made: Any, call: Callable[[], Any], workers: Any) -> Any:
        is_indexed = hasattr(made, "__getitem__") and hasattr(made, "__len__")
        if isinstance(made, (str, bytes)) or not (is_indexed or hasattr(made, "__iter__")):
            raise TargetError(f"it returned {made!r:.60}, which is no loader or dataset")
        if isinstance(made, (tuple, Mapping)):
            raise TargetError(f"it returned a {type(made).__name__}, not one loader or dataset")
        bases = [(_framework_of(each), each.__name__) for each in type(made).__mro__]
        homes = [root for root, kind in bases if root and kind.endswith("Dataset")]
        is_a_loader = hasattr(made, "num_workers") or "Loader" in type(made).__name__
        if homes or (is_indexed and not (is_a_loader and hasattr(made, "__iter__"))):
            return self._load_bare(made, homes, _USUAL_WORKERS if workers is None else workers)
        # Such iterators are good for one epoch. The user's own class may well start again.
        is_one_shot = isinstance(made, Iterator) and not hasattr(made, "__dict__")
        is_one_shot |= bool(bases[0][0]) and isinstance(made, Iterator)
        return BuiltForEachEpoch(made, call) if is_one_shot else made

    def _load_bare(self, dataset: Any, homes: list[str], workers: int) -> Any:
        imported = [each for each in _FRAMEWORKS if each in sys.modules]
        module = next((_FRAMEWORKS[each] for each in homes + imported), _REFERENCE)
        try:
            kind = importlib.import_module(module).DataLoader
        except (ImportError, SyntaxError):
            raise TargetError(
                "a dataset of no framework goes into the reference loader, which needs Python 3.11 "
                "and numpy. Return your own loader instead."
            ) from None
        self._patch(kind, module)
        return kind(dataset, batch_size=_BARE_BATCH_SIZE, num_workers=workers, collate_fn=_count)

    def _look_inside(self, loader: Any) -> None:
        """A hand-written loader is tapped now, and its class is patched from the next play on."""
        if self.taps:
            return
        for name, each in walk({"loader": loader}):
            kind = type(each)
            if self.workers is None and _takes_workers(kind):
                self.loader_class = f"{kind.__module__}:{kind.__name__}"
                own = getattr(each, "num_workers", None)
                self.workers = own if type(own) is int else _USUAL_WORKERS
            is_dataset = hasattr(kind, "__getitem__") and hasattr(kind, "__len__")
            if is_dataset and name.count(".") == 1 and not hasattr(kind, "__iter__"):
                self._tap(each, None)

    def _patch(self, kind: Any, module: str | None) -> None:
        if kind in self._patched:
            return
        self._patched.add(kind)
        original, signature = kind.__init__, inspect.signature(kind.__init__)
        consumer = os.getpid()

        @functools.wraps(original)
        def initialise(*args: Any, **kwargs: Any) -> None:
            if os.getpid() != consumer:  # A worker's own loader cannot have workers.
                original(*args, **kwargs)
                return
            bound = signature.bind(*args, **kwargs)
            self._adjust(bound.arguments, signature.parameters["num_workers"].default, module)
            if self._is_building and module not in _TARGETS:  # It may draw its own seed now.
                seed_all(generators_in({}), self._settings.seed)
            original(*bound.args, **bound.kwargs)

        kind.__init__ = initialise

    def _adjust(self, arguments: dict[str, Any], default: int, module: str | None) -> None:
        workers = arguments.get("num_workers", default)
        self.workers = max(self.workers or 0, workers or 0)
        self.framework = _TARGETS.get(module or "", self.framework)
        self.is_persistent |= bool(arguments.get("persistent_workers"))
        self.has_worker_init |= arguments.get("worker_init_fn") is not None
        if self._override is not None:
            workers = arguments["num_workers"] = self._override
        if module and not workers and self._settings.workers == 0:
            for each in _NEED_WORKERS:
                arguments.pop(each, None)
        if module and type(arguments.get("dataset")) is list:
            arguments["dataset"] = ListDataset(arguments["dataset"])
        if "dataset" in arguments:
            self._tap(arguments["dataset"], arguments.get("collate_fn"))
        # A release too old for that function can be followed into forked workers only.
        if module and workers and hasattr(sys.modules[module], "get_worker_info"):
            own = arguments.get("worker_init_fn")
            pins_draws = self._settings.pins_draws
            arguments["worker_init_fn"] = _StartWorker(own, module, self._folder, pins_draws)

    def _tap(self, dataset: Any, collate: Any) -> None:
        found = tap(dataset, self._folder, self._settings.pins_draws, collate)
        if found is not None and found not in self.taps:
            self.taps.append(found)


def set_epoch(loader: Any, epoch: int) -> None:
    """As a training loop would: tell the loader, or else its samplers and its dataset."""
    if has_method(loader, "set_epoch"):
        loader.set_epoch(epoch)
        return
    for _, each in walk({"loader": loader}):
        if has_method(type(each), "set_epoch"):
            with contextlib.suppress(TypeError):  # It takes other arguments.
                each.set_epoch(epoch)


def has_a_length(loader: Any) -> bool:
    """That of a loader over a stream is only what the dataset claims."""
    return not hasattr(loader, "dataset") or not is_stream(loader.dataset)


def _framework_of(kind: type) -> str:
    return next((each for each in _FRAMEWORKS if f"{kind.__module__}.".startswith(f"{each}.")), "")


def _takes_workers(kind: type) -> bool:
    """A dataset that is told the count is no loader, and a local class cannot be found again."""
    is_named = getattr(sys.modules.get(kind.__module__), kind.__name__, None) is kind
    is_dataset = any(each.__name__.endswith("Dataset") for each in kind.__mro__)
    start = getattr(kind, "__init__", None)
    if not (is_named and hasattr(kind, "__iter__") and inspect.isfunction(start)) or is_dataset:
        return False
    return "num_workers" in inspect.signature(start).parameters


def _count(samples: list[Any]) -> Any:
    """A bare dataset's samples may need a collate function that we do not have."""
    return importlib.import_module("numpy").zeros(len(samples))


class ListDataset(list):  # type: ignore[type-arg]
    """A list that serves as a dataset, of a class that can be patched."""


class _StartWorker:
    """A spawned worker has not inherited the tap."""

    def __init__(self, own: Any, module: str, folder: RunFolder, pins_draws: bool) -> None:
        self._own, self._module, self._folder, self._pins_draws = own, module, folder, pins_draws

    def __call__(self, worker: int) -> None:
        if self._own is not None:
            self._own(worker)
        info = importlib.import_module(self._module).get_worker_info()
        if info is not None:
            tap(info.dataset, self._folder, self._pins_draws)
