"""Calls the user's function, and has its loader built with the number of workers that we ask for.

The loader's constructor is patched. That reaches a loader inside a wrapper, a subclass, and one
that is only built when the epoch starts, and it keeps every other argument as the user wrote it.
"""

from __future__ import annotations

import functools
import importlib
import inspect
import os
import sys
from collections.abc import Iterator, Mapping
from typing import Any, Callable

from ...adapter import BuiltForEachEpoch
from ...agent import frameworks
from ...agent.reach import reach
from ...core.errors import TargetError
from ...protocol.experiments import Answer, Experiment
from . import running_agent

_PUBLIC_MODULES = {
    "torch": "torch.utils.data",
    "paddle": "paddle.io",
    "loaderguard": "loaderguard.loader",
}
_NEED_WORKERS = ("persistent_workers", "prefetch_factor", "multiprocessing_context", "timeout")
_GIVEN = ("num_workers", "rank", "world_size")
_BARE_BATCH_SIZE = 8
_USUAL_WORKERS = 2


def parameters_of(function: Callable[..., Any]) -> dict[str, int | None]:
    """Those that we give, with their defaults."""
    parameters = inspect.signature(function).parameters
    needed = [
        name
        for name, parameter in parameters.items()
        if parameter.default is parameter.empty
        and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        and (name not in _GIVEN or parameter.kind is parameter.POSITIONAL_ONLY)
    ]
    if needed:
        raise TargetError(
            f"it needs {', '.join(needed)}, but audit gives only num_workers, rank and "
            "world_size, by keyword. Give it a default, or name a function that calls this one."
        )
    defaults = {name: parameters[name].default for name in _GIVEN if name in parameters}
    return {name: value if type(value) is int else None for name, value in defaults.items()}


