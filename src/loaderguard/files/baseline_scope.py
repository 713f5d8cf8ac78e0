"""What a baseline was made on: its target, and the flags that change what a run can find."""

import os
from collections import Counter
from collections.abc import Collection
from pathlib import Path

from ..contract import Contract
from ..core.fields import as_json
from ..targets import MEMORY_CAP_MIB, Target

_OPTION = "--option "
_FRESH, _WALL_CLOCK = "--fresh", "--wall-clock"


def name_for(baseline: Path, target: Target) -> str:
    """A file is named from the baseline's folder, so that the name holds in every checkout."""
    if not target.is_file:
        return target.name
    folder, file = os.path.split(target.location[0])
    place = os.path.join(os.path.realpath(folder), file)
    name = f"{os.path.relpath(place, os.path.realpath(baseline.parent))}:{target.location[1]}"
    return str(as_json(name))


def is_named(name: str, baseline: Path, target: Target) -> bool:
    """Whether the baseline's `name` is the target, which has a name as a file and as a module."""
    if name == name_for(baseline, target):
        return True
    return not _places(Target(name), baseline.parent).isdisjoint(_places(target, Path()))


def _places(target: Target, folder: Path) -> set[tuple[str, str]]:
    place, attribute = target.location
    if target.is_file:
        return {(os.path.realpath(folder / place), attribute)}
    if not place:
        return set()
    stem = place.replace(".", os.sep)
    files = (f"{root}/{stem}{end}" for root in (".", "src") for end in (".py", "/__init__.py"))
    return {(os.path.realpath(file), attribute) for file in files if os.path.isfile(file)}


def flags_of(target: Target, *, fresh: bool = False, wall_clock: bool = False) -> list[str]:
    """One flag for each value, spelled in one way however it was typed."""
    overrides = target.overrides
    contract = overrides.applied_to(Contract())
    fields = sorted(overrides.contract_fields)
    optional = {
        f"--like {target.like}": target.like,
        f"--dataset {overrides.dataset}": overrides.dataset,
        f"--memory-cap {target.memory_cap}": target.memory_cap != MEMORY_CAP_MIB,
        _FRESH: fresh,
        _WALL_CLOCK: wall_clock,
    }
    return [
        *(f"{_OPTION}{name}={v}" for name, values in overrides.options.items() for v in values),
        *(f"--rename {ours}={theirs}" for ours, theirs in overrides.renames.items()),
        *(f"--contract {name}={getattr(contract, name)}" for name in fields),
        *(flag for flag, is_given in optional.items() if is_given),
    ]


def covers(run: Collection[str], recorded: Collection[str] | None, needs: Collection[str]) -> bool:
    """Whether a run with these flags can find all that one with the recorded flags could.

    `needs` are the values of options that matter, as NAME=VALUE. Nothing else is asked of the run
    if no flags were recorded.
    """
    needed = {_OPTION + value for value in needs}
    if recorded is None:
        return needed.issubset(run)
    settled = set(map(_name, needed))
    wanted = needed | {flag for flag in recorded if _name(flag) not in settled}
    harmless = {_FRESH, _WALL_CLOCK, *(_name(f) for f in wanted if f.startswith(_OPTION))}
    return wanted.issubset(run) and all(f in wanted or _name(f) in harmless for f in run)


def copies_to_run(run: Collection[str], needs: Collection[str]) -> int:
    """A scenario has a copy for each value. All count, unless `needs` says which one matters."""
    counts = Counter(_name(flag) for flag in run if flag.startswith(_OPTION))
    varied = {name for name, count in counts.items() if count > 1}
    return max(counts.values()) if varied - {_name(_OPTION + value) for value in needs} else 1


def _name(flag: str) -> str:
    return flag.partition("=")[0]
