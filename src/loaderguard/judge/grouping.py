"""Groups occurrences by their cause.

The occurrence with the fewest triggers is the plainest form of some bug. With the others that have
its symptom and its triggers, it shows what that bug needs. Any occurrence of the symptom under
those conditions is put down to that bug, and the rest are grouped in the same way.
"""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ..core.conditions import Condition, Role
from ..findings import Finding, Kind, Rule
from .conditions import Conditions, with_equivalents, with_role
from .occurrences import Occurrence

WORST_FIRST = (
    *(Kind.WRONG_DATA, Kind.HANG, Kind.CRASH, Kind.WRONG_ERROR, Kind.ORPHAN),
    *(Kind.LEAK, Kind.NO_EFFECT, Kind.OVERRUN, Kind.SPIN, Kind.STALL, Kind.EXIT_NOISE),
    Kind.CHANGED,
)
_LOST_ITS_PLACE = (
    *(Rule.MIXED, Rule.REPEATED, Rule.OUT_OF_ORDER, Rule.SURPLUS, Rule.SHORT_EPOCH),
    Rule.UNPROVOKED_ERROR,
)
"""Once a trigger has made a loader lose its place in the data, timing decides which one shows."""
_MOST_ALTERNATIVES = 3
"""A bug that shows under more triggers than this is taken to need none, and to come and go."""
_MISPLACED = {
    f"{rule.kind}: {rule}"
    for rule in (Rule.REPEATED, Rule.OUT_OF_ORDER, Rule.SURPLUS, Rule.SHORT_EPOCH)
}
"""Which of these a wrong position gives depends on the epoch's length and order."""


@dataclass(frozen=True)
class Pattern:
    """What a bug is known by in a later run, or in a scenario that it has not been seen in."""

    symptoms: Sequence[str]
    conditions: Conditions
    one_of: Conditions = frozenset()
    """If there are any, one of these has to hold as well."""

    def covers(self, occurrence: Occurrence, *, exactly: bool = False) -> bool:
        """Unless `exactly`, a lost place may show in any of the ways that a scenario decides."""
        symptoms = set(self.symptoms)
        if not exactly and symptoms & _MISPLACED and with_role(self.conditions, Role.TRIGGER):
            symptoms |= _MISPLACED
        has_a_symptom = not symptoms.isdisjoint(occurrence.symptoms)
        holding = with_equivalents(occurrence.conditions)
        is_triggered = not self.one_of or not self.one_of.isdisjoint(holding)
        return has_a_symptom and is_triggered and self.conditions <= holding


@dataclass(frozen=True)
class Group:
    occurrences: Sequence[Occurrence]

    @property
    def example(self) -> Occurrence:
        """The plainest of those with the worst symptom."""
        return min(
            self.occurrences,
            key=lambda occurrence: (harm_of(occurrence.finding), _complexity(occurrence)),
        )

    @property
    def conditions(self) -> Conditions:
        """The conditions that held every time."""
        held = (with_equivalents(occurrence.conditions) for occurrence in self.occurrences)
        return self.example.conditions.intersection(*held)

    @property
    def one_of(self) -> Conditions:
        """Where no trigger held every time, but each time had one of its own."""
        common = self.conditions
        own = [
            [condition for condition in Condition if condition in occurrence.triggers - common]
            for occurrence in self.occurrences
        ]
        triggers = frozenset(extra[0] for extra in own) if all(own) else frozenset()
        has_one_cause = any(occurrence.dead_thread for occurrence in self.occurrences)
        return triggers if has_one_cause or len(triggers) <= _MOST_ALTERNATIVES else frozenset()

    @property
    def pattern(self) -> Pattern:
        symptoms = sorted(
            {symptom for occurrence in self.occurrences for symptom in occurrence.symptoms}
        )
        return Pattern(
            symptoms, with_role(self.conditions, Role.TRIGGER, Role.SETTING), self.one_of
        )

    @property
    def scenarios(self) -> list[str]:
        """The plainest comes first."""
        ordered = [self.example, *sorted(self.occurrences, key=_complexity)]
        return list(dict.fromkeys(occurrence.result.id for occurrence in ordered))

    @property
    def id(self) -> str:
        """Where the scenario decides which form a symptom takes, all forms give one id."""
        example = self.example
        if example.dead_thread:  # Any error ends that thread, so no trigger names the bug.
            return f"{example.finding.kind}-{short_digest([example.dead_thread, 'dies'])}"
        triggers = () if example.has_its_own_place else with_role(self.conditions, Role.TRIGGER)
        symptom = example.symptoms[0]
        if symptom in _MISPLACED and self.conditions & example.triggers:
            symptom = f"{Kind.WRONG_DATA}: {Rule.OUT_OF_ORDER}"
        elif symptom in _MISPLACED and Rule.SHORT_EPOCH in example.keys:
            symptom = f"{Kind.WRONG_DATA}: {Rule.SHORT_EPOCH}"
        elif example.finding.rule in (Rule.UNPROVOKED_ERROR, Rule.LOST_MESSAGE) and triggers:
            symptom = f"{Kind.WRONG_ERROR}: {example.finding.rule}"
        essence = [symptom, *sorted(trigger.value for trigger in triggers)]
        return f"{example.finding.kind}-{short_digest(essence)}"


