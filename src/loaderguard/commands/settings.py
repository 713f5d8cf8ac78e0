"""Options from `[tool.loaderguard]` in the nearest pyproject.toml. The command line wins."""

import argparse
import math
import os
from pathlib import Path
from typing import Any

from ..reports import RENDERERS
from ..targets import Target, suggestion
from ..user_files import Invalid, line_of, parse_toml, read_text

_TYPES: dict[str, type] = {
    **dict.fromkeys(("target", "like", "python", "k"), str),
    **dict.fromkeys(("baseline", *RENDERERS), Path),
    **dict.fromkeys(("jobs", "memory-cap"), int),
    "seconds": float,
    "fresh": bool,
}
_WANTED = {
    str: "text",
    Path: "a path",
    int: "a whole number above 0",
    float: "a number above 0",
    bool: "true or false",
}
_OF_THE_TARGET = ("like", "python", "baseline", "k", *RENDERERS)


def apply_settings(arguments: argparse.Namespace, *, leaving_out: tuple[str, ...] = ()) -> None:
    here = Path.cwd()
    file = next(
        (f for each in (here, *here.parents) if (f := each / "pyproject.toml").is_file()), None
    )
    if file is None:
        return
    try:
        settings = _read(file)
    except Invalid as error:
        raise error.in_file(file) from None
    named = [each for each in (settings.get("target"), arguments.target) if each is not None]
    if len(set(map(_spelled_alike, named))) > 1:
        leaving_out += _OF_THE_TARGET
    for key, value in settings.items():
        name = key.replace("-", "_")
        if key not in leaving_out and getattr(arguments, name, "not an option") is None:
            setattr(arguments, name, value)


def _spelled_alike(name: str) -> tuple[str, str]:
    target = Target(name)
    place, attribute = target.location
    return os.path.realpath(place) if target.is_file else place, attribute


def _read(file: Path) -> dict[str, Any]:
    if not os.access(file, os.R_OK) or b"loaderguard" not in file.read_bytes().replace(b"\0", b""):
        return {}  # whatever is wrong with it is not ours to say
    text = read_text(file, largest_mib=16)
    tools = parse_toml(text).get("tool")
    table = tools.get("loaderguard", {}) if isinstance(tools, dict) else {}
    start = max(0, text.find("tool.loaderguard"))
    if not isinstance(table, dict):
        raise Invalid(line_of(text, "loaderguard", start), "tool.loaderguard must be a table")
    for key, value in table.items():
        if key not in _TYPES:
            problem = f"unknown key {key!r}.{suggestion(key, list(_TYPES))}"
            raise Invalid(line_of(text, key, start), problem)
        if not _fits(_TYPES[key], value):
            raise Invalid(line_of(text, key, start), f"{key} must be {_WANTED[_TYPES[key]]}")
    return {key: _from_here(key, value, file.parent) for key, value in table.items()}


def _fits(kind: type, value: Any) -> bool:
    if kind in (int, float):
        return type(value) in (int, kind) and 0 < value < math.inf
    return type(value) is bool if kind is bool else isinstance(value, str) and "\0" not in value


def _from_here(key: str, value: Any, folder: Path) -> Any:
    """Paths in the file are relative to the file."""
    is_path = _TYPES[key] is Path or (key == "python" and os.sep in value)
    if is_path or (key == "target" and Target(value).is_file):
        value = os.path.expanduser(value)
        value = value if os.path.isabs(value) else os.path.relpath(folder / value)
        value = os.path.abspath(value) if key == "python" else value
    return _TYPES[key](value)
