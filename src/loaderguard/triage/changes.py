"""Compares a run with a baseline's record, and makes one bug of all that has changed.

A run cannot tell how many edits there were, and one edit often shows in several aspects.
"""

import hashlib
import os
import platform
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ..core.aspects import ASPECTS
from ..core.predicates import AsRecorded
from ..files.bug import Bug
from ..files.record import Difference, Record, Seen
from ..findings import Kind, Result, Rule, Verdict
from ..judge.occurrences import occurrences_in
from ..observe.linux.machine import usable_cores
from ..render.scripts import NoScriptError, Plan
from ..run.session import Session
from .inspector import Inspector
from .reruns import Sighting, rerun
from .script_check import run_script
from .script_writer import script_of

_RUNS, _LEAST_RUNS = 6, 4
"""A change stands if no run gives what was recorded, and enough of them give anything."""
_MOST_SUSPECTS = 6
_ACCEPT = "If the change is meant, --update-baseline accepts it."


def versions_of(session: Session) -> dict[str, str]:
    capabilities = session.capabilities
    return {
        **capabilities.dependencies,
        **capabilities.frameworks,
        "python": capabilities.python,
        "processor": platform.machine(),
        "cores": str(os.cpu_count()),
        "usable cores": str(usable_cores()),
    }


@dataclass(frozen=True)
class Change:
    difference: Difference
    sighting: Sighting
    others: Sequence[Sighting]
    """All the cases that differ in this aspect. They have had no second look."""

    @property
    def result(self) -> Result:
        """A failure of its case."""
        found, case = self.difference, self.sighting.case
        predicate = AsRecorded(found.aspect, found.was)
        finding = Rule.CHANGED.broken(
            len(case.steps), str(found), found.before, found.after, predicate=predicate
        )
        return Result(self.sighting.regression, case, Verdict.FAIL, findings=[finding])


class Changes:
    def __init__(self, record: Record, session: Session) -> None:
        self._record, self._session = record, session
        self._versions = versions_of(session)
        self._room = record.room_on(self._versions)
        self._looks: dict[str, dict[str, list[str]]] = {}
        """What the second look at a case saw, by its key."""

    def among(self, sightings: Sequence[Sighting]) -> list[Change]:
        """One for each aspect that has changed. Only a case that differs is run again."""
        found = []
        for aspect in ASPECTS:
            differing = [seen for seen in sightings if self._differs(seen, aspect)]
            differing.sort(key=lambda seen: (self._looks_the_same(seen, aspect), seen.size))
            for suspect in _suspects(differing):
                now = self._second_look(suspect).get(aspect, [])
                if len(now) >= _LEAST_RUNS and self._record.differs(
                    aspect, suspect.key, now, self._room
                ):
                    was, now = self._record.facts[aspect][suspect.key], list(dict.fromkeys(now))
                    found.append(
                        Change(Difference(aspect, suspect.name, was, now), suspect, differing)
                    )
                    break
        return found

    def as_seen(self, sightings: Sequence[Sighting], changes: Sequence[Change]) -> list[Seen]:
        """For a report: the facts that the record vouches for, and the changes that have stood."""
        cases: dict[str, Seen] = {}
        for seen in sorted(sightings, key=lambda seen: seen.size):
            recorded = {name: self._record.facts.get(name, {}).get(seen.key) for name in seen.facts}
            same = {k: [was] for k, was in recorded.items() if was and not self._differs(seen, k)}
            cases.setdefault(seen.key, Seen(seen.key, seen.name, same, list(same)))
        for change in changes:
            found, case = change.difference, cases[change.sighting.key]
            steady = [name for name in case.steady if name != found.aspect]
            steady += [found.aspect] if len(found.now) == 1 else []
            facts = {**case.facts, found.aspect: list(found.now)}
            cases[case.key] = replace(case, facts=facts, steady=steady)
        return [case for case in cases.values() if case.facts]

    def bug_of(self, changes: Sequence[Change], *, with_a_script: bool) -> Bug:
        first, result = changes[0], changes[0].result
        differing = (seen.id for change in changes for seen in (change.sighting, *change.others))
        digest = hashlib.sha256(first.difference.aspect.encode()).hexdigest()[:6]
        remarks = [str(change.difference) for change in changes[1:]]
        remarks += filter(None, [self._record.other_versions(self._versions)])
        bug = Bug(
            f"{Kind.CHANGED}-{digest}",
            Kind.CHANGED,
            first.difference.title,
            result.findings[0],
            scenarios=list(dict.fromkeys(differing)),
            scenario=result.scenario,
            symptoms=[f"{Kind.CHANGED}: {change.difference.aspect}" for change in changes],
            remarks=remarks,
            advice=_ACCEPT,
        )
        return self._with_script(bug, changes) if with_a_script else bug

    def _with_script(self, bug: Bug, changes: Sequence[Change]) -> Bug:
        """The script is that of the first aspect in which one shows the change."""
        untrue = []
        for change in changes:
            try:
                plan = self._plan_for(change)
                status, printed = run_script(script_of(plan, "", True), plan, threading.Event())
            except NoScriptError as error:
                untrue.append(
                    replace(bug, remarks=[*bug.remarks, f"It has no script, as {error}."])
                )
                continue
            # A script that only words things otherwise would fail too, and go on failing.
            now, is_a_limit = change.difference.now, ASPECTS[change.difference.aspect].unit
            is_alike = is_a_limit or len(now) > 1 or f", and is {now[0]}\n" in printed
            shows = status == 1 and bool(is_alike)
            text = script_of(plan, change.difference.title, shows)
            untrue.append(replace(bug, script_text=text, script_shows=shows))
            if shows:
                return untrue[-1]
        return untrue[0]

    def _plan_for(self, change: Change) -> Plan:
        session, (occurrence,) = self._session, occurrences_in([change.result])
        case = session.capabilities.fitted(change.sighting.case)
        structure = case.dataset.structure.replace("subclass", "dict")
        inspection = Inspector().inspect(session, case, structure)
        capabilities = session.capabilities
        return Plan(
            "", occurrence, case, session.target, capabilities, inspection, is_cautious=True
        )

    def _differs(self, seen: Sighting, aspect: str) -> bool:
        now = [seen.facts[aspect]] if aspect in seen.facts else []
        return self._record.differs(aspect, seen.key, now, self._room) if now else False

    def _looks_the_same(self, seen: Sighting, aspect: str) -> bool:
        """Long words may differ only in the part that was cut."""
        return seen.facts[aspect][:200] == self._record.facts[aspect][seen.key][:200]

    def _second_look(self, suspect: Sighting) -> dict[str, list[str]]:
        if suspect.key not in self._looks:
            # The first of these begins a process, in case an earlier case was to blame.
            runs = rerun(self._session, [(suspect, turn) for turn in range(_RUNS)])
            self._looks[suspect.key] = {
                aspect: [facts[aspect] for facts in runs if aspect in facts] for aspect in ASPECTS
            }
        return self._looks[suspect.key]


def _suspects(differing: Sequence[Sighting]) -> Iterator[Sighting]:
    """The smallest, and the longest of each kind, in which a new race is least likely to hide."""
    by_length = sorted(differing, key=lambda seen: seen.case.dataset.length)
    longest = {seen.kind: seen for seen in by_length}
    yield from [*differing[:1], *longest.values()][:_MOST_SUSPECTS]
