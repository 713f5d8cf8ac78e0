"""Writes files whole or not at all."""

import contextlib
import json
import os
import stat
from pathlib import Path
from typing import Any

from ..core.errors import UsageError
from ..linux import OWN_DESCRIPTORS


def require_writable(path: Path) -> None:
    """Call this before a run, so that its results are not lost at the end."""
    if path.is_dir():
        raise UsageError(f"cannot write {path}: it is a folder")
    if not path.parent.is_dir():
        raise UsageError(f"cannot write {path}: there is no folder {path.parent}")
    # A rename would replace even a file that its owner has made read-only.
    needed = [path] if path.exists() else []
    needed += [] if is_stream(path) else [Path(os.path.realpath(path)).parent]
    if not all(os.access(place, os.W_OK) for place in needed):
        raise UsageError(f"cannot write {path}: permission denied")


def is_stream(path: Path) -> bool:
    """A device, a pipe or an open descriptor, which must not be replaced."""
    return path.exists() and (not path.is_file() or any(map(path.is_relative_to, OWN_DESCRIPTORS)))


def write_text(path: Path, text: str) -> None:
    data = text.encode(errors="backslashreplace")  # A path that is not UTF-8 has surrogates.
    try:
        if is_stream(path):
            with path.open("ab") as stream:
                stream.write(data)
            return
        final = Path(os.path.realpath(path))
        draft = final.with_name(f".{final.name}.{os.getpid()}.draft")
        try:
            draft.write_bytes(data)
            if final.exists():
                _keep_permissions(final, draft)
            draft.replace(final)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None


def _keep_permissions(old: Path, new: Path) -> None:
    status = old.stat()
    with contextlib.suppress(PermissionError):  # Only root may give a file away.
        os.chown(new, status.st_uid, status.st_gid)
    new.chmod(stat.S_IMODE(status.st_mode))


def write_json(path: Path, data: dict[str, Any]) -> None:
    write_text(path, json.dumps(data, indent=2) + "\n")
