"""Targets: the built-in ones by name, and the user's own by module or file."""

from __future__ import annotations

import os
import shutil
import sys
from dataclasses import dataclass, field
from typing import Any, Iterable

from ..core.errors import TargetError, suggestion
from .built_in import BuiltIn, built_in_targets
from .overrides import Overrides

ENTRY_POINTS = "loaderguard.targets"
MEMORY_CAP_MIB = 2048


@dataclass(frozen=True)
class Target:
    name: str
    like: str | None = None
    """A built-in target's name, or where a registered adapter is: `module:name`."""
    python: str = sys.executable
    memory_cap: int = MEMORY_CAP_MIB
    """The MiB that any one of its processes may have resident."""
    overrides: Overrides = field(default_factory=Overrides)

    @staticmethod
    def from_json(data: dict[str, Any]) -> Target:
        """For what `asdict` gave."""
        return Target(**{**data, "overrides": Overrides.of(data["overrides"])})

    @property
    def is_built_in(self) -> bool:
        return self.name in built_in_targets()

    @property
    def built_in(self) -> BuiltIn | None:
        """The built-in target whose adapter this one uses."""
        return built_in_targets().get(self.like or self.name)

    def preloadable(self, frameworks: Iterable[str]) -> list[str]:
        """The frameworks known to fork well. The preflight finds out about anything else."""
        adapter = [self.built_in.adapter.partition(":")[0]] if self.built_in else []
        later = {target.module for target in built_in_targets().values() if not target.preloaded}
        return [*(name for name in frameworks if name not in later), *adapter]

    @property
    def location(self) -> tuple[str, str]:
        """For the user's own target: its module or file, and its name there."""
        place, _, attribute = self.name.rpartition(":")
        return place, attribute

    @property
    def is_file(self) -> bool:
        place = self.location[0]
        return place.endswith(".py") or os.sep in place


def registered() -> dict[str, str]:
    """The targets that installed packages register. They cannot replace a built-in one."""
    from importlib import metadata  # Python 3.7 lacks it, and a subject never gets here.

    found = metadata.entry_points(group=ENTRY_POINTS)
    return {entry.name: entry.value for entry in found if entry.name not in built_in_targets()}


def resolve(
    name: str,
    like: str | None = None,
    python: str | None = None,
    memory_cap: int | None = None,
    overrides: Overrides | None = None,
) -> Target:
    """Check what can be checked without starting a subject."""
    if not sys.platform.startswith("linux"):
        raise TargetError("loaderguard watches a loader through /proc, so it needs Linux")
    others = registered()
    names = [*built_in_targets(), *others]
    if like is not None and like not in (*names, *others.values()):
        raise TargetError(f"--like: no target {like!r}.{_choices(like, names)}")
    target = Target(
        others.get(name, name),
        like and others.get(like, like),
        _find_interpreter(python),
        memory_cap or MEMORY_CAP_MIB,
        overrides or Overrides(),
    )
    if name in built_in_targets():
        if like not in (None, name):
            raise TargetError(f"--like is for your own target; {name!r} is built in")
        return target
    place, attribute = target.location
    if not place or not attribute:
        if name.rstrip(":").endswith(".py"):
            raise TargetError(f"say which function or class to check: {name.rstrip(':')}:NAME")
        raise TargetError(
            f"unknown target {name!r}.{_choices(name, names)} "
            "Name your own as package.module:name or path/file.py:name."
        )
    if target.is_file and not os.path.isfile(place):
        raise TargetError(f"no such file: {os.path.abspath(place)}")
    return target


def _choices(word: str, names: list[str]) -> str:
    return f"{suggestion(word, names)} Known by name: {', '.join(names)}."


def _find_interpreter(python: str | None) -> str:
    if python is None:
        return sys.executable
    found = shutil.which(os.path.expanduser(python))
    if found is None:
        raise TargetError(f"--python: no such interpreter: {python}")
    return os.path.abspath(found)  # realpath would lead out of a virtual environment.
