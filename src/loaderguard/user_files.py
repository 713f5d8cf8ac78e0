"""Reads files that users keep and edit. Each error names the file and the place."""

import json
import re
import tomllib
from pathlib import Path
from typing import Any

from .status import UsageError


class Invalid(Exception):  # noqa: N818 - becomes a UsageError
    def __init__(self, place: str, problem: str) -> None:
        super().__init__(f"{place}: {problem}" if place else problem)

    def in_file(self, path: Path) -> UsageError:
        return UsageError(f"{path}: {self}")


def read_text(path: Path, largest_mib: int) -> str:
    """As an editor may have saved it: with a BOM, or as UTF-16."""
    try:
        with path.open("rb") as file:
            data = file.read((largest_mib << 20) + 1)
        if len(data) > largest_mib << 20:
            raise Invalid("", f"the file may not be over {largest_mib} MiB")
        return data.decode(json.detect_encoding(data))
    except OSError as error:
        raise Invalid("", error.strerror or str(error)) from None
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise Invalid(f"line {line}", "not UTF-8 text") from None


def read_json(path: Path, largest_mib: int) -> Any:
    try:
        return json.loads(read_text(path, largest_mib), object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        cut = error.pos >= len(error.doc.rstrip()) or error.msg.startswith("Unterminated")
        problem = "the file is cut short" if cut else f"not valid JSON ({error.msg})"
        raise Invalid(f"line {error.lineno}, column {error.colno}", problem) from None
    except (RecursionError, ValueError):
        raise Invalid("", "too deeply nested, or a number is too long") from None


def parse_toml(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        last_line = f"(at line {len(text.splitlines())})"
        problem = f"not valid TOML: {error}".replace("(at end of document)", last_line)
        raise Invalid("", problem) from None


def line_of(text: str, key: str, start: int = 0) -> str:
    """Where a key of a TOML or JSON file is, or else where the search began."""
    match = re.compile(rf"""(?m)^[ \t\["']*{re.escape(key)}\b""").search(text, start)
    return line_at(text, match.start() if match else start)


def line_at(text: str, offset: int) -> str:
    return f"line {text.count(chr(10), 0, offset) + 1}"


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise Invalid(key, "this key is given twice")
        found[key] = value
    return found


def require_format(found: Any, current: int, place: str = "format") -> None:
    if type(found) is int and found > current:
        raise Invalid(
            place, f"{found} is newer than the format {current} that this loaderguard reads"
        )
    if type(found) is not int or found != current:
        raise Invalid(place, f"the format must be given, as {current}")
