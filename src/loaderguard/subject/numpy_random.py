"""Imports `numpy.random` into a template, in a way that its subjects cannot tell.

numpy 2 imports it on first use, and so each forked worker that seeds it pays 15 ms. A plain
import in the template would give every worker and rank the same global state. So the modules are
kept out of sight, and each process gets them, newly seeded, when it first asks.
"""

from __future__ import annotations

import importlib
import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

_NAME = "numpy.random"


def import_ahead() -> None:
    if "numpy" not in sys.modules or _NAME in sys.modules:
        return
    importlib.import_module(_NAME)
    names = [each for each in sys.modules if f"{each}.".startswith(f"{_NAME}.")]
    sys.meta_path.insert(0, _Imported({name: sys.modules.pop(name) for name in names}))
    del vars(sys.modules["numpy"])["random"]


class _Imported(MetaPathFinder, Loader):
    def __init__(self, modules: dict[str, ModuleType]) -> None:
        self._modules = modules

    def find_spec(self, name: str, *_: object, **__: object) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in self._modules else None

    def exec_module(self, module: ModuleType) -> None:
        """An import gives whatever is in `sys.modules` at its end."""
        if module.__name__ == _NAME:
            self._modules[_NAME].seed()
        sys.modules.update(self._modules)
