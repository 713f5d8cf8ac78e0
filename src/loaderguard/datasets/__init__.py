"""The kinds of probe dataset, one module each. They are found by listing this folder."""

from __future__ import annotations

import functools
import importlib
import pkgutil

from .base import Probe


@functools.lru_cache(maxsize=None)
def dataset_kinds() -> dict[str, type[Probe]]:
    modules = [f"{__name__}.{each.name}" for each in pkgutil.iter_modules(__path__)]
    members = [each for name in modules for each in vars(importlib.import_module(name)).values()]
    return {
        each.kind: each
        for each in members
        if isinstance(each, type) and issubclass(each, Probe) and each is not Probe
    }
