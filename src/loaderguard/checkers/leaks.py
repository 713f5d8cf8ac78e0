"""A leak is growth from every census to the next. What is made once and kept is not one."""

import itertools
from collections.abc import Iterator, Sequence

from ..capabilities import Capabilities
from ..findings import Finding, Kind, Rule
from ..history import History

MEMORY = "MiB of memory"
SHARED_FILES = "shared-memory files"
LEAST_CENSUSES = 3
_LEAST_GROWTH = 2
_LEAST_MIB = 10


def growing(censuses: Sequence[dict[str, int]]) -> list[str]:
    if len(censuses) < LEAST_CENSUSES:
        return []
    pairs = list(itertools.pairwise(censuses))
    least = {name: _LEAST_MIB if name == MEMORY else _LEAST_GROWTH for name in censuses[0]}
    return [name for name in least if all(b[name] - a[name] >= least[name] for a, b in pairs)]


def check_leaks(history: History, target: Capabilities) -> Iterator[Finding]:
    censuses = [event["counts"] for event in history.of_kind("census")]
    for sighting in history.sightings:
        if sighting.what == "leak":
            names = growing(censuses)
            counts = "; ".join(
                f"{name}: {', '.join(str(each[name]) for each in censuses)}" for name in names
            )
            message = f"{' and '.join(names)} pile up"
            yield Finding(
                Kind.LEAK,
                sighting.step,
                message,
                "no growth from census to census",
                counts,
                sighting.stacks,
                rule=Rule.CENSUS,
                about=names,
            )


def check_shared_memory(history: History, target: Capabilities) -> Iterator[Finding]:
    """Only once all was dropped and collected. A process that is killed cannot tidy up."""
    ended_well = history.status is not None and history.status >= 0 and not history.sightings
    had_its_chance = history.scenario.leak_check and not history.first("killed", "signalled")
    if ended_well and had_its_chance and history.left_in_shared_memory:
        names = ", ".join(history.left_in_shared_memory[:3])
        message = "shared-memory files outlived the program"
        yield Finding(
            Kind.LEAK,
            history.last_step,
            message,
            "none left in /dev/shm",
            names,
            rule=Rule.SHARED_MEMORY,
        )
