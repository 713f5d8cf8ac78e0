"""The folder of `--out`. Each bug has a scenario file, a script and a report to send."""

import itertools
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ..core.errors import UsageError
from ..files import scenario_file
from ..files.bug import Bug
from ..files.writing import write_json, write_text
from ..findings import Kind
from ..render.markdown import as_bug_report
from ..targets import Target

_SUFFIXES = (".json", ".py", ".md")


def require_folder(folder: Path, flag: str) -> None:
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise UsageError(f"{flag}: cannot write into {nearest}")


class BugFolder:
    """Keeps its own files up to date, and never touches those of an earlier run."""

    def __init__(self, out: Path, *, with_known: bool = False) -> None:
        self._with_known = with_known
        self._folder = out / "bugs"
        require_folder(self._folder, "--out")
        self._files: dict[str, Path] = {}
        """The scenario file of each bug that was written, by the bug's id."""

    def write(self, bugs: Sequence[Bug], target: Target, versions: Mapping[str, str]) -> list[Bug]:
        """Returns the bugs with the paths of their files."""
        written = [self._write(bug, target, versions) for bug in bugs]
        # Shrinking may give a bug another id, or join it to another bug.
        for outdated in self._files.keys() - {bug.id for bug in written if bug.file}:
            file = self._files.pop(outdated)
            for suffix in _SUFFIXES:
                file.with_suffix(suffix).unlink(missing_ok=True)
        return written

    def _write(self, bug: Bug, target: Target, versions: Mapping[str, str]) -> Bug:
        if bug.scenario is None or not (bug.known is None or self._with_known):
            return bug
        file = self._files[bug.id] = self._files.get(bug.id) or self._unused_file(bug.id)
        note = ascii(f"{bug.kind}: {bug.finding.message}")[1:-1]
        write_json(file, scenario_file.to_json(bug.scenario, target, self._folder, note))
        write_text(file.with_suffix(".md"), as_bug_report(bug, versions))
        bug = replace(bug, file=str(file))
        if bug.kind is not Kind.CHANGED:  # A change shows only against its baseline.
            bug = replace(bug, again=shlex.join(["loaderguard", "replay", str(file)]))
        script = file.with_suffix(".py")
        if bug.script_text is None:
            script.unlink(missing_ok=True)
            return bug
        write_text(script, bug.script_text)
        return replace(bug, script=str(script))

    def _unused_file(self, name: str) -> Path:
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError(f"cannot make {self._folder}: {error.strerror}") from None
        first = re.sub(r"[^\w-]+", "-", name).strip("-")
        stems = itertools.chain([first], (f"{first}-{number}" for number in itertools.count(2)))
        unused = next(stem for stem in stems if not any(self._folder.glob(f"{stem}.*")))
        return self._folder / f"{unused}.json"
