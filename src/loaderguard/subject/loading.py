"""Imports a target and finds its adapter."""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import os
import sys
from importlib.machinery import SourceFileLoader
from types import ModuleType
from typing import Any

from ..adapter import Adapter
from ..core.errors import TargetError, suggestion
from ..steps.inspection import imported
from ..targets import Target
from ..targets.built_in import BuiltIn, built_in_targets, frameworks
from .plain import Plain, TakesIterables


def extend_path(target_json: dict[str, Any]) -> None:
    """Add the folder that `python file.py` or `python -m module` would. Workers inherit it.

    It goes after the standard library, so that a `queue.py` there cannot break multiprocessing.
    """
    target = Target.from_json(target_json)
    if not target.is_built_in:
        folder = import_root(target.location[0])[0] if target.is_file else os.getcwd()
        stdlib = os.path.dirname(os.__file__)
        own = (at for at, entry in enumerate(sys.path) if entry.startswith(stdlib))
        after = max((at for at in own if "-packages" not in sys.path[at]), default=0)
        sys.path.insert(after + 1, folder)


def load_adapter(target: Target) -> Adapter:
    adapter = _adapter_for(target)
    adapter.renames = {**adapter.renames, **target.overrides.renames}
    return adapter


def _adapter_for(target: Target) -> Adapter:
    adapter: type[Adapter] = TakesIterables if target.overrides.dataset == "iterable" else Plain
    if target.built_in:
        adapter = _built_in_adapter(target.built_in)
    elif target.like:
        adapter = _registered_adapter(target.like)
    if target.is_built_in:
        return adapter()
    found = load_function(target)
    if isinstance(found, type) and issubclass(found, Adapter):
        if target.like:
            raise TargetError(f"{target.location[1]} is an adapter already; leave out --like")
        return found()
    base = None if target.like else base_of(found)
    return (_built_in_adapter(base) if base else adapter)(found)


def base_of(factory: Any) -> BuiltIn | None:
    """The built-in target whose loader is the nearest base class of the factory."""
    classes = {imported(target.factory): target for target in built_in_targets().values()}
    for base in getattr(getattr(factory, "func", factory), "__mro__", ()):
        # Some adapters build their framework's class through a function, with other arguments.
        if base in classes and _built_in_adapter(classes[base]).factory is base:
            return classes[base]
    return None


def load_function(target: Target) -> Any:
    """The function or class that the user's own target names."""
    place, attribute = target.location
    found = _find(import_target(target), attribute, place)
    if not callable(found):
        raise TargetError(
            f"{target.name} is {type(found).__name__}, not a function or class that makes a loader"
        )
    return found


def import_target(target: Target) -> ModuleType:
    """The module of the user's own target."""
    place = target.location[0]
    return _import_file(place) if target.is_file else _import_module(place)


def _built_in_adapter(built_in: BuiltIn) -> type[Adapter]:
    if importlib.util.find_spec(built_in.module) is None:
        raise TargetError(
            f"{built_in.module} is not installed for {sys.executable}. Install it there "
            f"({sys.executable} -m pip install {built_in.requirement}), "
            "or name an interpreter that has it with --python."
        )
    module, _, name = built_in.adapter.partition(":")
    adapter: type[Adapter] = getattr(importlib.import_module(module), name)
    return adapter


def _registered_adapter(location: str) -> type[Adapter]:
    module, _, name = location.partition(":")
    found = _find(_import_module(module), name, module)
    return found if isinstance(found, type) and issubclass(found, Adapter) else Adapter


def not_installed() -> dict[str, str]:
    files = {name: getattr(sys.modules.get(name), "__file__", None) for name in frameworks()}
    return {
        name: os.path.dirname(file)
        for name, file in files.items()
        if file and "-packages/" not in file
    }


def framework_versions() -> dict[str, str]:
    """The frameworks that are loaded. A fork server imports them in this order."""
    return {name: _version_of(name) for name in frameworks() if name in sys.modules}


def dependency_versions() -> dict[str, str]:
    """Of the packages that are loaded and state one. Some of the standard library's do, too."""
    stdlib, found = os.path.dirname(os.__file__), {}
    for name, module in list(sys.modules.items()):
        about = vars(module) if type(module) is ModuleType else {}
        version, file = about.get("__version__"), str(about.get("__file__") or stdlib)
        is_standard = file.startswith(stdlib) and "-packages" not in file
        if isinstance(version, str) and not (is_standard or "." in name or name == "loaderguard"):
            found[ascii(name)[1:-1]] = ascii(str(version))[1:-1]
    return found


def _version_of(framework: str) -> str:
    version = str(getattr(sys.modules[framework], "__version__", ""))
    version = version or getattr(sys.modules.get(f"{framework}.version"), "VERSION", "")
    if not version[:1].isdigit():
        with contextlib.suppress(ImportError):
            return str(
                importlib.import_module("importlib.metadata").version(frameworks()[framework])
            )
    return version


def _import_module(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name and f"{name}.".startswith(f"{error.name}."):
            raise TargetError(
                f"no module {name!r} in {os.getcwd()} or installed for {sys.executable}"
            ) from None
        raise


def import_root(path: str) -> tuple[str, str]:
    """The folder from which a file is imported, and its module name from there."""
    folder, file = os.path.split(os.path.abspath(path))
    name = os.path.splitext(file)[0].replace(".", "_")
    while os.path.exists(os.path.join(folder, "__init__.py")):
        folder, package = os.path.split(folder)
        name = f"{package}.{name}"
    return folder, name


def _import_file(path: str) -> ModuleType:
    name = import_root(path)[1]
    package = name.rpartition(".")[0]
    if package:
        importlib.import_module(package)
    if name in sys.modules:
        if os.path.realpath(getattr(sys.modules[name], "__file__", None) or "") == os.path.realpath(
            path
        ):
            return sys.modules[name]
        name += "_target"  # The file has the name of another module, such as queue.py.
    loader = SourceFileLoader(name, os.path.abspath(path))
    spec = importlib.util.spec_from_loader(name, loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


def _find(module: ModuleType, attribute: str, place: str) -> Any:
    found: Any = module
    for part in attribute.split("."):
        if not hasattr(found, part):
            public = [name for name in dir(found) if not name.startswith("_")]
            raise TargetError(f"{place} has no {attribute!r}.{suggestion(part, public)}")
        found = getattr(found, part)
    return found
