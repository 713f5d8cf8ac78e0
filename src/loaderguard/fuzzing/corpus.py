"""The scenarios that have reached something new in the target's own code."""

import hashlib
import random
from collections import Counter
from dataclasses import replace
from pathlib import Path

from ..core.errors import UsageError
from ..files import scenario_file
from ..files.reading import errors_in, read_bytes
from ..files.writing import write_json, write_text
from ..judge.history import History
from ..scenario import Scenario
from ..subject.events import LineRan
from ..targets import Target

_REACHED = ".reached"
"""The suffix of the file, beside a scenario's, that lists what it was the first to reach."""


def reached_in(history: History) -> dict[str, set[str]]:
    """An interleaving is a pair of functions: one thread left the first, and another ran next."""
    ran = list(history.all(LineRan))
    return {
        "lines": {f"{each.file}:{each.line}" for each in ran},
        "interleavings": {f"{each.after} > {each.function}" for each in ran if each.after},
    }


class Corpus:
    def __init__(self, target: Target, folder: Path | None = None) -> None:
        """It starts with what is in the folder, and adds to that."""
        self.scenarios: list[Scenario] = []
        self._target = target
        self._folder = folder
        self._reached: set[str] = set()
        self._picks: Counter[int] = Counter()
        if folder and folder.exists() and not folder.is_dir():
            raise UsageError(f"--corpus: {folder} is not a folder")
        for file in sorted(folder.glob("*.json")) if folder else []:
            self.scenarios.append(scenario_file.load(file).scenario)
            if (listing := file.with_suffix(_REACHED)).is_file():
                with errors_in(listing):
                    lines = read_bytes(listing, largest_mib=16).decode(errors="replace")
                self._reached.update(lines.splitlines())

    def offer(self, scenario: Scenario, reached: set[str]) -> None:
        if not (new := reached - self._reached):
            return
        self._reached |= new
        self.scenarios.append(scenario)
        if self._folder:
            self._folder.mkdir(parents=True, exist_ok=True)
            name = hashlib.sha256(ascii(replace(scenario, name="")).encode()).hexdigest()[:12]
            file = self._folder / f"{name}.json"
            write_text(file.with_suffix(_REACHED), "".join(f"{each}\n" for each in sorted(new)))
            write_json(file, scenario_file.to_json(scenario, self._target, self._folder, ""))

    def pick(self, chance: random.Random) -> Scenario:
        """It prefers one that it has given least often, and so what is new."""
        numbers = range(len(self.scenarios))
        (number,) = chance.choices(numbers, [1 / (1 + self._picks[each]) for each in numbers])
        self._picks[number] += 1
        return self.scenarios[number]