class Builder:
    def __init__(self, experiment: Experiment, answer: Answer, seed: Callable[[], None]) -> None:
        """Make this before the user's import, as a loader may be built there.

        `seed` seeds the global generators as they are to be once the dataset exists.
        """
        self._experiment, self._answer = experiment, answer
        self._override, self._seed = experiment.workers, seed
        self._consumer = os.getpid()
        for seam in frameworks.LOADERS:
            if seam.name == "DataLoader":
                running_agent().also_install(seam.module, self._patch_a_framework)

    def build(self, function: Callable[..., Any], rank: int) -> Any:
        defaults, experiment, answer = parameters_of(function), self._experiment, self._answer
        answer.takes_a_rank |= "rank" in defaults
        answer.world_size = defaults.get("world_size")
        if experiment.loader_class:
            module, _, name = experiment.loader_class.partition(":")
            self._patch(getattr(importlib.import_module(module), name), None)
        given = {"rank": rank, "world_size": experiment.world_size}
        own = _USUAL_WORKERS if defaults.get("num_workers") is None else defaults["num_workers"]
        if "num_workers" in defaults:
            self._override = None  # The function may give the count to its dataset too.
            given["num_workers"] = (own or 0) if experiment.workers is None else experiment.workers
        call = functools.partial(function, **{k: v for k, v in given.items() if k in defaults})
        loader = self._as_loader(call(), call, given.get("num_workers", experiment.workers))
        if "num_workers" in defaults:
            answer.workers = own
        elif answer.workers is None:
            self._look_for_a_class(loader)
        return loader

    def _as_loader(self, made: Any, call: Callable[[], Any], workers: int | None) -> Any:
        is_indexed = hasattr(made, "__getitem__") and hasattr(made, "__len__")
        if isinstance(made, (str, bytes)) or not (is_indexed or hasattr(made, "__iter__")):
            raise TargetError(f"it returned {made!r:.60}, which is no loader or dataset")
        if isinstance(made, (tuple, Mapping)):
            raise TargetError(f"it returned a {type(made).__name__}, not one loader or dataset")
        roots = [(frameworks.root_of(base), base.__name__) for base in type(made).__mro__]
        homes = [
            root for root, name in roots if root in _PUBLIC_MODULES and name.endswith("Dataset")
        ]
        is_a_loader = hasattr(made, "__iter__") and (
            hasattr(made, "num_workers") or hasattr(made, "dataset")
        )
        if homes or (is_indexed and not is_a_loader):
            return self._load_bare(made, homes, _USUAL_WORKERS if workers is None else workers)
        # Such iterators are good for one epoch. The user's own class may well start again.
        is_one_shot = not hasattr(made, "__dict__") or roots[0][0] in frameworks.ROOTS
        return BuiltForEachEpoch(made, call) if isinstance(made, Iterator) and is_one_shot else made

    def _load_bare(self, dataset: Any, homes: list[str], workers: int) -> Any:
        root = [*homes, *(name for name in _PUBLIC_MODULES if name in sys.modules)][0]
        try:
            kind = importlib.import_module(_PUBLIC_MODULES[root]).DataLoader
        except (ImportError, SyntaxError):
            raise TargetError(
                "a dataset of no framework goes into the reference loader, which needs Python 3.11 "
                "and numpy. Return your own loader instead."
            ) from None
        return kind(dataset, batch_size=_BARE_BATCH_SIZE, num_workers=workers, collate_fn=_count)

    def _look_for_a_class(self, loader: Any) -> None:
        """A hand-written loader's class is patched from the next run on."""
        for value in reach({"loader": loader}, everything=True).objects.values():
            if _takes_workers(type(value)):
                own = getattr(value, "num_workers", None)
                self._answer.loader_class = f"{type(value).__module__}:{type(value).__name__}"
                self._answer.workers = own if type(own) is int else _USUAL_WORKERS
                return

    def _patch_a_framework(self, module: Any) -> None:
        if hasattr(module, "DataLoader"):
            self._patch(module.DataLoader, _PUBLIC_MODULES[module.__name__.partition(".")[0]])

    def _patch(self, kind: Any, framework: str | None) -> None:
        original, signature = kind.__init__, inspect.signature(kind.__init__)

        @functools.wraps(original)
        def initialise(*args: Any, **kwargs: Any) -> None:
            bound = signature.bind(*args, **kwargs)
            if os.getpid() == self._consumer:  # A worker's own loader cannot have workers.
                self._adjust(
                    bound.arguments, signature.parameters["num_workers"].default, framework
                )
            original(*bound.args, **bound.kwargs)

        kind.__init__ = initialise

    def _adjust(self, arguments: dict[str, Any], default: int, framework: str | None) -> None:
        answer = self._answer
        answer.workers = max(answer.workers or 0, arguments.get("num_workers", default) or 0)
        answer.framework = framework or answer.framework
        answer.is_persistent |= bool(arguments.get("persistent_workers"))
        if framework in (None, _PUBLIC_MODULES["loaderguard"]) and not answer.is_built:
            self._seed()  # Such a loader may draw its own seed as it is built.
        if self._override is not None:
            arguments["num_workers"] = self._override
        if (
            framework
            and not arguments.get("num_workers", default)
            and self._experiment.workers == 0
        ):
            for name in _NEED_WORKERS:
                arguments.pop(name, None)


def _takes_workers(kind: type) -> bool:
    """A dataset that is told the count is no loader, and a local class cannot be found again."""
    is_named = getattr(sys.modules.get(kind.__module__), kind.__name__, None) is kind
    is_dataset = any(base.__name__.endswith("Dataset") for base in kind.__mro__)
    start = getattr(kind, "__init__", None)
    if not (is_named and hasattr(kind, "__iter__") and inspect.isfunction(start)) or is_dataset:
        return False
    return "num_workers" in inspect.signature(start).parameters


def _count(samples: list[Any]) -> Any:
    """A bare dataset's samples may need a collate function that we do not have."""
    return importlib.import_module("numpy").zeros(len(samples))


def plain_loader(experiment: Experiment) -> Any:
    """The framework's loader with nothing of the user's in it."""
    module, numpy = (importlib.import_module(name or "") for name in (experiment.plain, "numpy"))

    class Rows(module.Dataset):  # type: ignore[misc,name-defined]
        def __len__(self) -> int:
            return 400

        def __getitem__(self, index: int) -> Any:
            return numpy.full(4, index, "float32")

    options = {"persistent_workers": True} if experiment.is_persistent else {}
    return module.DataLoader(Rows(), batch_size=8, num_workers=experiment.workers or 0, **options)
