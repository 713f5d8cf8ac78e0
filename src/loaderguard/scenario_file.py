"""Scenario files: one scenario and the target that it was found on, as JSON."""

import dataclasses
import json
import os
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from . import steps
from .contradictions import contradiction
from .scenario import Dataset, Options, Scenario
from .targets import Target, resolve, suggestion
from .user_files import Invalid, read_json, require_format

FORMAT = 1
LARGEST_MIB = 1
MARKER = {"loaderguard": "scenario"}

T = TypeVar("T")


@dataclass(frozen=True)
class ScenarioFile:
    """Its fields are the file's top-level keys, other than those of the scenario."""

    format: int = dataclasses.field(default=FORMAT, metadata={"range": (1, FORMAT)})
    loaderguard: str = "scenario"
    target: str = ""
    like: str | None = None
    python: str | None = None
    found_in: str = "."
    """The working folder of the campaign, from the folder of the file."""
    note: str = ""
    name: str = ""
    leak_check: bool = False


@dataclass(frozen=True)
class Saved:
    path: Path
    header: ScenarioFile
    scenario: Scenario

    def target(
        self, name: str | None = None, like: str | None = None, python: str | None = None
    ) -> Target:
        """The file's own, unless the caller names another."""
        if name is None:
            name, like = self.header.target, like or self.header.like
            own = Target(name)
            elsewhere = self.path.parent / self.header.found_in / own.location[0]
            if own.is_file and not os.path.isfile(own.location[0]) and os.path.isfile(elsewhere):
                name = f"{os.path.realpath(elsewhere)}:{own.location[1]}"
        return resolve(name, like, python or self.header.python)


def to_json(scenario: Scenario, target: Target, folder: Path, note: str) -> dict[str, Any]:
    whole = scenario.to_json()
    return {
        **MARKER,
        "format": FORMAT,
        "target": target.name,
        "like": target.like,
        "python": None if target.python == sys.executable else target.python,
        "found_in": os.path.relpath(os.getcwd(), folder.resolve()),
        "note": note,
        **whole,
    }


def looks_like_one(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            start = file.read(400).replace(b"\0", b"")
    except OSError:
        return False
    return b'"loaderguard":"scenario"' in b"".join(start.split())


def load(path: Path) -> Saved:
    try:
        return _parse(path, read_json(path, LARGEST_MIB))
    except Invalid as error:
        raise error.in_file(path) from None


def _parse(path: Path, data: Any) -> Saved:
    if not isinstance(data, dict) or "results" in data:
        raise Invalid("", "not a scenario file")
    require_format(data.get("format"), FORMAT)
    for key in ("target", "steps"):
        if key not in data:
            raise Invalid(key, "missing")
    listed = data.pop("steps")
    options = _build(Options, data.pop("options", {}), "options.")
    dataset = _build(Dataset, data.pop("dataset", {}), "dataset.")
    header = _build(ScenarioFile, data, "")
    if not isinstance(listed, list):
        raise Invalid("steps", "must be a list")
    parsed = [_step(number, each) for number, each in enumerate(listed, 1)]
    scenario = Scenario(header.name or path.stem, parsed, options, dataset, header.leak_check)
    if problem := contradiction(scenario):
        raise Invalid("", problem)
    return Saved(path, header, replace(scenario, name=path.stem))


def _step(number: int, data: Any) -> steps.Step:
    name = data.pop("step", None) if isinstance(data, dict) else None
    if not isinstance(name, str):
        raise Invalid(f"step {number}", 'must be an object such as {"step": "iter"}')
    if name not in steps.STEP_TYPES:
        raise Invalid(
            f"step {number}",
            f"there is no step {name!r}.{suggestion(name, list(steps.STEP_TYPES))}",
        )
    return _build(steps.STEP_TYPES[name], data, f"step {number} ({name}): ")


def _build(kind: type[T], data: Any, prefix: str) -> T:
    if not isinstance(data, dict):
        raise Invalid(prefix.rstrip("."), "must be an object")
    fields = {field.name: field for field in dataclasses.fields(kind)}  # type: ignore[arg-type]
    for key, value in data.items():
        if key not in fields:
            raise Invalid(prefix + key, f"unknown key.{suggestion(key, list(fields))}")
        if problem := _misfit(fields[key], value):
            raise Invalid(prefix + key, f"must be {problem}, not {json.dumps(value)[:60]}")
    return kind(
        **{key: tuple(value) if isinstance(value, list) else value for key, value in data.items()}
    )


def _misfit(field: dataclasses.Field[Any], value: Any) -> str | None:
    """What the value should have been, if it is not."""
    declared = field.type.__name__ if isinstance(field.type, type) else str(field.type)
    if value is None and declared.endswith("| None"):
        return None
    if choices := field.metadata.get("choices"):
        return None if value in choices else f"one of {', '.join(choices)}"
    if declared.startswith("tuple"):
        fits = isinstance(value, list) and all(type(each) is int and each >= 0 for each in value)
        return None if fits else "a list of whole numbers"
    if declared.startswith("str"):
        fits = isinstance(value, str) and (field.name == "note" or value.isprintable())
        return None if fits else "text on one line"
    if declared == "bool":
        return None if isinstance(value, bool) else "true or false"
    low, high = field.metadata["range"]
    is_whole = declared.startswith("int")
    fits = type(value) in ((int,) if is_whole else (int, float)) and low <= value <= high
    return None if fits else f"a {'whole number' if is_whole else 'number'} from {low} to {high}"
