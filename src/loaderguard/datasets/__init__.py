"""The kinds of probe dataset, one module each. They are found by listing this folder."""

from __future__ import annotations

import functools
import importlib
import pkgutil

from .base import Probe


@functools.lru_cache(maxsize=None)
def dataset_kinds() -> dict[str, type[Probe]]:
    modules = [f"{__name__}.{module.name}" for module in pkgutil.iter_modules(__path__)]
    members = [
        member for name in modules for member in vars(importlib.import_module(name)).values()
    ]
    return {
        member.kind: member
        for member in members
        if isinstance(member, type) and issubclass(member, Probe) and member is not Probe
    }
