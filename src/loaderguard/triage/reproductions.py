"""The files that stand for a failure or a bug: its scenario, its script, and a report to send."""

import itertools
import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from ..core.errors import UsageError
from ..files import scenario_file
from ..files.bug import Bug
from ..files.writing import write_json, write_text
from ..findings import Finding
from ..render.markdown import as_bug_report
from ..scenario import Scenario
from ..targets import Target


def require_folder(folder: Path, flag: str = "--out") -> None:
    for each in (folder, folder / "bugs"):
        nearest = next(one for one in (each, *each.absolute().parents) if one.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise UsageError(f"{flag}: cannot write into {nearest}")


def unused_file(folder: Path, name: str) -> Path:
    """A place for a scenario file, never over an earlier run's."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"cannot make {folder}: {error.strerror}") from None
    stem = re.sub(r"[^\w-]+", "-", name).strip("-")
    stems = (stem + (f"-{n}" if n > 1 else "") for n in itertools.count(1))
    return folder / f"{next(each for each in stems if not any(folder.glob(f'{each}.*')))}.json"


def write_reproduction(
    file: Path, scenario: Scenario, finding: Finding, target: Target, script: str | None
) -> None:
    note = ascii(f"{finding.kind}: {finding.message}")[1:-1]
    write_json(file, scenario_file.to_json(scenario, target, file.parent, note))
    if script is not None:
        write_text(file.with_suffix(".py"), script)


def write_bug(folder: Path, bug: Bug, target: Target, versions: Mapping[str, str]) -> Bug:
    """Returns the bug with the paths of its files. A known one has none."""
    if bug.known is not None or bug.scenario is None:
        return bug
    file = unused_file(folder / "bugs", bug.id)
    write_reproduction(file, bug.scenario, bug.finding, target, bug.script_text)
    write_text(file.with_suffix(".md"), as_bug_report(bug, versions))
    script = None if bug.script_text is None else str(file.with_suffix(".py"))
    return replace(bug, script=script, again=shlex.join(["loaderguard", "replay", str(file)]))
