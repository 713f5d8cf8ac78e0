"""The folder of `--corpus`: scenarios that have reached something new in the target's own code."""

import hashlib
from dataclasses import replace
from pathlib import Path

from ..files import scenario_file
from ..files.reading import errors_in, read_bytes
from ..files.writing import write_json, write_text
from ..judge.history import History
from ..protocol.events import LineRan
from ..scenario import Scenario
from ..targets import Target
from ..triage.bug_folder import require_folder

_REACHED = ".reached"
"""The suffix of the file, beside a scenario's, that lists what it was the first to reach."""


def reached_in(history: History) -> dict[str, set[str]]:
    """An interleaving is a pair of functions: one thread left the first, and another ran next."""
    ran = list(history.all(LineRan))
    return {
        "lines": {f"{line.file}:{line.line}" for line in ran},
        "interleavings": {f"{line.after} > {line.function}" for line in ran if line.after},
    }


class Corpus:
    def __init__(self, target: Target, folder: Path) -> None:
        self.scenarios: list[Scenario] = []
        """The scenarios that earlier campaigns have kept."""
        self._target = target
        self._folder = folder
        self._reached: set[str] = set()
        require_folder(folder, "--corpus")
        for file in sorted(folder.glob("*.json")):
            self.scenarios.append(scenario_file.load(file).scenario)
            if (listing := file.with_suffix(_REACHED)).is_file():
                with errors_in(listing):
                    lines = read_bytes(listing, largest_mib=16).decode(errors="replace")
                self._reached.update(lines.splitlines())

    def offer(self, scenario: Scenario, reached: set[str]) -> None:
        if not (new := reached - self._reached):
            return
        self._reached |= new
        self._folder.mkdir(parents=True, exist_ok=True)
        name = hashlib.sha256(ascii(replace(scenario, name="")).encode()).hexdigest()[:12]
        file = self._folder / f"{name}.json"
        write_text(file.with_suffix(_REACHED), "".join(f"{line}\n" for line in sorted(new)))
        write_json(file, scenario_file.to_json(scenario, self._target, self._folder, ""))
