"""The report files that a command was asked to write."""

import argparse
import contextlib
import json
import os
import re
from collections.abc import Callable, Iterator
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
from .console import console


def _as_json(report: Report) -> str:
    # The file may be printed into a CI log. A JSON reader undoes the escape.
    return COMMAND_MARK.sub(r"\\u0023", json.dumps(as_json(report.to_json()), indent=2)) + "\n"


RENDERERS: dict[str, tuple[str, Callable[[Report], str]]] = {
    "json": ("the report", _as_json),
    "junit": ("JUnit XML", as_junit),
    "markdown": ("Markdown for a pull request", as_markdown),
    "html": ("a page with a timeline of each bug", as_html),
}
_TARGET = re.compile(r".*\.py:[\w.]*|[^\W\d][\w.]*:[^\W\d][\w.]*")
_OUTPUT_SUFFIXES = (".json", ".xml", ".md", ".html", ".htm", ".txt", ".toml")


def output_path(text: str) -> Path:
    """An argument's type. When its value is forgotten, the target takes that place."""
    path = Path(text)
    if path.suffix == ".py" or (_TARGET.fullmatch(text) and path.suffix not in _OUTPUT_SUFFIXES):
        raise argparse.ArgumentTypeError(f"{text!r} looks like a target. Is a file name missing?")
    return path


def add_report_arguments(parser: argparse.ArgumentParser, *, leaving_out: str = "") -> None:
    for name, (content, _) in RENDERERS.items():
        if name != leaving_out:
            parser.add_argument(
                f"--{name}", metavar="FILE", type=output_path, help=f"write {content} here"
            )


class DestinationError(UsageError):
    """A report cannot go where it was asked to."""


class ReportFiles:
    """Make this before the run, so that a path that will not do loses no results."""

    def __init__(self, arguments: argparse.Namespace, inputs: dict[str, Path | None]) -> None:
        """`inputs` are the files that the command reads, by what to call them."""
        self.paths = {name: path for name in RENDERERS if (path := getattr(arguments, name, None))}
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

    def finish(self, report: Report, status: int) -> None:
        """Write a run's last report. If it checked nothing, an earlier one is worth more."""
        interruption.begin_saving()
        paths = dict(self.paths)
        for name, path in self.paths.items():
            if report.checked_nothing and holds_something(path):
                del paths[name]
                console(stderr=True).print(f"loaderguard: nothing was checked, so {path} is kept")
        self._write(paths, report, status)

    def conclude(self, report: Report, status: int, show: Callable[[Report], None]) -> None:
        """The files come first, as a kill may follow. The report is shown even if they fail."""
        try:
            self.finish(report, status)
        finally:
            show(report)

    @contextlib.contextmanager
    def saving(
        self, report_so_far: Callable[[], Report], show: Callable[[Report], None]
    ) -> Iterator[None]:
        """Whatever cuts this block short, the results so far are written and shown."""
        try:
            yield
        except (Exception, KeyboardInterrupt) as error:
            interruption.begin_saving()
            report = _cut_short(report_so_far(), error)
            if not report.checked_nothing:
                self.conclude(report, status_after(error), show)
            elif isinstance(error, KeyboardInterrupt):
                self.finish(report, status_after(error))
            raise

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


def report_early_end(arguments: argparse.Namespace, error: BaseException) -> None:
    """A run with no report leaves a failure in JUnit, and an interrupted one every report."""
    if isinstance(error, DestinationError):
        return
    names = RENDERERS if isinstance(error, KeyboardInterrupt) else ["junit"]
    asked = {name: path for name in names if (path := getattr(arguments, name, None))}
    target = getattr(arguments, "target", None) or ""
    report = _cut_short(Report(target, None, {"loaderguard": __version__}, None, []), error)
    with contextlib.suppress(UsageError, OSError):  # The first error is the one to tell.
        unused = {n: p for n, p in asked.items() if not (is_stream(p) or holds_something(p))}
        ReportFiles(argparse.Namespace(**unused), {}).write(report, status_after(error))


def _cut_short(report: Report, error: BaseException) -> Report:
    if isinstance(error, KeyboardInterrupt):
        return replace(report, extra={**report.extra, "interrupted": True})
    said = str(error) if isinstance(error, UsageError) else f"{type(error).__name__}: {error}"
    return replace(report, extra={**report.extra, "error": said})
