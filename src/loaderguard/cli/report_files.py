"""The report files that a command was asked to write."""

import argparse
import contextlib
import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from ..core.errors import UsageError
from ..files.reading import Invalid, read_json
from ..files.report import FORMAT, LARGEST_MIB, Report
from ..files.scenario_file import looks_like_one
from ..files.writing import is_stream, require_writable, write_text
from ..render.html import as_html
from ..render.junit import as_junit
from ..render.markdown import as_markdown

RENDERERS: dict[str, tuple[str, Callable[[Report], str]]] = {
    "json": ("the report", lambda report: json.dumps(report.to_json(), indent=2) + "\n"),
    "junit": ("JUnit XML", as_junit),
    "markdown": ("Markdown for a pull request", as_markdown),
    "html": ("a page with a timeline of each bug", as_html),
}


def add_report_arguments(parser: argparse.ArgumentParser, *, leaving_out: str = "") -> None:
    for name, (content, _) in RENDERERS.items():
        if name != leaving_out:
            parser.add_argument(
                f"--{name}", metavar="FILE", type=Path, help=f"write {content} here"
            )


class ReportFiles:
    """It is made before the run, so that a path that will not do loses no results."""

    def __init__(self, arguments: argparse.Namespace, inputs: dict[str, Path | None]) -> None:
        """`inputs` are the files that the command reads, by what to call them."""
        self.paths = {name: path for name in RENDERERS if (path := getattr(arguments, name, None))}
        taken = {path.resolve(): what for what, path in inputs.items() if path is not None}
        for name, path in self.paths.items():
            require_writable(path)
            own = f"the file of --{name}"
            if (other := taken.setdefault(path.resolve(), own)) != own and not is_stream(path):
                raise UsageError(f"--{name} would overwrite {other}: {path}")
            _refuse_users_own(name, path)
            _refuse_newer(path)

    @property
    def shows_scripts(self) -> bool:
        """A script is tried before it is offered, so none is written unless it will be seen."""
        return not self.paths.keys().isdisjoint({"html", "markdown"})

    def write(self, report: Report, status: int) -> None:
        """`status` is the command's exit status, or what that would be if the run ended now."""
        report = replace(report, extra={**report.extra, "exit_status": int(status)})
        for name, path in self.paths.items():
            write_text(path, RENDERERS[name][1](report))


def _refuse_users_own(name: str, path: Path) -> None:
    """A forgotten argument makes the next word the report's name, and that may be the target."""
    is_source = path.resolve().suffix in (".py", ".toml")
    if path.is_file() and not is_stream(path) and (is_source or looks_like_one(path)):
        raise UsageError(f"--{name} would overwrite {path}, which is not a report")


def _refuse_newer(path: Path) -> None:
    with contextlib.suppress(Invalid):
        data = read_json(path, LARGEST_MIB) if path.is_file() else None
        found = data.get("format") if isinstance(data, dict) else None
        if isinstance(found, int) and found > FORMAT:
            raise UsageError(f"{path} has the newer format {found}, and is not overwritten")
