"""Tells our own reports from other files, so that a report replaces only one of its kind."""

import contextlib
import re
from pathlib import Path

from ..core.errors import UsageError
from .reading import Invalid, read_json
from .report import FORMAT, LARGEST_MIB
from .writing import is_stream

_HEAD_BYTES = 4096
_HEADS = {
    "json": ("JSON", rb"(\xef\xbb\xbf)?\s*\{"),
    "junit": ("JUnit", rb'<\?xml.*<testsuite [^>]*name="loaderguard '),
    "markdown": ("Markdown", rb"## loaderguard on "),
    "html": ("HTML", rb"<!doctype html>.*<title>loaderguard: "),
}


def holds_something(path: Path) -> bool:
    return path.is_file() and not is_stream(path) and path.stat().st_size > 0


def require_replaceable(path: Path, kind: str) -> None:
    """`kind` is the name of the report's flag."""
    if not holds_something(path):
        return
    label, pattern = _HEADS[kind]
    with path.open("rb") as file:
        has_our_head = re.match(pattern, file.read(_HEAD_BYTES), re.DOTALL)
    if not has_our_head or (kind == "json" and not _is_json_report(path)):
        raise UsageError(
            f"--{kind} would overwrite {path}, which is not a report that loaderguard wrote as "
            f"{label}. Give another name, or remove the file."
        )


def _is_json_report(path: Path) -> bool:
    with contextlib.suppress(Invalid):
        data = read_json(path, LARGEST_MIB)
        if type(found := data.get("format")) is int and found > FORMAT:
            raise UsageError(f"{path} has the newer format {found}, and is not overwritten")
        return bool(data.keys() >= {"format", "target", "results"})
    return False
