"""The two files that stand for a failure: its scenario, and a script."""

import itertools
import os
import re
from pathlib import Path

from ..core.errors import UsageError
from ..files import scenario_file
from ..files.writing import write_json, write_text
from ..findings import Result
from ..render.scripts import render_script
from .guard import Guard


def require_folder(folder: Path) -> None:
    nearest = next(each for each in (folder, *folder.absolute().parents) if each.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise UsageError(f"--out: cannot write into {nearest}")


def unused_file(folder: Path, name: str) -> Path:
    """A place for a scenario file, never over an earlier run's."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"cannot make {folder}: {error.strerror}") from None
    stem = re.sub(r"[^\w-]+", "-", name).strip("-")
    stems = (stem + (f"-{n}" if n > 1 else "") for n in itertools.count(1))
    return folder / f"{next(each for each in stems if not any(folder.glob(f'{each}.*')))}.json"


def write_reproduction(file: Path, result: Result, guard: Guard) -> None:
    note = ascii(f"{result.findings[0].kind}: {result.findings[0].message}")[1:-1]
    write_json(file, scenario_file.to_json(result.scenario, guard.target, file.parent, note))
    write_text(file.with_suffix(".py"), render_script(result, guard.target, guard.capabilities))
