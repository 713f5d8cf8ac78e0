"""A leak is growth from every census to the next. What is made once and kept is not one."""

import itertools
from collections.abc import Iterator, Sequence

from ..capabilities import Capabilities
from ..findings import Finding, Kind
from ..history import History

_LEAST_GROWTH = 2


def growing(censuses: Sequence[dict[str, int]]) -> list[str]:
    if len(censuses) < 3:
        return []
    pairs = list(itertools.pairwise(censuses))
    return [
        name for name in censuses[0] if all(b[name] - a[name] >= _LEAST_GROWTH for a, b in pairs)
    ]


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
            )
