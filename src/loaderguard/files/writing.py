"""Writes files whole or not at all."""

import json
import os
from pathlib import Path
from typing import Any

from ..core.errors import UsageError
from ..subject.linux import OWN_DESCRIPTORS


def require_writable(path: Path) -> None:
    """This is asked before a run, so that its results are not lost at the end."""
    if path.is_dir():
        raise UsageError(f"cannot write {path}: it is a folder")
    if not path.parent.is_dir():
        raise UsageError(f"cannot write {path}: there is no folder {path.parent}")
    if not os.access(path if is_stream(path) else path.resolve().parent, os.W_OK):
        raise UsageError(f"cannot write {path}: permission denied")


def is_stream(path: Path) -> bool:
    """A device, a pipe or an open descriptor, which must not be replaced."""
    return path.exists() and (not path.is_file() or any(map(path.is_relative_to, OWN_DESCRIPTORS)))


def write_text(path: Path, text: str) -> None:
    try:
        if is_stream(path):
            with path.open("a", encoding="utf-8") as stream:
                stream.write(text)
            return
        final = path.resolve()
        draft = final.with_name(f".{final.name}.{os.getpid()}.draft")
        try:
            draft.write_text(text, encoding="utf-8")
            draft.replace(final)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None


def write_json(path: Path, data: dict[str, Any]) -> None:
    write_text(path, json.dumps(data, indent=2) + "\n")
