"""Waits for a framework's import. Until then, a process has loaded nothing else of the agent."""

from __future__ import annotations

import sys

TYPE_CHECKING = False  # Importing `typing` would slow every process down.
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from typing import Any

_FRAMEWORKS = ("torch", "torchdata", "paddle", "loaderguard")


class _Finder:
    """Finds nothing itself. It has the hooks installed once a module that they need has run."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name.partition(".")[0] not in _FRAMEWORKS and f"{__package__}.hooks" not in sys.modules:
            return None
        from . import hooks

        if not getattr(hooks, "INSTALLERS", {}).get(name):  # The module may itself be loading.
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (f.find_spec(name, path, target) for f in later if hasattr(f, "find_spec"))
        spec = next(filter(None, specs), None)
        if spec is not None:
            hooks.after_import(name, spec.loader)
        return spec


sys.meta_path.insert(0, _Finder())
