"""Confirms and names each bug while the other scenarios still run, so that it is read early."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import replace

from ..files.baseline import Baseline
from ..files.bug import Bug
from ..findings import Result
from ..judge.grouping import Group, group
from ..judge.occurrences import Occurrence, occurrences_in
from .bugs import bugs_of
from .study import Study


class FirstSights:
    """Nothing here reaches the report, which must not depend on the order of the results."""

    def __init__(
        self, identify: Callable[[Group], Future[Study | None]], baseline: Baseline
    ) -> None:
        self._identify = identify
        self._baseline = baseline
        self._waiting: list[Group] = []
        self._running: dict[str, tuple[Group, Future[Study | None]]] = {}
        self._seen: list[Occurrence] = []

    def add(self, result: Result) -> None:
        found = occurrences_in([result])
        self._waiting += group(new for new in found if not self._baseline.match_for(new))

    def new_bugs(self) -> list[Bug]:
        """The bugs that have been confirmed since the last call. This waits for nothing."""
        bugs = list(self._finished())
        # A failure may belong to the bug with its symptom that is being named, so it waits.
        for found in list(self._waiting):
            if (symptom := found.example.keys[0]) not in self._running:
                self._waiting.remove(found)
                if self._is_new(found.occurrences[0]):
                    self._running[symptom] = found, self._identify(found)
        return bugs

    def _finished(self) -> Iterator[Bug]:
        for symptom, (found, future) in list(self._running.items()):
            if future.done() and self._running.pop(symptom) and (study := future.result()):
                narrowed = [
                    replace(occurrence, conditions=occurrence.conditions & study.conditions)
                    for occurrence in found.occurrences
                ]
                if self._is_new(narrowed[0]):
                    yield bugs_of(dict.fromkeys(narrowed, study), self._baseline)[0]
                self._seen += narrowed

    def _is_new(self, occurrence: Occurrence) -> bool:
        return len(group([*self._seen, occurrence])) > len(group(self._seen))
