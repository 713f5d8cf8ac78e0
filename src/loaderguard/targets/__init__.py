"""Targets: the built-in ones by name, and the user's own by module or file."""

from __future__ import annotations

import difflib
import os
import shutil
import sys
from dataclasses import dataclass
from typing import Iterable


class TargetError(Exception):
    """The target cannot be found, loaded or used. The message is for the user."""


@dataclass(frozen=True)
class Recipe:
    """Source text, with which a stand-alone script does what the adapter does."""

    imports: str
    iterable_base: str
    worker_info: str
    transform: str | None = None


@dataclass(frozen=True)
class BuiltIn:
    adapter: str
    module: str
    """The framework's top-level module."""
    requirement: str
    """What to install to get it."""
    factory: str
    """The loader's class, by the name that its users know."""
    recipe: Recipe | None = None


BUILT_IN = {
    "reference": BuiltIn(
        "loaderguard.targets.reference:ReferenceAdapter",
        "numpy",
        "numpy",
        "loaderguard.loader.DataLoader",
    ),
    "torch": BuiltIn(
        "loaderguard.targets.pytorch:TorchAdapter",
        "torch",
        "torch",
        "torch.utils.data.DataLoader",
        Recipe(
            "import torch.utils.data",
            "torch.utils.data.IterableDataset",
            "torch.utils.data.get_worker_info()",
        ),
    ),
    "paddle": BuiltIn(
        "loaderguard.targets.paddlepaddle:PaddleAdapter",
        "paddle",
        "paddlepaddle",
        "paddle.io.DataLoader",
        Recipe(
            "import paddle",
            "paddle.io.IterableDataset",
            "paddle.io.get_worker_info()",
            "paddle.to_tensor(values).numpy()",
        ),
    ),
}

FRAMEWORKS = tuple(dict.fromkeys(each.module for each in BUILT_IN.values()))
"""Modules that are known to be safe to import once and fork many times."""


@dataclass(frozen=True)
class Target:
    name: str
    like: str | None = None
    python: str = sys.executable

    @property
    def built_in(self) -> BuiltIn | None:
        """The built-in target whose adapter this one uses."""
        return BUILT_IN.get(self.like or self.name)

    def preloadable(self, frameworks: Iterable[str]) -> list[str]:
        """Never the user's own module: it may start a thread, which a fork would lose."""
        adapter = [self.built_in.adapter.partition(":")[0]] if self.built_in else []
        return [*frameworks, *adapter]

    @property
    def location(self) -> tuple[str, str]:
        """For the user's own target: its module or file, and its name there."""
        place, _, attribute = self.name.rpartition(":")
        return place, attribute

    @property
    def is_file(self) -> bool:
        place = self.location[0]
        return place.endswith(".py") or os.sep in place


def resolve(name: str, like: str | None = None, python: str | None = None) -> Target:
    """Check what can be checked without starting a subject."""
    if not sys.platform.startswith("linux"):
        raise TargetError("loaderguard watches a loader through /proc, so it needs Linux")
    target = Target(name, like, _find_interpreter(python))
    if like is not None and like not in BUILT_IN:
        raise TargetError(
            f"--like: no built-in target {like!r}.{suggestion(like, list(BUILT_IN))} {_choices()}"
        )
    if name in BUILT_IN:
        if like not in (None, name):
            raise TargetError(f"--like is for your own target; {name!r} is built in")
        return target
    place, attribute = target.location
    if not place or not attribute:
        if name.rstrip(":").endswith(".py"):
            raise TargetError(f"say which function or class to check: {name.rstrip(':')}:NAME")
        raise TargetError(
            f"unknown target {name!r}.{suggestion(name, list(BUILT_IN))} {_choices()} "
            "Name your own as package.module:name or path/file.py:name."
        )
    if target.is_file and not os.path.isfile(place):
        raise TargetError(f"no such file: {os.path.abspath(place)}")
    return target


def suggestion(word: str, known: list[str]) -> str:
    near = difflib.get_close_matches(word, known, n=1) or difflib.get_close_matches(
        word.lower(), known, n=1
    )
    return f" Did you mean {near[0]!r}?" if near else ""


def _choices() -> str:
    return f"Built in: {', '.join(BUILT_IN)}."


def _find_interpreter(python: str | None) -> str:
    if python is None:
        return sys.executable
    found = shutil.which(os.path.expanduser(python))
    if found is None:
        raise TargetError(f"--python: no such interpreter: {python}")
    return os.path.abspath(found)  # not realpath: that would leave a virtual environment
