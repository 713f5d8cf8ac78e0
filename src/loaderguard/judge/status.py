"""The exit status of a run."""

import enum
from collections.abc import Iterable

from ..findings import Verdict


class Status(enum.IntEnum):
    CLEAN = 0
    FINDINGS = 1
    BAD_USAGE = 2
    INCONCLUSIVE = 3


def status_of(verdicts: Iterable[Verdict]) -> Status:
    seen = set(verdicts)
    if Verdict.FAIL in seen:
        return Status.FINDINGS
    if Verdict.INCONCLUSIVE in seen or seen <= {Verdict.UNSUPPORTED}:
        return Status.INCONCLUSIVE
    return Status.CLEAN
