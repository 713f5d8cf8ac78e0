"""What the project knows of the bugs of each stock loader. No verdict depends on it."""

import functools
from pathlib import Path

from .. import targets
from ..files.baseline import Baseline
from ..files.baseline_entry import UNEXPLAINED
from ..judge.occurrences import Occurrence

KNOWN = Path(targets.__file__).with_name("known")


def cause_of(occurrence: Occurrence, target_name: str) -> str | None:
    """The reason that the built-in target's own baseline gives for a bug like this one."""
    match = _baseline_of(target_name).match_for(occurrence)
    if match is None or match.reason.startswith(UNEXPLAINED):
        return None
    return f"In stock {target_name}: {match.reason}"


@functools.cache
def _baseline_of(target_name: str) -> Baseline:
    path = KNOWN / f"{target_name}.toml"
    return Baseline.load(path) if path.is_file() else Baseline()
