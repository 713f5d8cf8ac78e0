"""Makes a run's report. It adds what a saved report cannot work out without the target."""

import shlex
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .. import __version__
from ..core.options import without_option_values
from ..files.bug import Bug
from ..files.own_regressions import Suite
from ..files.report import Entry, Report
from ..findings import Result
from ..run.session import Session
from ..targets import MEMORY_CAP_MIB
from .bug_folder import BugFolder
from .bugs import with_commands
from .masking import named_in_the_suite


def report_of(
    session: Session,
    entries: Iterable[Entry],
    bugs: Iterable[Bug] = (),
    extra: Mapping[str, Any] | None = None,
    folder: BugFolder | None = None,
) -> Report:
    """With a folder, each new bug's files are written there."""
    target, capabilities = session.target, session.capabilities
    versions = {"loaderguard": __version__, "python": capabilities.python}
    versions |= capabilities.frameworks
    entries = list(entries)
    bugs = with_commands(bugs, entries)
    if folder is not None:
        bugs = folder.write(bugs, target, versions)
    about = {
        "overrides": target.overrides.to_json(),
        "features": capabilities.features,
        "lost": capabilities.lost,
        "hints": capabilities.hints,
    }
    extra = {**about, **(extra or {})}
    return Report(target.name, target.like, versions, capabilities.caveats, entries, extra, bugs)


def entry_for(result: Result, session: Session, suite: Suite) -> Entry:
    """A result with findings gets the command that runs it again."""
    ids = [named_in_the_suite(result)]
    return Entry(result, command_for(ids, session, suite) if result.findings else None)


def command_for(
    ids: Sequence[str], session: Session, suite: Suite, more: Sequence[str] = ()
) -> str:
    """The `check` that runs these scenarios as this session does."""
    target = session.target
    words = ["loaderguard", "check", target.name]
    words += ["--like", target.like] if target.like else []
    words += ["--python", target.python] if target.python != sys.executable else []
    words += ["--memory-cap", str(target.memory_cap)] if target.memory_cap != MEMORY_CAP_MIB else []
    words += (word for flag in target.overrides.as_flags() for word in flag)
    words += ["--fresh"] if session.fresh else []
    words += ["--wall-clock"] if session.wall_clock else []
    for path in suite.paths if any(without_option_values(i) in suite.own for i in ids) else ():
        words += ["--regressions", str(path)]
    return shlex.join([*words, *more, "-k", " or ".join(ids)])
