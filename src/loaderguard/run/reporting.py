"""Makes a run's report. It adds what a saved report cannot work out without the target."""

import shlex
import sys
from collections.abc import Iterable, Mapping
from typing import Any

from .. import __version__
from ..files.report import Entry, Report
from ..findings import Result
from ..regression import scenarios_by_id
from ..render.scripts import render_script
from ..targets import MEMORY_CAP_MIB
from .guard import Guard


def report_of(
    guard: Guard, entries: Iterable[Entry], extra: Mapping[str, Any] | None = None
) -> Report:
    target, capabilities = guard.target, guard.capabilities
    versions = {"loaderguard": __version__, "python": capabilities.python}
    versions |= capabilities.frameworks
    return Report(target.name, target.like, versions, capabilities.caveats, [*entries], extra or {})


def entry_for(result: Result, guard: Guard, extra: Mapping[str, Any] | None = None) -> Entry:
    if not result.findings:
        return Entry(result, extra=extra or {})
    script = render_script(result, guard.target, guard.capabilities)
    return Entry(result, command_for(result, guard), script, extra or {})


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
