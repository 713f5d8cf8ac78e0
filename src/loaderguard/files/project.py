"""Adds our table and our tox environment to a project's files. It only ever appends."""

import codecs
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import tomlkit

from .reading import Invalid, errors_in, parse_toml, read_text
from .writing import write_text

ENVIRONMENT = "loaderguard"
_PASSED = ["PYTHONPATH", "LOADERGUARD_*"]


def settings_in(folder: Path) -> dict[str, Any] | None:
    table = _tools_in(folder).get("loaderguard")
    return table if isinstance(table, dict) else None


def add_settings(folder: Path, settings: Mapping[str, Any]) -> str:
    """Like the next, it returns a line that says what was done."""
    if settings_in(folder) is not None:
        return "pyproject.toml: it has [tool.loaderguard], which was left as it is"
    _append(folder / "pyproject.toml", tomlkit.dumps({"tool": {"loaderguard": settings}}))
    return "pyproject.toml: added [tool.loaderguard]"


def add_tox_environment(
    folder: Path, requirements: Sequence[str], remarks: Sequence[str] = ()
) -> str:
    """The environment goes into the file that tox reads, as a new tox.ini would hide any other.

    The remarks go above it as comments, and into the text that is returned.
    """
    comments = "".join(f"# {remark}\n" for remark in remarks)
    added = "".join(
        [f"added the environment {ENVIRONMENT}", *(f"\n  {remark}" for remark in remarks)]
    )
    is_a_package = (folder / "setup.py").exists() or "project" in _toml_in(
        folder / "pyproject.toml"
    )
    values: dict[str, Any] = {"pass_env": _PASSED, "deps": list(requirements)}
    values = values if is_a_package else {"package": "skip", **values}
    file, keys = _tox_file(folder)
    if keys is None:
        if re.search(rf"^\[testenv:{ENVIRONMENT}\]", _text_of(file), re.MULTILINE):
            return f"{file.name}: it has the environment {ENVIRONMENT}, which was left as it is"
        head = "" if file.exists() else f"[tox]\nenv_list = {ENVIRONMENT}\n\n"
        _append(file, head + comments + _as_ini(values))
        return f"{file.name}: {added}"
    tox = _toml_in(file)
    for key in keys:
        tox = tox[key]
    if ENVIRONMENT in tox.get("env", {}) or f"[testenv:{ENVIRONMENT}]" in str(tox):
        return f"{file.name}: it has the environment {ENVIRONMENT}, which was left as it is"
    if "legacy_tox_ini" in tox:
        return f"{file.name}: put this into legacy_tox_ini yourself:\n{comments}{_as_ini(values)}"
    command = '["loaderguard", "check", { replace = "posargs", extend = true }]'
    header = ".".join([*keys, "env", ENVIRONMENT])
    _append(file, f"{comments}[{header}]\n{tomlkit.dumps(values)}commands = [{command}]\n")
    return f"{file.name}: {added}"


def _tox_file(folder: Path) -> tuple[Path, list[str] | None]:
    """In tox's own order. A TOML file comes with the keys that lead to tox's table."""
    if (folder / "tox.ini").exists():
        return folder / "tox.ini", None
    if "[tox:tox]" in _text_of(folder / "setup.cfg"):
        return folder / "setup.cfg", None
    if "tox" in _tools_in(folder):
        return folder / "pyproject.toml", ["tool", "tox"]
    return (
        (folder / "tox.toml", []) if (folder / "tox.toml").exists() else (folder / "tox.ini", None)
    )


def _as_ini(values: Mapping[str, Any]) -> str:
    lines = [f"[testenv:{ENVIRONMENT}]"]
    for key, value in values.items():
        lines += (
            [f"{key} =", *(f"    {item}" for item in value)]
            if isinstance(value, list)
            else [f"{key} = {value}"]
        )
    lines.append("commands = loaderguard check {posargs}\n")
    return "\n".join(lines).replace("#", "\\#")  # tox takes a bare one for a comment.


def _text_of(file: Path) -> str:
    with errors_in(file):
        return read_text(file, largest_mib=16) if file.exists() else ""


def _toml_in(file: Path) -> dict[str, Any]:
    with errors_in(file):
        return parse_toml(text) if (text := _text_of(file)) else {}


def _tools_in(folder: Path) -> dict[str, Any]:
    tools = _toml_in(folder / "pyproject.toml").get("tool")
    return tools if isinstance(tools, dict) else {}


def _append(file: Path, addition: str) -> None:
    old = _text_of(file)
    if old:
        addition = ("\n" if old.endswith("\n") else "\n\n") + addition
    text = old + (addition.replace("\n", "\r\n") if "\r\n" in old else addition)
    if file.suffix == ".toml":
        with errors_in(file):
            try:
                parse_toml(text)
            except Invalid:  # A table that is written inline cannot be added to from outside.
                raise Invalid(
                    "", f"this cannot be appended, so add it yourself:{addition}"
                ) from None
    has_bom = file.exists() and file.read_bytes().startswith(codecs.BOM_UTF8)
    write_text(file, ("\ufeff" if has_bom else "") + text)
