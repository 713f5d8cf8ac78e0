"""Evaluates a framework's examples on the target's loader class."""

from __future__ import annotations

import sys
from types import ModuleType

from ..adapter import Adapter
from ..core.descriptions import outcome_of
from ..core.examples import FRAMEWORKS_WITH_EXAMPLES, examples


def framework_of(adapter: Adapter) -> str | None:
    """The framework whose examples apply: the target is its loader, or a class like it."""
    bases = getattr(type(adapter).factory, "__mro__", ())
    packages = (base.__module__.partition(".")[0] for base in bases)
    found = next((name for name in packages if name in FRAMEWORKS_WITH_EXAMPLES), None)
    return found if isinstance(adapter.factory, type) else None


def evaluate(name: str, adapter: Adapter) -> str:
    example = examples()[name]
    # A worker pickles the classes that the example defines, and pickle looks for their module.
    module = sys.modules["example"] = ModuleType("example")

    def run() -> object:
        exec(example.setup, vars(module))
        vars(module)["DataLoader"] = adapter.factory
        return eval(example.expression, vars(module))

    return outcome_of(run)