def short_digest(cause: object) -> str:
    """The end of a bug's id. It is the same in every run and on every host."""
    return hashlib.sha256(ascii(cause).encode()).hexdigest()[:6]


def group(occurrences: Iterable[Occurrence]) -> list[Group]:
    """The worst comes first."""
    remaining = sorted(occurrences, key=_complexity)
    groups: dict[str, Group] = {}
    while remaining:
        plainest = _like_the_first(remaining)
        keys = {key for occurrence in plainest for key in occurrence.keys}
        dead = {occurrence.dead_thread for occurrence in plainest} - {None}
        members = {
            occurrence: None
            for occurrence in remaining
            if occurrence.dead_thread in dead or _follows_from(occurrence, keys, plainest)
        }
        remaining = [occurrence for occurrence in remaining if occurrence not in members]
        found = Group(list(members))
        # Two waits in one function, after the same triggers, are one bug to a baseline too.
        same = groups[found.id].occurrences if found.id in groups else ()
        groups[found.id] = Group([*same, *members])
    return sorted(
        groups.values(),
        key=lambda found: (harm_of(found.example.finding), -len(found.occurrences), found.id),
    )


def harm_of(finding: Finding) -> int:
    """The worst has 0. A lost error ends an epoch as if all were well, as wrong data does."""
    return 1 if finding.rule is Rule.LOST_ERROR else 2 * WORST_FIRST.index(finding.kind)


def _like_the_first(occurrences: Sequence[Occurrence]) -> list[Occurrence]:
    first = occurrences[0]
    if first.has_its_own_place:
        return _linked([occurrence for occurrence in occurrences if occurrence.has_its_own_place])
    takes_any_form = bool(first.triggers) and first.finding.rule in _LOST_ITS_PLACE
    return [
        occurrence
        for occurrence in occurrences
        if occurrence.triggers == first.triggers
        and (
            occurrence.keys[0] == first.keys[0]
            or (takes_any_form and occurrence.finding.rule in _LOST_ITS_PLACE)
        )
    ]


def _linked(occurrences: Sequence[Occurrence]) -> list[Occurrence]:
    """The occurrences that share a key with the first, directly or through others."""
    keys = set(occurrences[0].keys)
    while True:
        linked = [occurrence for occurrence in occurrences if not keys.isdisjoint(occurrence.keys)]
        if keys == (keys := {key for occurrence in linked for key in occurrence.keys}):
            return linked


def _follows_from(other: Occurrence, keys: set[str], known: Sequence[Occurrence]) -> bool:
    if keys.isdisjoint(other.keys):
        return False
    if known[0].has_its_own_place or other.has_its_own_place:
        return True
    needs = with_role(_in_common(known), Role.TRIGGER, Role.SETTING)
    return needs <= with_equivalents(other.conditions)


def _in_common(occurrences: Sequence[Occurrence]) -> Conditions:
    return frozenset.intersection(*(occurrence.conditions for occurrence in occurrences))


def _complexity(occurrence: Occurrence) -> tuple[object, ...]:
    result = occurrence.result
    triggers = with_role(with_equivalents(occurrence.conditions), Role.TRIGGER)
    size = len(triggers), len(occurrence.conditions), occurrence.finding.step
    return *size, result.scenario.dataset.length, result.id
