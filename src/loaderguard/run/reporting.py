"""Makes a run's report. It adds what a saved report cannot work out without the target."""

import shlex
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from .. import __version__
from ..files.report import Entry, Report
from ..findings import Result
from ..regression import scenarios_by_id
from ..targets import MEMORY_CAP_MIB
from .bugs import Cause
from .guard import Guard
from .reproductions import write_bug


def report_of(
    guard: Guard,
    entries: Iterable[Entry],
    causes: Iterable[Cause] = (),
    extra: Mapping[str, Any] | None = None,
    folder: Path | None = None,
) -> Report:
    """With a folder, each new bug's files are written there."""
    target, capabilities = guard.target, guard.capabilities
    versions = {"loaderguard": __version__, "python": capabilities.python}
    versions |= capabilities.frameworks
    bugs = [each.as_bug(lambda result: command_for(result, guard)) for each in causes]
    if folder is not None:
        bugs = [write_bug(folder, each, target, versions) for each in bugs]
    return Report(
        target.name, target.like, versions, capabilities.caveats, [*entries], extra or {}, bugs
    )


def entry_for(result: Result, guard: Guard, extra: Mapping[str, Any] | None = None) -> Entry:
    return Entry(result, command_for(result, guard) if result.findings else None, extra or {})


def command_for(result: Result, guard: Guard) -> str | None:
    """What plays this scenario again, if it is one of the catalogue's."""
    if result.id not in scenarios_by_id():
        return None
    target = guard.target
    words = ["loaderguard", "check", target.name]
    words += ["--like", target.like] if target.like else []
    words += ["--python", target.python] if target.python != sys.executable else []
    words += ["--memory-cap", str(target.memory_cap)] if target.memory_cap != MEMORY_CAP_MIB else []
    words += ["--fresh"] if guard.fresh else []
    words += ["--wall-clock"] if guard.wall_clock else []
    return shlex.join([*words, "-k", result.id])
