"""A run's results as files: JSON, JUnit XML, Markdown and HTML."""

import contextlib
import json
from collections.abc import Callable, Mapping
from pathlib import Path

from ..status import UsageError
from ..user_files import Invalid, read_json
from ..writing import is_stream, require_writable, write_text
from .html import as_html
from .junit import as_junit
from .markdown import as_markdown
from .run import FORMAT, Run

__all__ = ["RENDERERS", "Reports", "Run"]

RENDERERS: dict[str, tuple[str, Callable[[Run], str]]] = {
    "json": ("the report", lambda run: json.dumps(run.to_json(), indent=2) + "\n"),
    "junit": ("JUnit XML", as_junit),
    "markdown": ("Markdown for a pull request", as_markdown),
    "html": ("a page with a timeline of each failure", as_html),
}


class Reports:
    """Made before the run, so that a path that will not do loses no results."""

    def __init__(self, paths: Mapping[str, Path], baseline: Path | None = None) -> None:
        self._paths = paths
        taken = {} if baseline is None else {baseline.resolve(): "baseline"}
        for name, path in paths.items():
            require_writable(path)
            other = taken.setdefault(path.resolve(), name)
            if other != name and not is_stream(path):
                raise UsageError(f"--{name} would overwrite the file of --{other}: {path}")
            _refuse_newer(path)

    def write(self, run: Run) -> None:
        for name, path in self._paths.items():
            write_text(path, RENDERERS[name][1](run))


def _refuse_newer(path: Path) -> None:
    with contextlib.suppress(Invalid):
        data = read_json(path, largest_mib=256) if path.is_file() else None
        found = data.get("format") if isinstance(data, dict) else None
        if isinstance(found, int) and found > FORMAT:
            raise UsageError(f"{path} has the newer format {found}, and is not overwritten")
