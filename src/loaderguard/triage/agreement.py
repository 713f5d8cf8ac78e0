"""Decides which facts are steady enough to be recorded.

Two runs may agree by luck. So a few cases of each kind are also run with slow reads, and an aspect
that varies in one case is recorded in none of its kind.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from operator import attrgetter

from ..core.aspects import ASPECTS
from ..files.record import Seen
from ..run.session import Session
from .reruns import Facts, Sighting, rerun

_TRIALS = 4
_TELLING_LENGTH = 25
"""A longer case is not likelier to show a race, and costs more."""


def agreed(sightings: Sequence[Sighting], session: Session, jobs: int, *, each: bool) -> list[Seen]:
    """The cases, smallest first. With `each`, no case is steady without a second run of its own."""
    cases = {found.key: found for found in sorted(sightings, key=attrgetter("size"), reverse=True)}
    runs = [*((case, 0) for case in cases.values() if each), *_trials(list(cases.values()))]
    facts: dict[str, list[Facts]] = defaultdict(list)
    for found in sightings:
        facts[found.key].append(found.facts)
    repeated = set()
    for (case, _), again in zip(runs, rerun(session, runs, jobs), strict=True):
        facts[case.key].append(again)
        repeated |= {(case.key, aspect) for aspect in again}
    words = {key: _by_aspect(of_runs) for key, of_runs in facts.items()}
    tried = {(cases[key].kind, aspect) for key, aspect in repeated}
    varying = {
        (cases[key].kin, aspect)
        for key in cases
        for aspect, distinct in words[key].items()
        if len(distinct) > 1 and not ASPECTS[aspect].unit
    }

    def is_steady(case: Sighting, aspect: str) -> bool:
        needs_its_own = each or case.has_a_background
        is_tried = (case.key, aspect) in repeated if needs_its_own else (case.kind, aspect) in tried
        return is_tried and (case.kin, aspect) not in varying

    return [
        Seen(key, case.name, words[key], [name for name in words[key] if is_steady(case, name)])
        for key, case in reversed(cases.items())
    ]


def _trials(cases: Sequence[Sighting]) -> Iterator[tuple[Sighting, int]]:
    """The same cases are chosen in every run, so that two reports can be compared on them."""
    pools = defaultdict(list)
    for case in sorted(cases, key=lambda c: (-min(c.case.dataset.length, _TELLING_LENGTH), c.key)):
        for aspect in case.facts:
            pools[case.kind, aspect].append(case)
    turns = range(1, _TRIALS + 1)
    yield from dict.fromkeys(
        (pool[(n - 1) % len(pool)], n) for pool in pools.values() for n in turns
    )


def _by_aspect(of_runs: Sequence[Facts]) -> dict[str, list[str]]:
    aspects = dict.fromkeys(aspect for facts in of_runs for aspect in facts)
    return {
        aspect: list(dict.fromkeys(facts[aspect] for facts in of_runs if aspect in facts))
        for aspect in aspects
    }
