"""The report files that a command was asked to write."""

import contextlib
import json
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from .. import __version__
from ..core.errors import UsageError
from ..core.fields import as_json
from ..files.report import Report
from ..files.report_kinds import holds_something, require_replaceable
from ..files.writing import is_stream, require_writable, write_text
from ..judge.status import Status
from ..render.html import as_html
from ..render.junit import as_junit
from ..render.markdown import as_markdown
from ..render.text import COMMAND_MARK
from . import interruption


def _as_json(report: Report) -> str:
    # The file may be printed into a CI log. A JSON reader undoes the escape.
    return COMMAND_MARK.sub(r"\\u0023", json.dumps(as_json(report.to_json()), indent=2)) + "\n"


RENDERERS: dict[str, tuple[str, Callable[[Report], str]]] = {
    "json": ("the report", _as_json),
    "junit": ("JUnit XML", as_junit),
    "markdown": ("Markdown for a pull request", as_markdown),
    "html": ("a page with a timeline of each bug", as_html),
}


class DestinationError(UsageError):
    """A report cannot go where it was asked to."""


class ReportFiles:
    """Make this before the run, so that a path that will not do loses no results."""

    def __init__(self, paths: Mapping[str, Path], inputs: Mapping[str, Path | None]) -> None:
        """`inputs` are the files that the command reads, by what to call them."""
        self.paths = dict(paths)
        taken = {os.path.realpath(path): what for what, path in inputs.items() if path is not None}
        for name, path in self.paths.items():
            own = f"the file of --{name}"
            other = taken.setdefault(os.path.realpath(path), own)
            if other != own and not is_stream(path):
                raise DestinationError(f"--{name} would overwrite {other}: {path}")
            require_writable(path)
            require_replaceable(path, name)

    @property
    def shows_scripts(self) -> bool:
        """A script is tried before it is offered, so none is written unless it will be seen."""
        return not self.paths.keys().isdisjoint({"html", "markdown"})

    def write(self, report: Report, status: int) -> None:
        """`status` is the command's exit status, or what that would be if the run ended now."""
        self._write(self.paths, report, status)

    def write_draft(self, report: Report, status: int) -> None:
        """Save what a kill would lose. A stream gets only the final report, and so do errors."""
        files = {name: path for name, path in self.paths.items() if not is_stream(path)}
        with contextlib.suppress(UsageError):
            self._write({} if report.checked_nothing else files, report, status)

    def finish(self, report: Report, status: int) -> list[Path]:
        """Write a run's last report. If it checked nothing, keep and return the earlier ones."""
        paths, kept = dict(self.paths), []
        for name, path in self.paths.items():
            if report.checked_nothing and holds_something(path):
                kept.append(paths.pop(name))
        self._write(paths, report, status)
        return kept

    @classmethod
    def write_early_end(cls, paths: Mapping[str, Path], target: str, error: BaseException) -> None:
        """A run with no report leaves a failure in JUnit, and an interrupted one every report."""
        wanted = RENDERERS if isinstance(error, KeyboardInterrupt) else ["junit"]
        with contextlib.suppress(UsageError, OSError):  # The first error is the one to tell.
            unused = {
                name: path
                for name, path in paths.items()
                if name in wanted and not (is_stream(path) or holds_something(path))
            }
            cls(unused, {}).write(cut_short(empty_report(target), error), status_after(error))

    @staticmethod
    def _write(paths: dict[str, Path], report: Report, status: int) -> None:
        """A file that cannot be written does not keep the others from it."""
        extra = {"interrupted": False, **report.extra, "exit_status": int(status)}
        errors = []
        for name, path in paths.items():
            try:
                require_replaceable(path, name)  # The run may have made a file of that name.
                write_text(path, RENDERERS[name][1](replace(report, extra=extra)))
            except (UsageError, OSError) as error:
                errors.append(str(error))
        if errors:
            raise UsageError("; ".join(errors))


def status_after(error: BaseException) -> int:
    if isinstance(error, KeyboardInterrupt):
        return interruption.exit_status()
    is_the_users = isinstance(error, UsageError) or (isinstance(error, OSError) and error.filename)
    return Status.BAD_USAGE if is_the_users else Status.INCONCLUSIVE


def empty_report(target: str) -> Report:
    return Report(target, None, {"loaderguard": __version__}, None, [])


def cut_short(report: Report, error: BaseException) -> Report:
    if isinstance(error, KeyboardInterrupt):
        return replace(report, extra={**report.extra, "interrupted": True})
    said = str(error) if isinstance(error, UsageError) else f"{type(error).__name__}: {error}"
    return replace(report, extra={**report.extra, "error": said})
