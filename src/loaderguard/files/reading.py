"""Reads files that users keep and edit. Each error names the file and the place."""

import contextlib
import json
import os
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..core.errors import UsageError
from .toml_text import first_excess


class Invalid(Exception):  # noqa: N818 - becomes a UsageError
    def __init__(self, place: str, problem: str) -> None:
        super().__init__(f"{place}: {problem}" if place else problem)


@contextlib.contextmanager
def errors_in(path: Path) -> Iterator[None]:
    try:
        yield
    except Invalid as error:
        raise UsageError(f"{path}: {error}") from None
    except MemoryError:
        raise UsageError(f"{path}: there is not enough memory to read it") from None


def read_bytes(path: Path, largest_mib: int) -> bytes:
    """A file is refused by its size. A pipe or a device has none, and is read up to the limit."""
    limit, data = largest_mib << 20, bytearray()
    try:
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            while size <= limit and (chunk := file.read(1 << 20)):
                data += chunk
                size = len(data)
    except OSError as error:
        raise Invalid("", error.strerror or str(error)) from None
    if size > limit:
        raise Invalid("", f"the file may not be over {largest_mib} MiB")
    return bytes(data)


def read_text(path: Path, largest_mib: int) -> str:
    """An editor may have saved the file with a BOM, or as UTF-16."""
    data = read_bytes(path, largest_mib)
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise Invalid(f"line {line}", "not UTF-8 text") from None


def read_json(path: Path, largest_mib: int) -> Any:
    try:
        return json.loads(read_text(path, largest_mib), object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        cut = error.pos >= len(error.doc.rstrip()) or error.msg.startswith("Unterminated")
        problem = "the file is cut short" if cut else f"not valid JSON ({error.msg})"
        problem += "" if cut else _excerpt(error.doc, error.lineno, error.colno)
        raise Invalid(f"line {error.lineno}, column {error.colno}", problem) from None
    except (RecursionError, ValueError):
        raise Invalid("", "too deeply nested, or a number is too long") from None


def parse_toml(text: str) -> dict[str, Any]:
    if excess := first_excess(text):
        raise Invalid(f"line {excess[0]}", excess[1])
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        last_line = f"(at line {len(text.splitlines())})"
        problem = f"not valid TOML: {error}".replace("(at end of document)", last_line)
        if place := re.search(r"at line (\d+), column (\d+)\)$", problem):
            problem += _excerpt(text, int(place[1]), int(place[2]))
        raise Invalid("", problem) from None


def _excerpt(text: str, line: int, column: int) -> str:
    """The text at an error, spelled out, since the cause may be a character that does not show."""
    rest = text.split("\n", line)[line - 1][column - 1 :][:20]
    return f", where it has {rest!a}" if rest else ""


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise Invalid(key, "this key is given twice")
        found[key] = value
    return found


def require_format(data: dict[str, Any], current: int) -> None:
    """Call this before validation, as a newer format may differ in any way."""
    found = data.get("format")
    if type(found) is int and found > current:
        problem = f"{found} is newer than the format {current} that this loaderguard reads"
        raise Invalid("format", problem)
    if type(found) is not int or found < 1:
        given = f", not {found!a:.40}" if "format" in data else ""
        raise Invalid("format", f"the format must be given, as {current}{given}")
